//! Leases: their timers on a simulated clock, their ACLs, and a program's use of them.

use std::time::Duration;

use treering_format::tree::{Acl, Grant, Permissions, Selection};
use treering_format::wire::{Op, opcode};
use treering_store::log::sim::{SimDisk, Stepper};
use treering_store::tree::{self, Code, Create, Keeper, Limits, Now, Timing};
use treering_store::{Options, Result, log, transactions};
use treering_tree::{Caller, Credentials, Rules};

use crate::{DIR, on, open};

/// A keeper whose time passes only when it is told to.
struct World {
    keeper: Keeper,
    stepper: Stepper,
    options: Options,
}

/// Whoever has logged in as `name`, with the password whose hash is `hash`.
fn user(name: &str, hash: &str) -> Credentials {
    let identities = vec![("digest", format!("{name}:{hash}").into_bytes())];
    Credentials { identities, ..Credentials::default() }
}

fn node(name: &str) -> String {
    format!("/zookeeper/leases/{name}")
}

fn create_with<'a>(path: &'a str, data: &'a str, acl: Acl<'a>, flags: i32) -> Op<'a> {
    let (path, data) = (path.as_bytes(), Some(data.as_bytes()));
    Op::Create {
        path,
        data,
        acl,
        flags,
        ttl_ms: if flags == 5 { 1 } else { -1 },
        opcode: opcode::CREATE,
    }
}

fn create(path: &str) -> Op<'_> {
    create_with(path, "", Acl::OPEN, 0)
}

fn set<'a>(path: &'a str, data: &'a str) -> Op<'a> {
    Op::SetData { path: path.as_bytes(), data: Some(data.as_bytes()), version: -1 }
}

fn delete(path: &str) -> Op<'_> {
    Op::Delete { path: path.as_bytes(), version: -1 }
}

fn only_for_ann(buffer: &mut Vec<u8>) -> Acl<'_> {
    Acl::encode(&[Grant { permissions: Permissions::ALL, scheme: b"digest", id: b"ann:h" }], buffer)
}

impl World {
    /// With the holders `ann` and `bob`, whose limits are 10 and 30 seconds.
    fn new() -> Self {
        let (disk, stepper) = (SimDisk::new(0), Stepper::new(0));
        let log = log::Options { platform: stepper.platform(&disk), ..Default::default() };
        let options = Options { log, keep_snapshots: None, ..on(&disk) };
        let keeper = Keeper::open(DIR, options.clone(), Timing::default()).unwrap();
        let mut world = Self { keeper, stepper, options };
        ["ann", "bob"].iter().for_each(|name| world.enrol(name));
        world
    }

    fn enrol(&mut self, name: &str) {
        let holder = node(&format!("holder/{name}"));
        self.write(name, &[create_with(&holder, "soft=10s,hard=30s", Acl::OPEN, 0)]).unwrap();
    }

    fn restarted(self) -> Self {
        let Self { keeper, stepper, options } = self;
        drop(keeper);
        stepper.abandon_jobs();
        Self {
            keeper: Keeper::open(DIR, options.clone(), Timing::default()).unwrap(),
            stepper,
            options,
        }
    }

    fn now(&self) -> Now {
        Now { instant: self.stepper.now(), unix_ms: 10 * self.keeper.tree().decided_zxid() }
    }

    /// Commits `ops`, and returns the last one's czxid.
    fn write_as(
        &mut self,
        credentials: &Credentials,
        session: u64,
        ops: &[Op<'_>],
    ) -> Result<u64, Code> {
        let (caller, mut czxid) = (Caller { session, credentials, rules: Rules::default() }, 0);
        let verdict =
            self.keeper.write(&caller, ops, self.now(), |_, done| czxid = done.stat.czxid);
        self.turn();
        verdict.unwrap().map(|()| czxid).map_err(|refusal| refusal.code)
    }

    fn write(&mut self, name: &str, ops: &[Op<'_>]) -> Result<u64, Code> {
        self.write_as(&user(name, "h"), 1, ops)
    }

    fn acquire(&mut self, name: &str, path: &str) -> Result<u64, Code> {
        self.write(name, &[create(&node(&format!("path/{name}{path}")))])
    }

    fn acquire_many(&mut self, name: &str, prefix: &str, count: usize) {
        let paths: Vec<_> =
            (0..count).map(|n| node(&format!("path/{name}{prefix}/{n:05}"))).collect();
        self.write(name, &paths.iter().map(|path| create(path)).collect::<Vec<_>>()).unwrap();
    }

    fn renew(&mut self, name: &str) -> Result<u64, Code> {
        self.write(name, &[set(&node(&format!("holder/{name}")), "")])
    }

    fn turn(&mut self) {
        self.keeper.do_chores(self.now(), drop).unwrap();
        self.keeper.engine.drain(self.stepper.now(), |_, ()| ()).unwrap();
    }

    fn pass(&mut self, seconds: f64) {
        for _ in 0..(seconds * 10.0).round() as u32 {
            self.stepper.advance(Duration::from_millis(100));
            self.turn();
        }
    }

    fn holder_of(&self, path: &str) -> Option<&str> {
        let lease = self.keeper.tree().leases().get(path.as_bytes())?;
        str::from_utf8(lease.holder).ok()
    }

    /// Every page of a listing.
    fn list(&self, reader: &str, holder: &str, prefix: &str) -> Result<Vec<String>, Code> {
        let (reader, mut paths, mut after) = (user(reader, "h"), Vec::new(), Some(&[][..]));
        let selection = Selection { holder: holder.as_bytes(), prefix: prefix.as_bytes() };
        while let Some(last) = after {
            let page = self.keeper.tree().leases_for(1, &reader).page(selection, last)?;
            paths.extend(page.leases.iter().map(|lease| lease.path.escape_ascii().to_string()));
            after = page.more_after;
        }
        Ok(paths)
    }
}

#[test]
fn every_write_by_another_to_a_leased_path_is_refused() {
    let mut world = World::new();
    world.write("bob", &[create("/oak"), create("/queue")]).unwrap();
    for path in ["/oak", "/unborn", "/queue/n0000000000"] {
        world.acquire("ann", path).unwrap();
    }
    let writes = [
        set("/oak", "x"),
        Op::SetAcl { path: b"/oak", acl: Acl::OPEN, version: -1 },
        delete("/oak"),
        create("/unborn"),
        create_with("/queue/n", "", Acl::OPEN, 2),
    ];
    for write in writes {
        for other in [&user("bob", "h"), &user("ann", "guess"), Credentials::SUPER] {
            assert_eq!(world.write_as(other, 1, &[write]), Err(Code::NoAuth), "{write:?}");
            assert_eq!(world.write_as(other, 1, &[create("/ash"), write]), Err(Code::NoAuth));
        }
        world.write("ann", &[write]).unwrap();
    }
    assert_eq!(world.write("bob", &[create("/oak")]), Err(Code::NoAuth), "it outlives the node");
    world.write("bob", &[create("/unborn/child"), delete("/unborn/child")]).unwrap();
}

#[test]
fn a_path_is_taken_over_only_past_the_soft_limit_and_released_past_the_hard_one() {
    let mut world = World::new();
    let first = world.acquire("ann", "/a").unwrap();
    world.acquire("ann", "/b").unwrap();
    assert_eq!(world.acquire("ann", "/a"), Ok(first));
    world.pass(9.0);
    world.renew("ann").unwrap();
    world.pass(10.0);
    assert_eq!(world.acquire("bob", "/a"), Err(Code::NodeExists));

    world.pass(0.1);
    assert!(world.acquire("bob", "/a").unwrap() > first);
    assert_eq!(world.write("bob", &[create("/b")]), Err(Code::NoAuth), "it was not taken over");
    let still_mine = Op::Check { path: b"/zookeeper/leases/path/ann/a", version: -1 };
    assert_eq!(world.write("ann", &[still_mine]), Err(Code::NoNode));

    world.pass(19.9);
    assert_eq!(world.holder_of("/b"), Some("ann"));
    world.pass(0.1);
    assert_eq!((world.holder_of("/a"), world.holder_of("/b")), (Some("bob"), None));
    assert_eq!(world.renew("ann"), Err(Code::NoNode));
}

#[test]
fn a_late_renewal_keeps_what_has_not_been_taken_over() {
    let mut world = World::new();
    world.acquire("ann", "/a").unwrap();
    world.pass(25.0);
    world.renew("ann").unwrap();
    assert_eq!(world.acquire("bob", "/a"), Err(Code::NodeExists));
    world.pass(29.0);
    assert_eq!(world.holder_of("/a"), Some("ann"));
}

#[test]
fn neither_a_restart_nor_a_pause_of_the_server_counts_against_a_holder() {
    let mut world = World::new();
    world.acquire("ann", "/a").unwrap();
    world.pass(25.0);
    let mut world = world.restarted();
    world.turn();
    world.stepper.advance(Duration::from_secs(3600));
    world.pass(8.0);
    assert_eq!(world.acquire("bob", "/a"), Err(Code::NodeExists));
    world.pass(2.0);
    world.acquire("bob", "/a").unwrap();
}

#[test]
fn knowing_a_holders_name_is_not_enough_to_act_as_it() {
    let mut world = World::new();
    let nobody = Credentials::default();
    world.write_as(&nobody, 7, &[create(&node("holder/cy")), create(&node("path/cy/c"))]).unwrap();
    world.acquire("ann", "/c-").unwrap();
    for (name, path) in [("ann", "/c-"), ("cy", "/c")] {
        let [holder, lease, other, prefix] =
            [("holder", ""), ("path", path), ("path", "/z"), ("prefix", "")]
                .map(|(view, path)| node(&format!("{view}/{name}{path}")));
        let (renew, reassign) = (set(&holder, ""), set(&lease, "bob"));
        for op in
            [renew, reassign, create(&other), delete(&holder), delete(&lease), delete(&prefix)]
        {
            assert_eq!(world.write_as(&user(name, "guess"), 8, &[op]), Err(Code::NoAuth), "{op:?}");
        }
    }
    assert_eq!(world.write("bob", &[delete(&node("prefix/*"))]), Err(Code::NoAuth));
    world.write_as(&nobody, 7, &[create("/c")]).unwrap();
}

#[test]
fn taking_breaking_and_listing_go_by_acls() {
    let (mut world, mut buffer) = (World::new(), Vec::new());
    let acl = only_for_ann(&mut buffer);
    let private = |path| create_with(path, "", acl, 0);
    world
        .write(
            "ann",
            &[private("/den"), create("/den/open"), create("/wood"), private("/wood/hut")],
        )
        .unwrap();
    for path in ["/den", "/den/unborn", "/wood/hut"] {
        assert_eq!(world.acquire("bob", path), Err(Code::NoAuth), "{path}");
    }
    let all = ["/den", "/den-", "/den/open", "/den/unborn", "/den0", "/wood/hut", "/wood/path"];
    all.iter().for_each(|path| _ = world.acquire("ann", path).unwrap());

    assert_eq!(world.list("ann", "*", "/").unwrap(), all);
    assert_eq!(world.list("ann", "ann", "/den").unwrap(), ["/den", "/den/open", "/den/unborn"]);
    for holder in ["*", "ann"] {
        assert_eq!(world.list("bob", holder, "/").unwrap(), ["/den-", "/den0", "/wood/path"]);
        assert_eq!(world.list("bob", holder, "/den"), Err(Code::NoAuth));
    }
    let bob = user("bob", "h");
    for path in ["/den/unborn", "/den/never"] {
        let found = world.keeper.tree().leases_for(1, &bob).lease(b"*", path.as_bytes());
        assert_eq!(found, Err(Code::NoAuth));
    }

    assert_eq!(world.write("bob", &[delete(&node("path/*/wood/hut"))]), Err(Code::NoAuth));
    world.write("bob", &[set(&node("path/*/wood/path"), "bob")]).unwrap();
    assert_eq!(world.holder_of("/wood/path"), Some("bob"));

    world.write("ann", &[Op::SetAcl { path: b"/zookeeper", acl, version: -1 }]).unwrap();
    assert_eq!(world.write("cy", &[create(&node("holder/cy"))]), Err(Code::NoAuth));
    assert!(world.keeper.tree().leases_for(1, &bob).holders(b"").is_err());
    assert_eq!(world.acquire("ann", "/zookeeper/quota"), Err(Code::BadArguments));
}

#[test]
fn a_listing_passes_only_so_many_hidden_leases_in_a_row() {
    let (mut world, mut buffer) = (World::new(), Vec::new());
    let acl = only_for_ann(&mut buffer);
    let dens: Vec<_> = (0..=65_536).map(|n| format!("/den/{n:05}")).collect();
    let mut nodes = vec![create("/den")];
    nodes.extend(dens.iter().map(|path| create_with(path, "", acl, 0)));
    world.write("ann", &nodes).unwrap();
    world.acquire_many("ann", "/den", dens.len());
    world.acquire("bob", "/wood").unwrap();

    assert_eq!(world.list("bob", "*", "/"), Err(Code::BadArguments));

    assert_eq!(world.list("bob", "bob", "/").unwrap(), ["/wood"]);
    assert_eq!(world.list("ann", "*", "/den").unwrap(), dens);
    world.write("ann", &[delete(&node("path/ann/den/00000"))]).unwrap();
    assert_eq!(world.list("bob", "*", "/").unwrap(), ["/wood"]);
}

#[test]
fn a_leased_ephemeral_goes_with_its_session_but_nothing_leased_is_reaped() {
    let mut world = World::new();
    let session = world.keeper.open_session(Duration::from_secs(4), world.now()).unwrap().id;
    let [lock, pot, fruit] = [("/lock", 1), ("/pot", 4), ("/fruit", 5)]
        .map(|(path, flags)| create_with(path, "", Acl::OPEN, flags));
    let ops = [lock, pot, fruit, create("/pot/a"), delete("/pot/a")];
    world.write_as(Credentials::SUPER, session, &ops).unwrap();
    let paths = ["/lock", "/pot", "/fruit"];
    paths.iter().for_each(|path| _ = world.acquire("ann", path).unwrap());
    let alive =
        |world: &World| paths.map(|path| world.keeper.tree().node(path.as_bytes()).is_some());

    for _ in 0..4 {
        world.pass(20.0);
        world.renew("ann").unwrap();
    }
    assert_eq!((alive(&world), world.holder_of("/lock")), ([false, true, true], Some("ann")));
    world.pass(61.0);
    assert_eq!(alive(&world), [false; 3]);
}

#[test]
fn many_leases_are_released_at_once_and_swept_in_small_steps_across_a_restart() {
    let mut world = World::new();
    world.acquire_many("ann", "/many", 10_000);
    assert_eq!(world.list("bob", "*", "/many").unwrap().len(), 10_000);
    let first_entry = world.keeper.engine.applied().index + 1;
    world.write("ann", &[delete(&node("holder/ann"))]).unwrap();

    let mut world = world.restarted();
    world.enrol("ann");
    world.acquire("ann", "/many/09998").unwrap();
    world.write("bob", &[create("/many"), create("/many/09997")]).unwrap();
    world.acquire("bob", "/many/09999").unwrap();
    assert!(world.keeper.tree().leases().stored_count() > 5_000, "it is still sweeping");
    assert_eq!(world.list("cy", "*", "/").unwrap(), ["/many/09998", "/many/09999"]);

    world.pass(2.0);
    let leases = world.keeper.tree().leases();
    assert_eq!((leases.stored_count(), leases.has_recalls()), (2, false));
    let mut log = log::Reader::open(world.keeper.engine.log().directory(), first_entry).unwrap();
    while let Some(entry) = log.next_entry().unwrap() {
        assert!(transactions(entry.data).all(|txn| txn.unwrap().len() < 20_000));
    }
}

#[test]
fn a_program_holds_leases_across_a_crash() -> Result<()> {
    let disk = SimDisk::new(0);
    let store = open(&disk)?;
    let ann = store.holder("ann");
    assert_eq!(ann.acquire("/a").wait().unwrap_err().code(), Some(Code::NoNode));
    ann.open(Limits::default()).wait()?;
    store.holder("bob").open(Limits::default()).wait()?;
    let tokens = ann.acquire_all(&["/a", "/a/b", "/a-", "/c"]).wait()?;
    drop(store);

    let store = open(&disk.reboot())?;
    let (ann, bob) = (store.holder("ann"), store.holder("bob"));
    assert_eq!(store.lease("/c").map(|lease| lease.token), Some(tokens[3]));
    let refusal = bob.acquire_all(&["/free", "/c"]).wait().unwrap_err();
    assert_eq!((refusal.to_string(), store.lease("/free")), ("/c: the node exists".into(), None));
    let plant = [tree::Op::Create { path: "/a", data: b"", kind: Create::PERSISTENT }];
    assert_eq!(ann.multi(&["/a", "/c"], &plant).wait()?[0].path, "/a");

    // A name or a path that is not valid must not turn into another that is.
    for refused in [
        store.holder("*").release("/a"),
        store.holder("ann/a").release("/b"),
        store.holder("an").release("n/a"),
    ] {
        assert_eq!(refused.wait().unwrap_err().code(), Some(Code::BadArguments));
    }
    ann.release_below("/a").wait()?;
    assert_eq!(ann.set("/a", b"late", None).wait().unwrap_err().code(), Some(Code::NoNode));
    assert!(ann.leases().iter().map(|lease| &lease.path).eq(["/a-", "/c"]));
    store.break_lease("/c").wait()?;
    bob.acquire("/c").wait()?;
    store.break_leases("/").wait()?;
    assert_eq!(store.leases("/"), []);
    Ok(())
}
