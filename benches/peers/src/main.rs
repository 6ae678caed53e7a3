//! `cargo run --release --manifest-path benches/peers/Cargo.toml [-- WORD]`: durable records a second
//! from treering's log, okaywal and raft-engine, in the rows whose names have `WORD`.
//!
//! Each log runs with several settings, and its best counts. Each figure is the median of rounds
//! in which all take turns. Records are random bytes.

mod contenders;

use std::fs::{self, File};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use contenders::{Contender, Kind};

const RECORD: usize = 256;
const ROUNDS: usize = 3;
const WARM_UP: Duration = Duration::from_millis(300);
const ROUND: Duration = Duration::from_millis(700);
const REPLAYED: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Load {
    /// Threads that each may have `window` records that are not durable yet.
    Write { threads: usize, window: usize },
    /// Opening a log of commits with this many records, and reading them all from the disk.
    Replay { commit: usize },
}

impl Load {
    /// Only a pipeline has a window to split.
    fn suits(self, contender: &Contender) -> bool {
        matches!(self, Self::Write { window: 2.., .. }) || !contender.splits_windows()
    }
}

const ROWS: [(&str, Load); 8] = [
    ("1 thread, waiting for each", Load::Write { threads: 1, window: 1 }),
    ("16 threads, waiting for each", Load::Write { threads: 16, window: 1 }),
    ("64 threads, waiting for each", Load::Write { threads: 64, window: 1 }),
    ("pipelined, 256 outstanding", Load::Write { threads: 1, window: 256 }),
    ("pipelined, 4,096 outstanding", Load::Write { threads: 1, window: 4096 }),
    ("pipelined, 32,768 outstanding", Load::Write { threads: 1, window: 32_768 }),
    ("replay, written 64 at a time", Load::Replay { commit: 64 }),
    ("replay, written 4,096 at a time", Load::Replay { commit: 4096 }),
];

fn main() {
    let word = std::env::args().nth(1).unwrap_or_default();
    let mut noise = vec![0; 32 << 20];
    fastrand::fill(&mut noise);
    let contenders = Contender::all();
    println!(
        "| records a second | okaywal | raft-engine | treering, plain | treering, io_uring | better by |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (name, load) in ROWS.into_iter().filter(|(name, _)| name.contains(&word)) {
        let round = |_| {
            contenders
                .iter()
                .map(|one| if load.suits(one) { measure(one, load, &noise) } else { 0.0 })
                .collect()
        };
        let rounds: Vec<Vec<f64>> = (0..ROUNDS).map(round).collect();
        let median = |contender: usize| {
            let mut rates: Vec<_> = rounds.iter().map(|round| round[contender]).collect();
            rates.sort_by(f64::total_cmp);
            rates[ROUNDS / 2]
        };
        let best = |kind| {
            let own = (0..contenders.len()).filter(|&at| contenders[at].kind() == kind);
            own.map(median).fold(0.0, f64::max)
        };
        let [okaywal, raft, plain, ring] =
            [Kind::Okaywal, Kind::RaftEngine, Kind::Plain, Kind::Ring].map(best);
        let ratio = ring / okaywal.max(raft);
        println!("| {name} | {okaywal:.0} | {raft:.0} | {plain:.0} | {ring:.0} | {ratio:.1}× |");
    }
}

fn measure(contender: &Contender, load: Load, noise: &[u8]) -> f64 {
    // Beside the binary, since the system's temporary directory may be in memory.
    let dir = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
    let records = |count: usize| {
        let start = fastrand::usize(..noise.len() - count * RECORD);
        noise[start..][..count * RECORD].chunks(RECORD)
    };
    match load {
        Load::Write { threads, window } => {
            let (threads, window) = (threads * contender.lanes(), window / contender.lanes());
            let log = contender.open(dir.path(), false);
            rustix::fs::sync();
            let began = Instant::now() + WARM_UP;
            let write = |thread| {
                let (mut writer, mut count) = (log.writer(thread), 0);
                while let now = Instant::now()
                    && now < began + ROUND
                {
                    writer.write(records(window));
                    count += if now >= began { window } else { 0 };
                }
                writer.finish();
                count
            };
            let count: usize = thread::scope(|scope| {
                let all: Vec<_> =
                    (0..threads).map(|thread| scope.spawn(move || write(thread as u64))).collect();
                all.into_iter().map(|thread| thread.join().unwrap()).sum()
            });
            count as f64 / began.elapsed().as_secs_f64()
        }
        Load::Replay { commit } => {
            let log = contender.open(dir.path(), true);
            let mut writer = log.writer(0);
            for _ in 0..REPLAYED / commit {
                writer.write(records(commit));
                writer.finish();
            }
            drop(writer);
            log.close();
            evict(dir.path());
            let began = Instant::now();
            let (bytes, ended) = contender.replay(dir.path());
            assert_eq!(bytes, REPLAYED * RECORD);
            REPLAYED as f64 / (ended - began).as_secs_f64()
        }
    }
}

fn evict(dir: &Path) {
    rustix::fs::sync();
    for entry in fs::read_dir(dir).unwrap() {
        let file = File::open(entry.unwrap().path()).unwrap();
        rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    }
}
