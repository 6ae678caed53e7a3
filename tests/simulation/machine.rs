//! The machine that both simulations run on: its faults, its crashes, and rot.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use fastrand::Rng;
use treering_format::log::BLOCK;
use treering_format::names::FileName;
use treering_log::Options;
use treering_log::disk::Directory;
use treering_log::sim::{Call, SimDisk, Stepper};

pub type Files = BTreeMap<PathBuf, Vec<u8>>;

pub struct Machine {
    pub random: Rng,
    pub disk: SimDisk,
    pub stepper: Stepper,
    /// Whether this life may see an error. If not, any error is a bug.
    pub is_faulty: bool,
    /// Whether a store keeps its log away from its snapshots.
    pub has_log_home: bool,
}

impl Machine {
    pub fn new(seed: u64) -> Self {
        Self::on(SimDisk::new(seed), seed, seed % 2 == 1)
    }

    fn on(disk: SimDisk, seed: u64, has_log_home: bool) -> Self {
        Self {
            random: Rng::with_seed(!seed),
            disk,
            stepper: Stepper::new(seed),
            is_faulty: false,
            has_log_home,
        }
    }

    pub fn one_in(&mut self, n: u32) -> bool {
        self.random.u32(..n) == 0
    }

    /// A directory as another process sees it, which no fault touches.
    pub fn observe(&self, dir: &str) -> Directory {
        self.stepper.platform(&self.disk.observer()).directory(dir)
    }

    /// Small segments, so that rolls, compaction and recycling happen all the time.
    pub fn log_options(&mut self) -> Options {
        Options {
            segment_bytes: if self.one_in(8) { 128 << 10 } else { 64 << 10 },
            segment_entries: if self.one_in(4) { self.random.u64(1..12) } else { u64::MAX },
            segment_age: Duration::from_secs(if self.one_in(4) { 1 } else { 3600 }),
            platform: self.stepper.platform(&self.disk),
            ..Options::default()
        }
    }

    /// Mostly a few bytes, and now and then several blocks. Half of it compresses.
    pub fn data(&mut self) -> Vec<u8> {
        let len = match self.random.u8(..100) {
            0 => self.random.usize(..70_000),
            1..10 => self.random.usize(..10_000),
            _ => self.random.usize(..60),
        };
        let mut data = vec![self.random.u8(..); len];
        if self.random.bool() {
            self.random.fill(&mut data);
        }
        data
    }

    /// Decides what will go wrong in the next life. Calls are counted from its recovery on.
    pub fn plan_faults(&mut self) {
        use Call::*;
        let call = [Open, Read, Write, Sync, Sync, SyncDir, Rename, Remove][self.random.usize(..8)];
        let most = [4, 16, 64][self.random.usize(..3)];
        let skipped = self.random.u64(..most);
        self.disk.set_free_space(None);
        self.is_faulty = true;
        match self.random.u8(..10) {
            0..2 => self.disk.stop_after(skipped * 8 + self.random.u64(..8)),
            2..5 => self.disk.stop_at(call, skipped),
            5..7 => self.disk.fail_once(Some(call), skipped, ErrorKind::Other),
            7 if self.random.bool() => {
                self.disk.fail_once(None, skipped * 4, ErrorKind::StorageFull)
            }
            7 => self.disk.set_free_space(Some(self.random.u64(..400_000))),
            _ => self.is_faulty = false,
        }
    }

    /// Lets a little background work run and a little time pass.
    pub fn idle(&mut self) {
        while self.one_in(2) && self.stepper.run_one() {}
        let millis = [0, 0, 0, 1, 3, 3, 300, 1_100][self.random.usize(..8)];
        self.stepper.advance(Duration::from_millis(millis));
    }

    /// Ends the process or cuts the power, and says whether it was the power.
    pub fn crash(&mut self, process: impl Sized) -> bool {
        let cuts_power = !self.one_in(3);
        self.disk = if cuts_power { self.disk.reboot() } else { self.disk.restart() };
        drop(process);
        self.stepper.abandon_jobs();
        cuts_power
    }

    /// A copy of this machine on which one segment or snapshot is damaged, and that file's name.
    /// Damage that takes a batch *and* all that vouches for it cannot be told from a torn tail by
    /// anyone, so it stays within one block, unless the file is cut short or lost.
    pub fn with_damage(&mut self) -> (Self, String) {
        let mut files = self.disk.files();
        let name_of = |path: &PathBuf| FileName::parse(path.file_name()?.to_str()?);
        let holds_data = |path: &&PathBuf| {
            !matches!(name_of(path), None | Some(FileName::Spare(_) | FileName::Partial(_)))
        };
        let victims: Vec<PathBuf> = files.keys().filter(holds_data).cloned().collect();
        let victim = self.random.choice(&victims).expect("there is a segment");
        let is_only_file =
            victims.iter().filter(|path| path.parent() == victim.parent()).count() == 1;
        let bytes = files.get_mut(victim).expect("it was listed");

        let written: Vec<usize> =
            (0..bytes.len()).step_by(16).filter(|&at| bytes[at] != 0).collect();
        let at = self
            .random
            .choice(written)
            .map_or(0, |at| (at + self.random.usize(..16)).min(bytes.len() - 1));
        let block_end = bytes.len().min((at / BLOCK + 1) * BLOCK);
        match self.random.u8(..6) {
            0..3 => bytes[at] ^= 1 << self.random.u8(..8),
            3 => bytes[at - at % BLOCK..block_end].fill(0),
            4 if !is_only_file => _ = files.remove(victim),
            _ => bytes.truncate(at),
        }
        let seed = self.random.u64(..);
        (
            Self::on(SimDisk::with_files(seed, files), seed, self.has_log_home),
            victim.display().to_string(),
        )
    }
}
