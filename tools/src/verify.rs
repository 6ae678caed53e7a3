//! `treering verify`

use std::fmt;
use std::io::{self, Write};

use treering_format::tree::CONTENTS;
use treering_log::disk::Directory;
use treering_log::{Identity, LogState, Record, Scanner};
use treering_store::snapshot::{self, Snapshot};
use treering_store::tree::{Tree, with_zxids};
use treering_store::{Dirs, Error as StoreError};

use crate::error::{Error, Result};
use crate::target::{Target, TargetArgs};

/// Check a log and its snapshots, changing nothing. It is safe beside a running server
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 sound (a torn tail is sound), 1 damaged, 2 could not run.")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> Result {
    let mut report = Report::default();
    match args.target.recognise()? {
        Target::Store(dirs) => report.check_store(&dirs)?,
        Target::Log(dir) => _ = report.check_log(&dir)?,
        Target::Segment(file) => {
            let scanned =
                Scanner::open_file(file).and_then(|mut scanner| report.scan(&mut scanner));
            report.judge(scanned.map_err(Into::into))?;
        }
        Target::Snapshot(file) => _ = report.check_snapshot(&Snapshot::open_file(file), None)?,
    }
    if !report.damage.is_empty() {
        return Err(Error::Unsound(args.target.path.clone()));
    }
    say("sound", format_args!("{}", args.target.path.display()));
    Ok(())
}

/// The exit status is the verdict, so the check goes on even if nobody reads this.
fn say(label: &str, line: fmt::Arguments<'_>) {
    let _ = writeln!(io::stdout(), "{label:9}{line}");
}

#[derive(Default)]
struct Report {
    damage: Vec<String>,
}

impl Report {
    /// Reports damage, once, and goes on. Any other error means that the check cannot be made.
    fn judge<T>(&mut self, result: Result<T, StoreError>) -> Result<Option<T>> {
        match result {
            Err(error) if error.is_damage() => {
                let found = error.brief();
                if !self.damage.contains(&found) {
                    say("DAMAGED", format_args!("{found}"));
                    self.damage.push(found);
                }
                Ok(None)
            }
            other => Ok(Some(other?)),
        }
    }

    fn check_store(&mut self, dirs: &Dirs) -> Result {
        // Listed first, so that a running server's log reaches at least as far as all of them.
        let snapshots = snapshot::list(&dirs.snapshots)?;
        let log = self.check_log(&dirs.log)?;
        let mut covered = 0;
        for &index in &snapshots {
            match Snapshot::open(&dirs.snapshots, index) {
                Err(error) if error.io_kind() == Some(io::ErrorKind::NotFound) => {}
                opened if self.check_snapshot(&opened, log.map(|(identity, _)| identity))? => {
                    covered = index
                }
                _ => {}
            }
        }
        let meeting = match (log, snapshots.last()) {
            (Some((identity, _)), _) if identity.contents == CONTENTS => {
                return self.check_recovery(dirs, identity);
            }
            (Some((_, state)), Some(&newest)) if newest > state.last.index => {
                Err(dirs.log_behind(newest, Some(state.last.index)))
            }
            (Some(_), _) if dirs.snapshots.exists()? => {
                // A running store may have purged behind snapshots that are newer than our list.
                let is_current =
                    || snapshot::list(&dirs.snapshots).is_ok_and(|now| now == snapshots);
                dirs.read_after(covered, &[])
                    .map(drop)
                    .or_else(|gap| if is_current() { Err(gap) } else { Ok(()) })
            }
            (None, Some(&newest)) if self.damage.is_empty() => Err(dirs.log_behind(newest, None)),
            _ => Ok(()),
        };
        self.judge(meeting).map(drop)
    }

    /// Reads every segment, going on after damage with the next. Returns the log's end if it got there.
    fn check_log(&mut self, dir: &Directory) -> Result<Option<(Identity, LogState)>> {
        let mut reached = 0;
        while let Some(sequence) =
            Scanner::segments(dir)?.into_iter().find(|&sequence| sequence > reached)
        {
            reached = sequence;
            let scanned = Scanner::open_at(dir, sequence).and_then(|mut scanner| {
                let scanned = self.scan(&mut scanner);
                reached = scanner.header().sequence;
                scanned.map(|()| scanner)
            });
            let in_zxids = |error: treering_log::Error| with_zxids(error.into(), dir);
            match scanned {
                Ok(scanner) => {
                    if self.damage.is_empty() {
                        self.judge(scanner.check_reaches_back().map_err(in_zxids))?;
                    }
                    return Ok(Some((scanner.identity(), *scanner.state())));
                }
                // A running server has purged what we were reading.
                Err(_)
                    if Scanner::segments(dir)?.first().is_some_and(|&oldest| oldest > reached) => {}
                Err(error) => _ = self.judge::<()>(Err(in_zxids(error)))?,
            }
        }
        Ok(None)
    }

    fn scan(&mut self, scanner: &mut Scanner) -> treering_log::Result<()> {
        let (first, first_segment) = (scanner.header().first_index, scanner.header().sequence);
        let mut bytes = 0;
        while let Some(scanned) = scanner.next_record()? {
            if let Record::Entry { data, .. } = scanned.record {
                bytes += data.len();
            }
        }
        let (last, contents) = (scanner.state().last.index, scanner.identity().contents);
        let entries =
            if last < first { "no entries".into() } else { format!("entries {first} to {last}") };
        let segments = format_args!("segments {first_segment} to {}", scanner.header().sequence);
        say("log", format_args!("{entries} in {segments}: {bytes} bytes of {contents}"));
        if let Some(offset) = scanner.torn_tail() {
            let place = format!("{}, byte {offset}", scanner.place().0.display());
            say("tail", format_args!("{place}: a write that never finished, which is no loss"));
        }
        Ok(())
    }

    /// Says whether the snapshot is sound.
    fn check_snapshot(
        &mut self,
        opened: &treering_log::Result<Snapshot>,
        log: Option<Identity>,
    ) -> Result<bool> {
        let checked = opened.as_ref().map_err(|error| error.clone().into()).and_then(|snapshot| {
            match snapshot.identity() {
                identity if log.is_some_and(|log| log != identity) => {
                    return Err(StoreError::OtherStore(snapshot.path().into()));
                }
                identity if identity.contents == CONTENTS => drop(snapshot.load::<Tree>()?),
                _ => snapshot.verify()?,
            }
            let (path, last) = (snapshot.path().display(), snapshot.manifest().last.index);
            say("snapshot", format_args!("{path}: through entry {last}"));
            Ok(())
        });
        Ok(self.judge(checked)?.is_some())
    }

    /// Does what a server would at its start.
    fn check_recovery(&mut self, dirs: &Dirs, identity: Identity) -> Result {
        let oldest_files = || -> Result<_> {
            Ok((Scanner::segments(&dirs.log)?.first().copied(), snapshot::list(&dirs.snapshots)?))
        };
        let rebuilt = loop {
            let before = oldest_files()?;
            let rebuilt = treering_store::rebuild::<Tree>(dirs, identity, None);
            // A failure may be due to a running server's purging.
            if rebuilt.is_ok() || oldest_files()? == before {
                break rebuilt.map_err(|error| with_zxids(error, &dirs.log));
            }
        };
        if let Some(rebuilt) = self.judge(rebuilt)? {
            let (nodes, zxid) = (rebuilt.machine.node_count(), rebuilt.machine.zxid());
            say("tree", format_args!("a server would start with {nodes} nodes, at zxid {zxid:#x}"));
        }
        Ok(())
    }
}
