//! `cargo bench --bench tools [-- RECORDS... zookeeper|treering|hdfs]`: the offline tools, run as
//! a user runs them.
//!
//! It needs GNU `time`. With `ZOOKEEPER_CLASSPATH` or `HADOOP_CLASSPATH` set, it also runs
//! `TxnLogToolkit` or `oev` on the same file. Each of our rows is the median of three runs.

#[path = "../tests/forge/mod.rs"]
mod forge;
#[expect(dead_code)]
#[path = "../tests/program/harness.rs"]
mod harness;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use forge::{hdfs, time_of, zookeeper};
use harness::shell;
use tempfile::TempDir;
use treering_store::Options;
use treering_store::tree::{Create, Timing, TreeStore};

const TREERING: &str = env!("CARGO_BIN_EXE_treering");
const FAMILY: u64 = 1000;

fn main() {
    let sizes: Vec<u64> = std::env::args().filter_map(|size| size.parse().ok()).collect();
    let groups = [
        ("zookeeper", Bench::zookeeper as fn(&Bench)),
        ("treering", Bench::store),
        ("hdfs", Bench::hdfs),
    ];
    let is_named = |name: &str| std::env::args().any(|argument| argument == name);
    let any_is_named = groups.iter().any(|(name, _)| is_named(name));
    for &records in if sizes.is_empty() { &[1_000_000, 10_000_000] } else { &sizes[..] } {
        // Under `target/`, since the system's temporary directory may be in memory.
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let bench = Bench { dir, records };
        println!(
            "\n{records} records{:>36} {:>7} {:>9} {:>7} {:>7}",
            "wall s", "CPU s", "million/s", "MB/s", "peak MB"
        );
        for (_, run) in groups.iter().filter(|(name, _)| is_named(name) || !any_is_named) {
            run(&bench);
        }
    }
}

/// One change to a tree that has a thousand nodes to a parent.
enum Change {
    Create { path: String, created: i32 },
    Set { path: String },
    Delete { path: String },
}

/// Of ten changes, five create a node, four set any one of the nodes so far, and one deletes one.
/// Each has a value of 100 random bytes.
fn changes(count: u64) -> impl Iterator<Item = (Change, [u8; 100])> {
    let (mut random, mut leaves, mut made) = (fastrand::Rng::with_seed(1), Vec::<u32>::new(), 0);
    let path = |n: u64| format!("/group-{}/node-{n}", n / FAMILY);
    (0..count).map(move |_| {
        let change = match random.u8(..10) {
            5..9 if !leaves.is_empty() => {
                Change::Set { path: path(leaves[random.usize(..leaves.len())].into()) }
            }
            9 if !leaves.is_empty() => Change::Delete {
                path: path(leaves.swap_remove(random.usize(..leaves.len())).into()),
            },
            _ => {
                let (n, group) = (made, made / FAMILY);
                made += 1;
                if n % FAMILY == 0 {
                    Change::Create { path: format!("/group-{group}"), created: group as i32 + 1 }
                } else {
                    leaves.push(n as u32);
                    Change::Create { path: path(n), created: (n % FAMILY) as i32 }
                }
            }
        };
        let mut value = [0; 100];
        random.fill(&mut value);
        (change, value)
    })
}

struct Bench {
    dir: TempDir,
    records: u64,
}

impl Bench {
    fn zookeeper(&self) {
        let records = (1..).zip(changes(self.records)).map(|(zxid, (change, value))| {
            let txn = match change {
                Change::Create { path, created } => zookeeper::create(&path, value, created),
                Change::Set { path } => zookeeper::set(&path, value, 1),
                Change::Delete { path } => zookeeper::delete(&path),
            };
            zookeeper::record(zxid, 0x0100_0015_e8a9_0000, txn)
        });
        fs::create_dir(self.dir.path().join("zk")).unwrap();
        let bytes = self.write("zk/log.1", zookeeper::log_header(), records);
        self.read("ZooKeeper log", "zk/log.1", bytes);
        self.row("import", bytes, "rm -rf out", "import zk --out out");
        self.row("export", 0, "rm -rf back", "export out --out back");
        self.row("import of that snapshot", 0, "rm -rf out", "import back --out out");
        self.peer(
            "ZOOKEEPER",
            bytes,
            "org.apache.zookeeper.server.persistence.TxnLogToolkit -d zk/log.1",
        );
        shell(self.dir.path(), "rm -r zk out back");
    }

    fn store(&self) {
        let options = Options { snapshot_bytes: u64::MAX, ..Options::default() };
        let tree =
            TreeStore::open_with(self.dir.path().join("data"), options, Timing::default()).unwrap();
        let mut bytes = 0;
        for (change, value) in changes(self.records - 1) {
            match change {
                Change::Create { path, .. } => drop(tree.create(&path, &value, Create::PERSISTENT)),
                Change::Set { path } => drop(tree.set(&path, &value, None)),
                Change::Delete { path } => drop(tree.delete(&path, None)),
            }
        }
        tree.create("/last", b"", Create::PERSISTENT).wait().unwrap();
        drop(tree);
        let mut log = treering_log::Reader::open(
            &Options::default().dirs(self.dir.path().join("data")).log,
            1,
        )
        .unwrap();
        while let Some(entry) = log.next_entry().unwrap() {
            bytes += entry.data.len() as u64;
        }
        self.read("treering log", "data/log", bytes);
        self.row("verify, with the tree", bytes, "", "verify data");
        self.row("inspect", bytes, "", "inspect data");
        let until = self.records - 1;
        self.row(
            "merge --until-zxid --out",
            bytes,
            "rm -rf out",
            &format!("merge data --until-zxid {until} --out out"),
        );
        self.row("merge", bytes, "rm -rf out; cp -r data out; sync", "merge out");
        shell(self.dir.path(), "rm -r data out");
    }

    /// Each file is added, given a block, closed and renamed, in a directory of its own.
    fn hdfs(&self) {
        let records = (1..=self.records).map(|txid| {
            let (n, time) = (txid / 5, time_of(0) + txid);
            let path = format!("/user/warehouse/table-{n}/part-00000");
            let op = match txid % 5 {
                0 => hdfs::mkdir(format!("/user/warehouse/table-{n}"), txid, time),
                1 => hdfs::add(&path, txid, time),
                2 => hdfs::add_block(&path, 1 << 30 | n),
                3 => hdfs::close(&path, 1 << 30 | n, time),
                _ => hdfs::rename(&path, &format!("{path}.orc"), time),
            };
            hdfs::record(txid, op)
        });
        let bytes = self.write("edits", hdfs::header(-63), records);
        self.read("HDFS edits", "edits", bytes);
        let oev = "org.apache.hadoop.hdfs.tools.offlineEditsViewer.OfflineEditsViewer";
        self.peer("HADOOP", bytes, &format!("{oev} -i edits -o /dev/null"));
    }

    fn read(&self, what: &str, path: &str, bytes: u64) {
        println!("{what}, {} MB", bytes / 1_000_000);
        for command in ["dump", "dump --format json", "verify --checksums-only", "verify"] {
            self.row(command, bytes, "", &format!("{command} {path}"));
        }
    }

    fn write(&self, name: &str, header: Vec<u8>, records: impl Iterator<Item = Vec<u8>>) -> u64 {
        let mut file = BufWriter::new(File::create(self.dir.path().join(name)).unwrap());
        [header].into_iter().chain(records).for_each(|bytes| file.write_all(&bytes).unwrap());
        let file = file.into_inner().unwrap();
        file.sync_all().and_then(|()| file.metadata()).unwrap().len()
    }

    fn row(&self, name: &str, bytes: u64, prepare: &str, arguments: &str) {
        let mut runs = [(); 3].map(|()| {
            shell(self.dir.path(), prepare);
            self.measure(&[TREERING], arguments)
        });
        runs.sort_by(|a, b| a[0].total_cmp(&b[0]));
        self.print(name, bytes, runs[1]);
    }

    fn peer(&self, product: &str, bytes: u64, arguments: &str) {
        if let Ok(classpath) = std::env::var(format!("{product}_CLASSPATH")) {
            let class = arguments.split(' ').next().and_then(|class| class.rsplit('.').next());
            self.print(
                class.unwrap(),
                bytes,
                self.measure(&["java", "-cp", &classpath], arguments),
            );
        }
    }

    /// Seconds on the clock, seconds of CPU, and peak kilobytes. The output goes to `/dev/null`.
    fn measure(&self, program: &[&str], arguments: &str) -> [f64; 3] {
        let mut command = Command::new("time");
        command.args(["-o", "usage", "-f", "%U %S %M"]).args(program).args(arguments.split(' '));
        let began = Instant::now();
        let status = command.current_dir(&self.dir).stdout(Stdio::null()).status().unwrap();
        let wall = began.elapsed().as_secs_f64();
        assert!(status.success(), "{command:?}");
        let usage = fs::read_to_string(self.dir.path().join("usage")).unwrap();
        let usage: Vec<f64> =
            usage.split_whitespace().map(|number| number.parse().unwrap()).collect();
        [wall, usage[0] + usage[1], usage[2]]
    }

    fn print(&self, name: &str, bytes: u64, [wall, cpu, kilobytes]: [f64; 3]) {
        let (millions, megabytes) = (self.records as f64 / wall / 1e6, bytes as f64 / wall / 1e6);
        let peak = kilobytes * 1024.0 / 1e6;
        println!("  {name:40} {wall:8.3} {cpu:7.2} {millions:9.2} {megabytes:7.0} {peak:7.0}");
    }
}
