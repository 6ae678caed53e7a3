//! Leases, written as plainly as possible: whatever is released is gone at once.

use std::collections::{BTreeMap, BTreeSet};

use treering_format::tree::{Limits, Owner, Selection, Stat};
use treering_format::wire::{Code, Op};
use treering_store::tree::Tree;

use crate::model::text;

pub const ROOT: &str = "/zookeeper/leases/";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Leases {
    /// Each with the session that owns it.
    pub holders: BTreeMap<String, (u64, Limits)>,
    /// By path, each with its holder and token.
    pub held: BTreeMap<String, (String, u64)>,
}

/// What a request is decided in view of.
pub struct Setting {
    pub session: u64,
    pub time: u64,
    pub is_multi: bool,
    pub overdue: BTreeSet<String>,
    /// The holders that it has renewed.
    pub renewed: Vec<String>,
}

impl Leases {
    pub fn of(tree: &Tree) -> Self {
        let holders = tree.leases().holders().map(|holder| match holder.owner {
            Owner::Session(session) => (text(holder.name), (session, holder.limits)),
            Owner::Digest(_) => panic!("nobody has logged in"),
        });
        let held = |holder: &[u8]| -> BTreeMap<_, _> {
            let leases = tree.leases().select(Selection { holder, ..Selection::ALL });
            leases.map(|lease| (text(lease.path), (text(lease.holder), lease.token))).collect()
        };
        let model = Self { holders: holders.collect(), held: held(b"*") };
        let by_holder = model.holders.keys().flat_map(|name| held(name.as_bytes()));
        assert_eq!(
            by_holder.collect::<BTreeMap<_, _>>(),
            model.held,
            "the index by holder is wrong"
        );
        model
    }

    pub fn allow(&self, path: &str, session: u64) -> Result<(), Code> {
        match self.held.get(path) {
            Some((holder, _)) if self.holders[holder].0 != session => Err(Code::NoAuth),
            _ => Ok(()),
        }
    }

    pub fn end(&mut self, name: &str) {
        self.holders.remove(name);
        self.held.retain(|_, (holder, _)| holder != name);
    }

    /// Performs a super user's operation on a virtual node.
    pub fn perform(&mut self, op: &Op<'_>, zxid: u64, setting: &mut Setting) -> Result<Stat, Code> {
        let whole = text(op.path());
        let (view, rest) = whole[ROOT.len()..].split_once('/').expect("it names a holder");
        let (name, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let found = self.holders.get(name).copied().ok_or(Code::NoNode);
        let own = found
            .and_then(|(owner, _)| (owner == setting.session).then_some(()).ok_or(Code::NoAuth));
        let known = if name == "*" { Ok(()) } else { found.map(drop) };
        let lease = self.held.get(path).filter(|(holder, _)| name == "*" || holder == name);
        let token = lease.map(|&(_, token)| token).ok_or(Code::NoNode);
        let alone = if setting.is_multi { Err(Code::BadArguments) } else { Ok(()) };
        let (token, renews) = match (view, *op) {
            ("holder", Op::Create { .. }) if found.is_ok() => return Err(Code::NodeExists),
            ("holder", Op::Create { data, .. } | Op::SetData { data, .. }) => {
                if matches!(op, Op::SetData { .. }) {
                    own?;
                }
                let limits = Limits::default().changed_by(data.unwrap_or_default());
                self.holders
                    .insert(name.into(), (setting.session, limits.expect("they are valid")));
                (0, true)
            }
            ("holder", Op::Delete { .. }) => {
                known.and(alone)?;
                self.end(name);
                (0, false)
            }
            ("prefix", Op::Delete { .. }) => {
                known.and(alone)?;
                self.held.retain(|leased, (holder, _)| {
                    let is_below = leased == path || leased.starts_with(&format!("{path}/"));
                    !(is_below && (name == "*" || holder == name))
                });
                (0, false)
            }
            ("path", Op::Create { .. }) => {
                own?;
                match self.held.get(path) {
                    Some((holder, token)) if holder == name => (*token, true),
                    Some((holder, _)) if !setting.overdue.contains(holder) => {
                        return Err(Code::NodeExists);
                    }
                    _ => {
                        self.held.insert(path.into(), (name.into(), zxid));
                        (zxid, true)
                    }
                }
            }
            ("path", Op::Delete { .. }) => {
                let token = known.and(token)?;
                self.held.remove(path);
                (token, false)
            }
            ("path", Op::SetData { data, .. }) => {
                known.and(token)?;
                let heir = text(data.unwrap_or_default());
                self.holders.get(&heir).ok_or(Code::BadArguments)?;
                self.held.insert(path.into(), (heir, zxid));
                (zxid, false)
            }
            ("path", Op::Check { .. }) => {
                (if name == "*" { token? } else { own.and(token)? }, false)
            }
            other => panic!("{other:?} is not modelled"),
        };
        if renews {
            setting.overdue.remove(name);
            setting.renewed.push(name.into());
        }
        Ok(Stat {
            czxid: token,
            mzxid: token,
            pzxid: token,
            version: token as i32,
            ..Stat::default()
        })
    }
}
