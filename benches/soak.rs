//! `cargo bench --bench soak [-- MINUTES]`: one server under every load at once, for an hour unless
//! told otherwise. It prints what the server holds, so that anything that grows will show.

#[allow(dead_code)]
#[path = "../tests/program/client.rs"]
mod client;
#[allow(dead_code)]
#[path = "../tests/program/harness.rs"]
mod harness;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{fs, thread};

use client::{Client, EPHEMERAL, SEQUENTIAL, Session, create, watch_for};
use harness::{Home, RaiseOnDrop, Server, process_figure};

const LINES: u32 = 12;
/// Each runs again and again. Those without `--keep` make and remove nodes of their own each time.
const LOADS: [(&str, Duration); 6] = [
    ("--rate 20000 -n 200000 --keep /steady --time 30s", Duration::ZERO),
    ("-l lock --rate 2000 --time 20s", Duration::ZERO),
    ("-l multi -b 20000 -n 100 --compressible --rate 50 --time 15s", Duration::ZERO),
    ("-l watch -c 500 --time 300ms", Duration::from_secs(10)),
    ("-l session --time 300ms", Duration::from_secs(11)),
    ("-l create -n 100000", Duration::from_secs(23)),
];

fn main() {
    let minutes = std::env::args().find_map(|count| count.parse().ok()).unwrap_or(60);
    // Under `target/`, since the system's temporary directory may be in memory.
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let home =
        Home::with_data_in(Some(scratch.path()), "maxClientCnxns=0\n4lw.commands.whitelist=*");
    let server = home.serve();
    let (is_over, answered) = (AtomicBool::new(false), AtomicU64::new(0));
    let repeat = |pause, work: &dyn Fn() -> u64| {
        let _ends_all = RaiseOnDrop(&is_over);
        while !is_over.load(SeqCst) {
            answered.fetch_add(work(), SeqCst);
            thread::sleep(pause);
        }
    };
    thread::scope(|scope| {
        for (options, pause) in LOADS {
            let command = format!("bench {} {options}", server.address);
            let (home, repeat) = (&home, &repeat);
            scope.spawn(move || {
                repeat(pause, &|| home.json(&command)[0]["count"].as_u64().unwrap())
            });
        }
        scope.spawn(|| repeat(Duration::from_millis(50), &|| abandon_a_session(&server)));

        let _ends_all = RaiseOnDrop(&is_over);
        println!(
            "minute  answers  memory, least and most MB  disk, least and most MB  descriptors"
        );
        let (began, period) = (Instant::now(), Duration::from_secs(60 * minutes) / LINES);
        for line in (1..=LINES).take_while(|_| !is_over.load(SeqCst)) {
            let (mut memory, mut disk) = (Vec::new(), Vec::new());
            while began.elapsed() < line * period {
                memory.push(process_figure(server.pid(), "status", "VmRSS") * 1024 / 1_000_000);
                disk.push(disk_megabytes(&home));
                thread::sleep(Duration::from_secs(1));
            }
            let range = |all: &[u64]| {
                format!("{} {}", all.iter().min().unwrap(), all.iter().max().unwrap())
            };
            let (minute, open) =
                (began.elapsed().as_secs() / 60, server.figure("open_file_descriptor_count"));
            println!(
                "{minute:6} {:9} {:>25} {:>24} {open:12}",
                answered.load(SeqCst),
                range(&memory),
                range(&disk)
            );
        }
    });
    server.stop();
    print!("{}", home.expect(0, &format!("verify {}", home.data.display())));
}

/// It leaves a node and a watch behind, and expires.
fn abandon_a_session(server: &Server) -> u64 {
    let mut client =
        Client::resume(server, Session { timeout_ms: 4000, ..Session::default() }).unwrap();
    client.must(create("/abandoned-", "", EPHEMERAL | SEQUENTIAL));
    client.call(watch_for(&format!("/never-{}", fastrand::u64(..))));
    2
}

fn disk_megabytes(home: &Home) -> u64 {
    let files =
        ["log", "snapshots"].into_iter().flat_map(|dir| fs::read_dir(home.data.join(dir)).unwrap());
    files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum::<u64>() / 1_000_000
}
