//! Decides the writes to the virtual nodes that stand for leases, and keeps others off leased paths.

use treering_format::tree::{
    ANY_HOLDER, Effect, Holder, Lease, LeaseEffect, Limits, Owner, Permissions, Selection, Stat,
    path,
};
use treering_format::wire::lease::Address;
use treering_format::wire::{Code, Op};

use super::{Account, Grant, Text};
use crate::decide::{Draft, expect_version};
use crate::{Caller, Tree};

/// Its ACL says who may make a holder, and who may list them.
pub(super) const HOME: &[u8] = b"/zookeeper";

/// What to put back if a later operation of a multi fails.
pub(crate) enum Undo {
    Holder(Text, Option<Account>),
    Grant(Text, Option<Grant>),
}

impl Tree {
    /// Refuses a write to `path` if somebody else has the lease on it.
    #[inline]
    pub(crate) fn check_lease(&self, caller: &Caller<'_>, path: &[u8]) -> Result<(), Code> {
        if self.may_have_leases() && self.is_anothers(caller, path) {
            return Err(Code::NoAuth);
        }
        Ok(())
    }

    #[inline(never)]
    fn is_anothers(&self, caller: &Caller<'_>, path: &[u8]) -> bool {
        let holder = self.decided_lease(path).and_then(|lease| self.decided_holder(lease.holder));
        holder.is_some_and(|holder| !caller.credentials.are_of(&holder, caller.session))
    }

    pub(crate) fn undo_lease(&mut self, undo: Undo) {
        let pending = self.overlay.leases_mut();
        match undo {
            Undo::Holder(name, account) => _ = pending.holders.insert(name, account),
            Undo::Grant(path, grant) => _ = pending.grants.insert(path, grant),
        }
    }

    /// Requires `on_node` of the node at `path`, or if there is none `on_ancestor` of the nearest
    /// one above.
    fn require_at(
        &self,
        caller: &Caller<'_>,
        path: &[u8],
        [on_node, on_ancestor]: [Permissions; 2],
    ) -> Result<(), Code> {
        if caller.credentials.is_super {
            return Ok(());
        }
        let nearest = path::lineage(path).find_map(|at| Some((at, self.facts(at).ok()?)));
        let (at, node) = nearest.ok_or(Code::NoNode)?;
        caller.credentials.require(if at == path { on_node } else { on_ancestor }, node.acl.get())
    }

    /// The limits of the holder `name`, if `caller` is it.
    fn limits_of_own(&self, caller: &Caller<'_>, name: &[u8]) -> Result<Limits, Code> {
        let holder = self.decided_holder(name).ok_or(Code::NoNode)?;
        let is_own = caller.credentials.are_of(&holder, caller.session);
        is_own.then_some(holder.limits).ok_or(Code::NoAuth)
    }

    /// A holder may give up what it has, and a super user may do that for it.
    fn require_disposal(&self, caller: &Caller<'_>, name: &[u8]) -> Result<(), Code> {
        match self.limits_of_own(caller, name) {
            Err(Code::NoAuth) if caller.credentials.is_super => Ok(()),
            verdict => verdict.map(drop),
        }
    }

    /// The Stat of the lease on `path`, if it is `holder`'s and has `version`.
    fn expect_lease(&self, holder: &[u8], path: &[u8], version: i32) -> Result<Stat, Code> {
        let lease = self.decided_lease(path);
        let lease = lease.filter(|lease| [lease.holder, ANY_HOLDER].contains(&holder));
        let stat = lease.ok_or(Code::NoNode)?.stat();
        expect_version(version, stat.version).map(|()| stat)
    }
}

impl Draft<'_> {
    /// Performs an operation on a virtual path, and returns the Stat to answer with.
    #[cold]
    pub(crate) fn perform_virtual(
        &mut self,
        caller: &Caller<'_>,
        op: &Op<'_>,
    ) -> Result<Stat, Code> {
        match (Address::parse(op.path()).ok_or(Code::BadArguments)?, *op) {
            (Address::Holder(name), op) => {
                self.perform_on_holder(caller, name, op).map(|()| Stat::default())
            }
            (Address::Path { holder, path }, op) => self.perform_on_lease(caller, holder, path, op),
            (Address::Prefix(selection), Op::Delete { version, .. }) => {
                match selection.holder {
                    // No ACL speaks for the nodes below its own.
                    ANY_HOLDER if !caller.credentials.is_super => return Err(Code::NoAuth),
                    ANY_HOLDER => {}
                    name => self.tree.require_disposal(caller, name)?,
                }
                expect_version(version, 0)?;
                self.require_alone()?;
                self.change_leases(LeaseEffect::Recall(selection)).map(|()| Stat::default())
            }
            (Address::Root | Address::View(_) | Address::Holders, Op::Create { .. }) => {
                Err(Code::NodeExists)
            }
            _ => Err(Code::BadArguments),
        }
    }

    fn perform_on_holder(
        &mut self,
        caller: &Caller<'_>,
        name: &[u8],
        op: Op<'_>,
    ) -> Result<(), Code> {
        let changed = |limits: Limits, text: Option<&[u8]>| {
            limits.changed_by(text.unwrap_or_default()).ok_or(Code::BadArguments)
        };
        match op {
            Op::Create { data, flags: 0, .. } => {
                self.tree.require_at(caller, HOME, [Permissions::CREATE; 2])?;
                let limits = changed(Limits::default(), data)?;
                if self.tree.decided_account(name).is_some() {
                    return Err(Code::NodeExists);
                }
                let digest = caller.credentials.hashes_for(name).last();
                let owner = digest.map_or(Owner::Session(caller.session), Owner::Digest);
                self.change_leases(LeaseEffect::PutHolder(Holder { name, owner, limits }))?;
            }
            Op::SetData { data, version, .. } => {
                let old = self.tree.limits_of_own(caller, name)?;
                let limits = changed(old, data)?;
                expect_version(version, 0)?;
                if limits != old {
                    let account = self.tree.decided_account(name).ok_or(Code::NoNode)?;
                    let account = Account { limits, ..account.clone() };
                    self.change_leases(LeaseEffect::PutHolder(account.named(name)))?;
                }
            }
            Op::Delete { version, .. } => {
                self.tree.require_disposal(caller, name)?;
                expect_version(version, 0)?;
                self.require_alone()?;
                self.end_holder(name)?;
            }
            Op::Check { version, .. } => {
                self.tree.limits_of_own(caller, name)?;
                return expect_version(version, 0);
            }
            Op::Create { .. } | Op::SetAcl { .. } => return Err(Code::BadArguments),
        }
        self.hear_from(name);
        Ok(())
    }

    fn perform_on_lease(
        &mut self,
        caller: &Caller<'_>,
        holder: &[u8],
        path: &[u8],
        op: Op<'_>,
    ) -> Result<Stat, Code> {
        let to_dispose_of = |tree: &Tree, version| {
            match holder {
                ANY_HOLDER => tree.require_at(caller, path, [Permissions::ADMIN; 2])?,
                name => tree.require_disposal(caller, name)?,
            }
            tree.expect_lease(holder, path, version)
        };
        match op {
            Op::Create { data: None | Some([]), flags: 0, .. } if holder != ANY_HOLDER => {
                self.acquire(caller, holder, path)
            }
            Op::Delete { version, .. } => {
                let stat = to_dispose_of(self.tree, version)?;
                self.change_leases(LeaseEffect::Release(path)).map(|()| stat)
            }
            Op::SetData { data, version, .. } => {
                to_dispose_of(self.tree, version)?;
                let heir = data.unwrap_or_default().trim_ascii();
                self.tree.decided_account(heir).ok_or(Code::BadArguments)?;
                self.grant(heir, path)
            }
            Op::Check { version, .. } => {
                match holder {
                    ANY_HOLDER => self.tree.require_at(caller, path, [Permissions::READ; 2])?,
                    name => _ = self.tree.limits_of_own(caller, name)?,
                }
                self.tree.expect_lease(holder, path, version)
            }
            Op::Create { .. } | Op::SetAcl { .. } => Err(Code::BadArguments),
        }
    }

    fn acquire(&mut self, caller: &Caller<'_>, holder: &[u8], path: &[u8]) -> Result<Stat, Code> {
        if !Lease::is_allowed_on(path) {
            return Err(Code::BadArguments);
        }
        self.tree.limits_of_own(caller, holder)?;
        self.tree.require_at(caller, path, [Permissions::WRITE, Permissions::CREATE])?;
        let is_overdue =
            |name| self.monitor.as_ref().is_some_and(|monitor| monitor.is_overdue(name));
        let stat = match self.tree.decided_lease(path) {
            // So a request whose reply was lost can be sent again.
            Some(lease) if lease.holder == holder => lease.stat(),
            Some(lease) if !is_overdue(lease.holder) => return Err(Code::NodeExists),
            _ => self.grant(holder, path)?,
        };
        self.hear_from(holder);
        Ok(stat)
    }

    fn grant(&mut self, holder: &[u8], path: &[u8]) -> Result<Stat, Code> {
        self.change_leases(LeaseEffect::Grant { path, holder })?;
        Ok(Lease { path, holder, token: self.zxid() }.stat())
    }

    pub(super) fn end_holder(&mut self, name: &[u8]) -> Result<(), Code> {
        self.change_leases(LeaseEffect::EndHolder(name))?;
        self.change_leases(LeaseEffect::Recall(Selection { holder: name, prefix: b"/" }))
    }

    /// A recall goes by zxids, so it could not tell the grants before it in a multi from those after.
    fn require_alone(&self) -> Result<(), Code> {
        if self.undo.is_none() { Ok(()) } else { Err(Code::BadArguments) }
    }

    fn hear_from(&mut self, name: &[u8]) {
        if let Some(monitor) = &mut self.monitor {
            monitor.hear_from(name);
        }
    }

    /// Logs `effect`, and has later decisions see it.
    pub(super) fn change_leases(&mut self, effect: LeaseEffect<'_>) -> Result<(), Code> {
        self.emit(&Effect::Lease(effect))?;
        let zxid = self.zxid();
        match effect {
            LeaseEffect::PutHolder(holder) => {
                self.put_account(holder.name, Some(Account::of(&holder)))
            }
            LeaseEffect::EndHolder(name) => self.put_account(name, None),
            LeaseEffect::Grant { path, holder } => {
                self.put_grant(path, Some(Grant { holder: holder.into(), token: zxid }))
            }
            LeaseEffect::Release(path) => self.put_grant(path, None),
            LeaseEffect::Recall(selection) => {
                self.put_recall(selection, Some(zxid));
                if let Some(monitor) = &mut self.monitor {
                    monitor.recalled_at = zxid;
                }
            }
            LeaseEffect::EndRecall(selection) => self.put_recall(selection, None),
        }
        Ok(())
    }

    fn put_account(&mut self, name: &[u8], account: Option<Account>) {
        let name = Text::from(name);
        if self.undo.is_some() {
            self.lease_undo
                .push(Undo::Holder(name.clone(), self.tree.decided_account(&name).cloned()));
        }
        self.tree.overlay.leases_mut().holders.insert(name, account);
    }

    fn put_grant(&mut self, path: &[u8], grant: Option<Grant>) {
        let path = Text::from(path);
        if self.undo.is_some() {
            self.lease_undo
                .push(Undo::Grant(path.clone(), self.tree.decided_grant(&path).cloned()));
        }
        self.tree.overlay.leases_mut().grants.insert(path, grant);
    }

    fn put_recall(&mut self, Selection { holder, prefix }: Selection<'_>, zxid: Option<u64>) {
        let recalls = &mut self.tree.overlay.leases_mut().recalls;
        recalls.entry(holder.into()).or_default().insert(prefix.into(), zxid);
    }
}
