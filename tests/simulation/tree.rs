//! The whole store: the tree, its leases, its log, fuzzy snapshots, purging, the scrub and `merge`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use treering_format::tree::{Acl, Grant, Permissions};
use treering_format::wire::{Op, opcode};
use treering_log::Error as LogError;
use treering_store::tree::{Keeper, Now, Timing, Tree};
use treering_store::{Error, Options, Result};
use treering_tree::{Caller, Credentials, Rules};

use crate::CRASHES_PER_SEED;
use crate::leases::{self, Setting};
use crate::machine::{Files, Machine};
use crate::model::{Model, text};

const DIR: &str = "/srv/data";
const HOLDERS: [&str; 2] = ["ann", "joe"];

struct Run {
    machine: Machine,
    /// The first is as far as was acknowledged. Each later one has one more transaction.
    models: Vec<Model>,
    unix_ms: u64,
    /// When each holder was last renewed, or the store opened.
    renewed: BTreeMap<String, Instant>,
}

pub fn run(seed: u64) -> Files {
    let mut run = Run {
        machine: Machine::new(seed),
        models: vec![Model::of(&Tree::default())],
        unix_ms: 0,
        renewed: BTreeMap::new(),
    };
    for _ in 0..CRASHES_PER_SEED {
        run.machine.plan_faults();
        let mut keeper = None;
        let lived = if run.machine.one_in(10) { run.merge() } else { run.live(&mut keeper) };
        if let Err(error) = lived {
            // A snapshot that cannot be read for the moment may leave a gap.
            let is_ours = matches!(error, Error::Log(LogError::Io { .. } | LogError::Full(_)))
                || matches!(&error, Error::Gap { unusable, .. } if unusable.iter().any(|why| why.starts_with("cannot")));
            assert!(run.machine.is_faulty && is_ours, "rule 3: {error}");
        }
        run.machine.crash(keeper);
        run.check_snapshots_are_whole();
    }
    run.machine.disk.files()
}

/// Slices of a node or two, so that there are writes between nearly all of them.
fn options(machine: &mut Machine) -> Options {
    Options {
        log: machine.log_options(),
        log_home: machine.has_log_home.then(|| "/fast".into()),
        snapshot_transactions: machine.random.u64(1..40),
        keep_snapshots: Some(machine.random.usize(2..4)),
        slice_bytes: [1, 60, 300, 10_000][machine.random.usize(..4)],
        scrub_interval: Duration::from_secs(machine.random.u64(1..60)),
        ..Options::default()
    }
}

fn open(machine: &mut Machine) -> Result<Keeper> {
    Keeper::open(DIR, options(machine), Timing::default())
}

impl Run {
    fn live(&mut self, keeper: &mut Option<Keeper>) -> Result<()> {
        let keeper = keeper.insert(open(&mut self.machine)?);
        self.check_recovered(keeper.tree());
        let holders = self.models[0].leases.holders.keys();
        self.renewed = holders.map(|name| (name.clone(), self.machine.stepper.now())).collect();
        for _ in 0..self.machine.random.usize(..60) {
            for _ in 0..self.machine.random.usize(..3) {
                self.request(keeper)?;
            }
            let now = self.now();
            keeper
                .do_chores(now, |id| self.models.push(decided(&self.models).without_session(id)))?;
            self.follow_the_monitor(keeper);
            if self.machine.one_in(8) {
                keeper.engine.flush_and_wait(now.instant)?;
            }
            keeper.engine.step(now.instant, |_, ()| _ = self.models.remove(0))?;
            assert_eq!(keeper.tree().zxid(), self.models[0].zxid);
            self.machine.idle();
        }
        if self.machine.one_in(4) {
            keeper.engine.drain(self.now().instant, |_, ()| _ = self.models.remove(0))?;
            assert_eq!([Model::of(keeper.tree())], self.models[..]);
            self.check_damage_is_noticed();
        }
        Ok(())
    }

    /// The monitor ends holders in one transaction, and sweeps in another. It is never early.
    fn follow_the_monitor(&mut self, keeper: &Keeper) {
        let mut lapsed = Vec::new();
        for (name, (_, limits)) in &decided(&self.models).leases.holders {
            let silence = (self.machine.stepper.now() - self.renewed[name]).as_millis();
            if keeper.tree().decided_holder(name.as_bytes()).is_none() {
                assert!(silence >= limits.hard_ms.into(), "{name} lapsed after {silence} ms");
                lapsed.push(name.clone());
            } else if keeper.is_overdue(name.as_bytes()) {
                assert!(silence >= limits.soft_ms.into(), "{name} is overdue after {silence} ms");
            }
        }
        while decided(&self.models).zxid < keeper.tree().decided_zxid() {
            self.models.push(decided(&self.models).without_holders(&std::mem::take(&mut lapsed)));
        }
    }

    fn merge(&mut self) -> Result<()> {
        match treering_store::merge::<Tree>(DIR, &options(&mut self.machine)) {
            Err(Error::Log(LogError::NoLog(_))) => {
                assert_eq!(self.models[0].zxid, 0, "rule 1: the log is gone")
            }
            merged => self.check_recovered(&merged?.rebuilt.machine),
        }
        Ok(())
    }

    fn now(&mut self) -> Now {
        self.unix_ms += self.machine.random.u64(..500);
        Now { instant: self.machine.stepper.now(), unix_ms: self.unix_ms }
    }

    fn request(&mut self, keeper: &mut Keeper) -> Result<()> {
        let (now, before) = (self.now(), decided(&self.models));
        let session = self.machine.random.choice(before.sessions.keys()).copied();
        let after = match (self.machine.random.u8(..20), session) {
            (0, _) => before.with_session(keeper.open_session(Duration::from_secs(4), now)?),
            (1, Some(id)) => {
                assert!(keeper.close_session(id, now)?);
                before.without_session(id)
            }
            _ => return self.write(keeper, session.unwrap_or(0), now),
        };
        self.models.push(after);
        Ok(())
    }

    fn write(&mut self, keeper: &mut Keeper, session: u64, now: Now) -> Result<()> {
        let count = if self.machine.one_in(4) { self.machine.random.usize(..5) } else { 1 };
        let parts: Vec<_> =
            (0..count).map(|_| (self.target(), self.machine.data(), self.acl())).collect();
        let ops: Vec<_> = parts.iter().map(|(path, data, acl)| self.op(path, data, acl)).collect();
        let holders = &decided(&self.models).leases.holders;
        // Mostly it is a holder's own session that names it.
        let named =
            holders.iter().find(|(name, _)| parts.iter().any(|part| part.0.contains(*name)));
        let session =
            named.filter(|_| !self.machine.one_in(5)).map_or(session, |(_, holder)| holder.0);
        let overdue =
            holders.keys().filter(|name| keeper.is_overdue(name.as_bytes())).cloned().collect();
        let mut setting = Setting {
            session,
            time: now.unix_ms,
            is_multi: count > 1,
            overdue,
            renewed: Vec::new(),
        };

        let caller = Caller { session, credentials: Credentials::SUPER, rules: Rules::default() };
        let mut outcomes = Vec::new();
        let verdict = match keeper
            .write(&caller, &ops, now, |_, done| outcomes.push((text(done.path), done.stat)))
        {
            Err(Error::Log(LogError::Full(_))) if self.machine.is_faulty => return Ok(()),
            verdict => verdict?,
        };
        let (after, expected) = decided(&self.models).after(&ops, &mut setting);
        assert_eq!(verdict.map(|()| outcomes).map_err(|refusal| refusal.code), expected, "{ops:?}");
        if expected.is_ok() {
            self.renewed.extend(setting.renewed.into_iter().map(|name| (name, now.instant)));
        }
        self.models.push(after);
        Ok(())
    }

    /// A node's path, or a virtual one.
    fn target(&mut self) -> String {
        let (mut path, random) = (self.path(), &mut self.machine.random);
        if let Some(leased) =
            random.choice(decided(&self.models).leases.held.keys()).filter(|_| random.u8(..4) == 0)
        {
            path.clone_from(leased);
        }
        let (holder, root) = (HOLDERS[random.usize(..2)], leases::ROOT);
        let whose = if random.u8(..6) == 0 { "*" } else { holder };
        match random.u8(..32) {
            0..3 => format!("{root}holder/{holder}"),
            3..11 => format!("{root}path/{whose}{path}"),
            11 => format!("{root}prefix/{whose}{}", &path[..path.rfind('/').unwrap_or(0)]),
            _ => path,
        }
    }

    fn lease_op<'a>(&mut self, path: &'a str) -> Op<'a> {
        let (view, random) = (&path[leases::ROOT.len()..], &mut self.machine.random);
        let (path, version) = (path.as_bytes(), -1);
        let create = |data| Op::Create {
            path,
            data,
            acl: Acl::OPEN,
            flags: 0,
            ttl_ms: -1,
            opcode: opcode::CREATE,
        };
        let limits =
            ["soft=1ms,hard=1h", "soft=300ms,hard=2s", "soft=1h,hard=1h"][random.usize(..3)];
        let (limits, heir) = (Some(limits.as_bytes()), Some(HOLDERS[random.usize(..2)].as_bytes()));
        match (view.split('/').next().unwrap_or_default(), random.u8(..8)) {
            ("holder", 0..4) => create(limits),
            ("holder", 4..7) => Op::SetData { path, data: limits, version },
            ("path", 0..5) if !view.contains('*') => create(None),
            ("path", 0 | 5) => Op::SetData { path, data: heir, version },
            ("path", 1 | 6) => Op::Check { path, version },
            _ => Op::Delete { path, version },
        }
    }

    /// A node that exists, or a child of one. `-` sorts before `/`, which tests the order of keys.
    fn path(&mut self) -> String {
        let random = &mut self.machine.random;
        let ours =
            decided(&self.models).nodes.keys().filter(|path| !path.starts_with("/zookeeper"));
        let node =
            random.choice(ours.collect::<Vec<_>>()).expect("there is a root").trim_end_matches('/');
        let stays = !node.is_empty() && (random.u8(..5) < 3 || node.matches('/').count() == 3);
        if stays { node.into() } else { format!("{node}/{}", ["a", "a-", "b"][random.usize(..3)]) }
    }

    fn acl(&mut self) -> Vec<u8> {
        let permissions =
            Permissions(if self.machine.one_in(4) { self.machine.random.i32(..32) } else { 31 });
        Acl::encode(&[Grant::to_anyone(permissions)], &mut Vec::new()).as_bytes().to_vec()
    }

    fn op<'a>(&mut self, path: &'a str, data: &'a [u8], acl: &'a [u8]) -> Op<'a> {
        if path.starts_with(leases::ROOT) {
            return self.lease_op(path);
        }
        let exists = decided(&self.models).nodes.contains_key(path) != self.machine.one_in(20);
        let (path, acl, random) =
            (path.as_bytes(), Acl::from_stored(acl), &mut self.machine.random);
        let data = Some(data).filter(|_| random.u8(..10) > 0);
        let version = if random.u8(..8) == 0 { random.i32(0..2) } else { -1 };
        match (exists, random.u8(..10)) {
            (false, kind) => Op::Create {
                path,
                data,
                acl,
                flags: (i32::from(kind) - 6).max(0),
                ttl_ms: -1,
                opcode: opcode::CREATE,
            },
            (true, 0..6) => Op::Delete { path, version },
            (true, 6..8) => Op::SetData { path, data, version },
            (true, 8) => Op::SetAcl { path, acl, version },
            (true, _) => Op::Check { path, version },
        }
    }

    fn check_recovered(&mut self, tree: &Tree) {
        let (recovered, acknowledged) = (tree.zxid(), self.models[0].zxid);
        assert!(
            recovered >= acknowledged,
            "rule 1: zxid {acknowledged} was acknowledged, and the tree is at {recovered}"
        );
        let model = self
            .models
            .get((recovered - acknowledged) as usize)
            .expect("rule 1: there are writes that nobody made");
        assert_eq!(Model::of(tree), *model, "rule 2");
        // What recovery has served counts as acknowledged.
        self.models = vec![model.clone()];
    }

    /// Recovery would fall back from a bad snapshot and hide the bug, so each is loaded here.
    fn check_snapshots_are_whole(&mut self) {
        let dir = self.machine.observe(&format!("{DIR}/snapshots"));
        let indexes = treering_store::snapshot::list(&dir).expect("the directory can be listed");
        assert!(
            self.models[0].zxid == 0 || !indexes.is_empty(),
            "a store with writes has a snapshot"
        );
        for index in indexes {
            let loaded = treering_store::snapshot::Snapshot::open(&dir, index)
                .and_then(|snapshot| snapshot.load::<Tree>());
            loaded.unwrap_or_else(|error| panic!("rule 2: {error}"));
        }
    }

    fn check_damage_is_noticed(&mut self) {
        let (mut damaged, file) = self.machine.with_damage();
        let before = damaged.disk.files();
        match open(&mut damaged) {
            Ok(keeper) => assert_eq!(
                Model::of(keeper.tree()),
                self.models[0],
                "rule 3: damage to {file} was passed off"
            ),
            Err(error) => {
                assert!(
                    !file.ends_with(".snap"),
                    "one damaged snapshot stopped the start: {error}"
                );
                let names_it = error.to_string().contains(file.trim_end_matches('z'))
                    || matches!(error, Error::Gap { .. });
                assert!(error.is_damage() && names_it, "rule 4: {file}: {error}");
                assert!(damaged.disk.files() == before, "rule 4: a refusal changed the files");
            }
        }
        damaged.crash(());
    }
}

/// The state once all that has been decided is applied.
fn decided(models: &[Model]) -> &Model {
    models.last().expect("there is always one")
}
