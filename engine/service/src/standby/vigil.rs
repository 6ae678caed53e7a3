//! Sleeps until a file may have come to some directories.
//!
//! Relies on: inotify telling of every change to a local file system, whoever makes it. Elsewhere it
//! misses what other machines do, so there, and wherever it is refused, a timer stands in.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

/// How often to look for what nothing will tell of.
pub(super) const POLL: Duration = Duration::from_millis(200);
/// As `statfs` names them: ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and overlayfs.
const LOCAL_FILE_SYSTEMS: [u32; 7] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0xf2f5_2010, 0x0102_1994, 0x794c_7630];

pub(super) struct Vigil {
    /// Each with the events that matter there besides a new name.
    dirs: [(PathBuf, WatchFlags); 2],
    inotify: Option<OwnedFd>,
    /// Whether one of them has been found on storage that other machines may change.
    is_shared: bool,
    hang_up: PipeReader,
}

impl Vigil {
    /// Closing a file counts only in `snapshots`: asking for that in `log` would tax each commit.
    /// The vigil is over once the pipe is dropped.
    pub fn new(log: PathBuf, snapshots: PathBuf) -> io::Result<(Self, PipeWriter)> {
        let dirs = [(log, WatchFlags::empty()), (snapshots, WatchFlags::CLOSE_WRITE)];
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let (hang_up, kept) = io::pipe()?;
        Ok((Self { dirs, inotify, is_shared: false, hang_up }, kept))
    }

    /// Calls `look` now, whenever a file may have come, and by the time that it last returned.
    pub fn keep(mut self, mut look: impl FnMut() -> Option<Instant>) {
        loop {
            // The watches come first, so that nothing falls between a look and the sleep.
            let is_told = self.watch();
            let timer = look().into_iter().chain((!is_told).then(|| Instant::now() + POLL));
            if !self.sleep(timer.min()) {
                return;
            }
        }
    }

    /// Says whether every change will be told of. A directory may be made or replaced at any time.
    fn watch(&mut self) -> bool {
        let Some(inotify) = &self.inotify else { return false };
        let arrivals = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::MOVE_SELF;
        let is_local =
            |found: rustix::fs::StatFs| LOCAL_FILE_SYSTEMS.contains(&(found.f_type as u32));
        let mut is_watched = true;
        for (dir, more) in &self.dirs {
            let is_added = inotify::add_watch(inotify, dir, arrivals | *more).is_ok();
            is_watched &= is_added;
            if is_added && !self.is_shared {
                self.is_shared = !rustix::fs::statfs(dir).is_ok_and(is_local);
            }
        }
        is_watched && !self.is_shared
    }

    /// Says whether the vigil goes on.
    fn sleep(&self, until: Option<Instant>) -> bool {
        let left = until.map(|until| until.saturating_duration_since(Instant::now()));
        let sources =
            [self.hang_up.as_fd()].into_iter().chain(self.inotify.iter().map(AsFd::as_fd));
        let mut sources: Vec<_> =
            sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let _ = poll(&mut sources, left.and_then(|left| Timespec::try_from(left).ok()).as_ref());
        // The look finds out what happened. Any events that do not fit only bring on another.
        let _ = self.inotify.as_ref().map(|events| rustix::io::read(events, &mut [0; 4096]));
        sources[0].revents().is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_file_is_found_in_a_directory_that_was_made_late_and_then_replaced() {
        for has_inotify in [true, false] {
            let scratch = tempfile::tempdir().unwrap();
            let [log, snapshots, old] =
                ["log", "snapshots", "old"].map(|it| scratch.path().join(it));
            fs::create_dir(&log).unwrap();
            let (mut vigil, kept) = Vigil::new(log, snapshots.clone()).unwrap();
            vigil.inotify.take_if(|_| !has_inotify);
            let ((finds, found), letter) = (channel(), snapshots.join("letter"));
            let watched = letter.clone();
            let look = move || {
                let _ = fs::remove_file(&watched).map(|()| finds.send(()));
                None
            };
            let keeper = std::thread::spawn(|| vigil.keep(look));

            for _ in 0..2 {
                fs::create_dir(&snapshots).unwrap();
                for _ in 0..2 {
                    fs::write(&letter, "").unwrap();
                    found.recv_timeout(Duration::from_secs(30)).unwrap();
                }
                fs::rename(&snapshots, &old).unwrap();
            }
            drop(kept);
            keeper.join().unwrap();
        }
    }
}
