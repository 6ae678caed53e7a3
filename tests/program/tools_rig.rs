//! Files for the offline tools to work on, and ways to harm and to watch them.

use std::fs;
use std::io::{BufReader, Lines};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{ChildStdout, Stdio};

use serde_json::Value;

use crate::client::{Client, create};
use crate::harness::{Home, Process, treering};

/// A session and nine nodes, in zxids and entries 1 to 10, four to a segment.
pub fn small_grove() -> Home {
    let home = Home::new("log.segmentEntries=4\nlog.segmentBytes=65536");
    let server = home.serve();
    let mut client = Client::new(&server);
    (2..=10)
        .for_each(|n| client.must(create(&format!("/{n}"), format!("<ring {n}>").repeat(900), 0)));
    server.stop();
    home
}

/// A running `dump --follow`.
pub struct Follower {
    lines: Lines<BufReader<ChildStdout>>,
    _dump: Process,
}

impl Follower {
    pub fn new(path: &Path) -> Self {
        let mut dump = treering();
        dump.args(["dump", "--follow", "--format", "json"]).arg(path).stdout(Stdio::piped());
        let mut dump = Process::spawn(&mut dump);
        Self { lines: dump.lines(), _dump: dump }
    }

    pub fn next(&mut self) -> Value {
        serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap()
    }
}

pub fn overwrite(file: &Path, at: usize, bytes: &[u8]) {
    fs::File::options().write(true).open(file).unwrap().write_all_at(bytes, at as u64).unwrap();
}

pub fn flip_a_bit(file: &Path, near: &str) {
    let bytes = fs::read(file).unwrap();
    let at = bytes.windows(near.len()).position(|window| window == near.as_bytes()).unwrap();
    overwrite(file, at, &[bytes[at] ^ 1]);
}

pub fn contents(home: &Home) -> Vec<Vec<u8>> {
    [home.files("log"), home.files("snapshots")]
        .concat()
        .iter()
        .map(|file| fs::read(file).unwrap())
        .collect()
}
