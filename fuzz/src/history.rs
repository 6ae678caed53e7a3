//! Transactions for the tree: mostly decided by a real one, and now and then forged.

use arbitrary::Arbitrary;
use treering_format::snapshot::{Framed, Scope};
use treering_format::tree::{
    Acl, Effect, Grant, Holder, LeaseEffect, Lifetime, Limits, Owner, Permissions, Selection,
    Session,
};
use treering_format::wire::{Op, opcode};
use treering_tree::{Caller, Credentials, Monitor, Rules, Tree};

use crate::{Rot, Wrong};

pub const PATHS: [&str; 19] = [
    "/a",
    "/a/a",
    "/a/a/a",
    "/a/b",
    "/a-",
    "/b",
    "/b/a",
    "/",
    "/zookeeper",
    "/zookeeper/quota",
    "",
    "a/",
    "/zookeeper/leases/holder/h",
    "/zookeeper/leases/holder/i",
    "/zookeeper/leases/path/h/a",
    "/zookeeper/leases/path/i/a/a",
    "/zookeeper/leases/path/*/a",
    "/zookeeper/leases/prefix/h/a",
    "/zookeeper/leases/prefix/*",
];

#[derive(Arbitrary, Debug)]
pub struct Step {
    action: Action,
    path: u8,
    forged: Option<(u8, u8, Wrong)>,
    rot: Option<Rot>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Action {
    Create { flags: u8, is_open: bool },
    Delete,
    Set(u8),
    SetAcl,
    OpenSession,
    CloseSession,
    Sweep,
}

pub fn path(number: u8) -> &'static [u8] {
    PATHS[usize::from(number) % PATHS.len()].as_bytes()
}

impl Step {
    /// Applies the honest transaction to `tree`, and returns the entry as it is to be stored.
    pub fn entry(&self, tree: &mut Tree) -> Vec<u8> {
        let mut txn = self.decide(tree);
        tree.apply(&txn, Scope::All).expect("what was decided applies");
        if let Some((kind, number, wrong)) = self.forged {
            let (path, value) = (path(number), wrong.of(1));
            let lifetime =
                [Lifetime::Ephemeral(value), Lifetime::Ttl(value)][usize::from(kind / 8 % 2)];
            let (holder, limits) = (&b"h"[..], Limits { soft_ms: value as u32, hard_ms: 9 });
            match kind % 11 {
                0 => Effect::Create { path, created: value, lifetime, acl: Acl::OPEN, data: None },
                1 => Effect::Delete { path, created: value },
                2 => Effect::SetData { path, version: value as i32, data: None },
                3 => Effect::PutSession(Session {
                    id: value,
                    password: [0; 16],
                    timeout_ms: value as u32,
                }),
                4 => Effect::CloseSession(value),
                5 => Effect::Lease(LeaseEffect::PutHolder(Holder {
                    name: holder,
                    owner: Owner::Session(value),
                    limits,
                })),
                6 => Effect::Lease(LeaseEffect::EndHolder(holder)),
                7 => Effect::Lease(LeaseEffect::Grant { path, holder }),
                8 => Effect::Lease(LeaseEffect::Release(path)),
                9 => Effect::Lease(LeaseEffect::Recall(Selection { holder, prefix: path })),
                _ => Effect::Lease(LeaseEffect::EndRecall(Selection { holder, prefix: path })),
            }
            .encode(&mut txn);
        }
        Rot::apply(&self.rot, &mut txn);
        let mut entry = Vec::new();
        Framed(&txn).encode(&mut entry);
        entry
    }

    fn decide(&self, tree: &mut Tree) -> Vec<u8> {
        let (mut txn, mut acl, path, filler) = (Vec::new(), Vec::new(), path(self.path), [7; 255]);
        let closed = Acl::encode(&[Grant::to_anyone(Permissions::READ)], &mut acl);
        let op = match (self.action, tree.begin_close(1)) {
            (Action::CloseSession, Some(closing)) => {
                tree.decide_close(closing, 0, &mut txn);
                return txn;
            }
            (Action::OpenSession | Action::CloseSession, _) => {
                tree.decide_session(
                    Session { id: 1, password: [0; 16], timeout_ms: 1 },
                    0,
                    &mut txn,
                );
                return txn;
            }
            (Action::Sweep, _) => {
                tree.decide_sweep(&mut Monitor::default(), 0, &mut txn);
                return txn;
            }
            (Action::Create { flags, is_open }, _) => {
                let (acl, flags) = (if is_open { Acl::OPEN } else { closed }, i32::from(flags % 7));
                Op::Create {
                    path,
                    data: None,
                    acl,
                    flags,
                    ttl_ms: if flags < 5 { -1 } else { 1 },
                    opcode: opcode::CREATE,
                }
            }
            (Action::Delete, _) => Op::Delete { path, version: -1 },
            (Action::Set(len), _) => {
                Op::SetData { path, data: Some(&filler[..len.into()]), version: -1 }
            }
            (Action::SetAcl, _) => Op::SetAcl { path, acl: closed, version: -1 },
        };
        let _ = tree.decide(&OWNER, &[op], 0, &mut txn, |_, _| ());
        txn
    }
}

pub const OWNER: Caller<'static> = Caller {
    session: 1,
    credentials: Credentials::SUPER,
    rules: Rules { forbids_ttl: false, enforces_quotas: true },
};

/// Uses a tree that was loaded from hostile files in every way that a server would.
pub fn exercise(tree: &mut Tree) {
    let mut from = Some(Vec::new());
    while let Some(key) = from {
        from = tree.capture(&key, 50, &mut Vec::new());
        assert!(from.as_ref().is_none_or(|next| key < *next), "a capture moves on");
    }
    for (path, action) in (0..PATHS.len() as u8).flat_map(|path| {
        [
            Action::Set(1),
            Action::Create { flags: 2, is_open: true },
            Action::Create { flags: 0, is_open: true },
            Action::Delete,
            Action::Sweep,
            Action::CloseSession,
        ]
        .map(|action| (path, action))
    }) {
        let txn = Step { action, path, forged: None, rot: None }.decide(tree);
        // A zxid at the very end of its range is refused, and the store then stops.
        if tree.apply(&txn, Scope::All).is_err() {
            return;
        }
    }
}
