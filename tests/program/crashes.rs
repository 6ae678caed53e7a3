//! The server is killed, or denied what it would rather use.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use rustix::process::Signal;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use treering_format::tree::Txn;
use treering_log::{Platform, Tailer};
use treering_store::transactions;

use crate::client::*;
use crate::harness::{Home, IO_PATHS, PATIENCE, Server, eventually};

/// Rolls, compactions, snapshots and purges all come many times a second.
pub const BUSY: &str = "log.segmentBytes=262144\nsnapCount=2000";

/// Clients that each write rising numbers to a node of their own, at different depths of pipelining.
#[derive(Default)]
pub struct Load {
    acknowledged: [AtomicU64; 4],
}

impl Load {
    /// Writes until `disaster`, which comes after `writes` acknowledgements, has ended the server.
    pub fn run(&self, server: &Server, writes: u64, disaster: impl FnOnce()) {
        let total = || self.acknowledged.iter().map(|count| count.load(Relaxed)).sum::<u64>();
        let goal = total() + writes;
        thread::scope(|scope| {
            for (writer, depth) in [1, 2, 16, 64].into_iter().enumerate() {
                let client = Client::new(server);
                scope.spawn(move || self.write(client, writer, depth));
            }
            let reached = std::panic::catch_unwind(|| {
                eventually("enough is acknowledged", || total() >= goal)
            });
            disaster();
            reached.unwrap();
        });
    }

    fn write(&self, mut client: Client, writer: usize, depth: u64) -> std::io::Result<()> {
        let (path, acknowledged) = (format!("/writer-{writer}"), &self.acknowledged[writer]);
        client.send([create(&path, value(0), 0)])?;
        client.receive()?;
        loop {
            let next = acknowledged.load(Relaxed) + 1;
            client.send((next..next + depth).map(|n| set(&path, value(n))))?;
            for _ in 0..depth {
                assert_eq!(client.receive()?.error, 0);
                acknowledged.fetch_add(1, Relaxed);
            }
        }
    }

    pub fn check(&self, server: &Server) {
        let mut client = Client::new(server);
        for (writer, acknowledged) in self.acknowledged.iter().enumerate() {
            let (reply, acknowledged) =
                (client.call(get(&format!("/writer-{writer}"))), acknowledged.load(Relaxed));
            if acknowledged > 0 {
                let found = u64::from_le_bytes(*reply.first().first_chunk().unwrap());
                assert!(
                    found >= acknowledged,
                    "write {acknowledged} was acknowledged, but the node has {found}"
                );
                assert_eq!(reply.first(), value(found));
            }
        }
    }
}

fn value(n: u64) -> Vec<u8> {
    n.to_le_bytes().repeat(1 + n as usize % 50)
}

fn survives_kills(home: &Home, kills: u64) -> Server {
    let (load, mut server) = (Load::default(), home.serve());
    let mut holder = Client::new(&server);
    holder.must(create("/lock", "mine", EPHEMERAL));
    for kill in 1..=kills {
        load.run(&server, 1500 * kill, || server.signal(Signal::KILL));
        drop(server);
        server = home.serve();
        load.check(&server);
        assert_eq!(
            Client::resume(&server, holder.session).unwrap().call(get("/lock")).first(),
            b"mine"
        );
    }
    assert_eq!(home.run(&["verify", "data"]).code, Some(0));
    server
}

#[test]
fn sigkill_under_load_loses_no_write_and_no_session() {
    for io in IO_PATHS {
        survives_kills(&Home::new(&format!("{BUSY}\nlog.io={io}")), 5);
    }
}

/// Runs `test` on a thread whose children get `errno` from `syscall`, if any of `rules` matches.
fn refusing(syscall: i64, rules: Vec<SeccompRule>, errno: i32, test: impl FnOnce() + Send) {
    let (refuse, arch) =
        (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into().unwrap());
    let filter =
        SeccompFilter::new(BTreeMap::from([(syscall, rules)]), SeccompAction::Allow, refuse, arch);
    let filter: BpfProgram = filter.unwrap().try_into().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&filter).unwrap();
            test();
        });
    });
}

#[test]
fn where_io_uring_is_forbidden_it_says_so_and_writes_plainly() {
    for (syscall, errno) in [
        (libc::SYS_io_uring_setup, libc::EPERM),
        (libc::SYS_io_uring_setup, libc::ENOSYS),
        (libc::SYS_io_uring_enter, libc::EPERM),
    ] {
        refusing(syscall, Vec::new(), errno, || {
            let messages = survives_kills(&Home::new(BUSY), 2).messages();
            assert!(messages.contains("writing by plain writes and fdatasync ("), "{messages}");
        });
    }
}

#[test]
fn where_o_direct_is_refused_it_says_so_and_writes_plainly() {
    let is = |argument, value: i32| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value as u64)
            .unwrap()
    };
    let direct = libc::O_DIRECT as u64;
    let has_direct =
        SeccompCondition::new(2, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(direct), direct)
            .unwrap();
    let sets_direct = SeccompRule::new(vec![is(1, libc::F_SETFL), has_direct]).unwrap();
    refusing(libc::SYS_fcntl, vec![sets_direct], libc::EINVAL, || {
        let messages = survives_kills(&Home::new(BUSY), 2).messages();
        assert!(
            messages.contains("plain writes and fdatasync (the file system refuses O_DIRECT)"),
            "{messages}"
        );
    });
}

#[test]
fn a_tailer_in_another_process_follows_the_server_through_its_kills() {
    let (home, load) = (Home::new("log.segmentBytes=262144"), Load::default());
    let mut server = home.serve();
    let mut tailer =
        Tailer::open(&Platform::default().directory(home.data.join("log")), None).unwrap();
    let mut zxids = Vec::new();
    for _ in 0..3 {
        let mut follow_until = |goal: usize| {
            while zxids.len() < goal {
                let entry = tailer.next_entry(PATIENCE).unwrap().expect("an entry comes");
                zxids.extend(
                    transactions(&entry.data).map(|txn| Txn::decode(txn.unwrap()).unwrap().0.zxid),
                );
            }
        };
        let goal = Client::new(&server).call(ping()).zxid as usize + 3000;
        load.run(&server, 1, || {
            follow_until(goal);
            server.signal(Signal::KILL);
        });
        drop(server);
        server = home.serve();
    }
    assert!(zxids.iter().copied().eq(1..=zxids.len() as u64), "it skips and repeats nothing");
    assert!(
        zxids.last() <= Some(&Client::new(&server).call(ping()).zxid),
        "and has seen nothing that was lost"
    );
}
