//! `cargo bench --bench backup [-- NODES]`: backs up a running server, from its directory and over
//! HTTPS, and restores it. Values are 100 random bytes.

#[expect(dead_code)]
#[path = "../tests/program/client.rs"]
mod client;
#[expect(dead_code)]
#[path = "../tests/program/harness.rs"]
mod harness;

use std::time::Instant;

use client::{Client, create, set};
use harness::Home;

const FAMILY: usize = 1000;
const ADMIN_PORT: u16 = 26_080;

fn main() {
    let nodes: usize = std::env::args().find_map(|count| count.parse().ok()).unwrap_or(2_000_000);
    // Under `target/`, since the system's temporary directory may be in memory.
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    // With the log kept, a backup has to go through all of it.
    let settings =
        format!("admin.serverPort={ADMIN_PORT}\nadmin.tokenFile=token\nautopurge.purgeInterval=0");
    let home = Home::with_data_in(Some(scratch.path()), &settings);
    home.write("token", format!("{:032x}", std::process::id()));
    let beside = |name: &str| scratch.path().join(name).display().to_string();
    let sources =
        [("directory", beside("data")), ("HTTPS", format!("https://127.0.0.1:{ADMIN_PORT}"))];
    let back_up = |what: &str| {
        for (way, from) in &sources {
            let command =
                ["backup", "--from", from, "--token-file", "token", "--out", &beside(way)];
            time(&home, &format!("{what}, by {way}"), &command);
        }
    };

    let server = home.serve();
    let (mut writer, path) = (Client::new(&server), |n| format!("/group-{}/node-{n}", n / FAMILY));
    let value = || std::array::from_fn::<u8, 100, _>(|_| fastrand::u8(..));
    writer.count(0, (0..nodes.div_ceil(FAMILY)).map(|n| create(&format!("/group-{n}"), "", 0)));
    assert_eq!(writer.count(0, (0..nodes).map(|n| create(&path(n), value(), 0))), nodes);
    back_up(&format!("the first backup of {nodes} nodes"));

    let mut writer = Client::new(&server);
    let sets = (0..nodes).map(|_| set(&path(fastrand::usize(..nodes)), value()));
    assert_eq!(writer.count(0, sets), nodes);
    back_up("after as many sets");
    back_up("with nothing new");
    time(&home, "a restore", &["restore", &beside("directory"), "--out", &beside("restored")]);
}

/// Prints how long a command takes, and the first line of what it says.
fn time(home: &Home, what: &str, command: &[&str]) {
    let began = Instant::now();
    let run = home.run(command);
    assert_eq!(run.code, Some(0), "{run:?}");
    println!("{what}: {:.2?}; {}", began.elapsed(), run.out.lines().next().unwrap_or_default());
}
