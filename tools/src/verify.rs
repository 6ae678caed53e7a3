//! `treering verify`

use std::fmt;
use std::io::{self, Write};

use treering_format::names::FileName;
use treering_format::tree::CONTENTS;
use treering_log::{Error as LogError, Identity, LogState, Record, Scanner};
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
        Target::Dirs(dirs) => report.check_store(&dirs)?,
        Target::Segment(file) => {
            let scanned =
                Scanner::open_file(file).and_then(|mut scanner| report.scan(&mut scanner));
            report.judge(scanned.map_err(Into::into))?;
        }
        Target::Snapshot(file) => report.check_snapshot(Snapshot::open_file(file), None)?,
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
        let log = self.check_log(dirs)?;
        for &index in &snapshots {
            match Snapshot::open(&dirs.snapshots, index) {
                Err(error) if error.io_kind() == Some(io::ErrorKind::NotFound) => {}
                opened => self.check_snapshot(opened, log.map(|(identity, _)| identity))?,
            }
        }
        match (log, snapshots.last()) {
            (Some((identity, _)), _) if identity.contents == CONTENTS => {
                self.check_recovery(dirs, identity)?
            }
            (Some((_, state)), Some(&index)) if index > state.last.index => {
                self.log_behind(dirs, index, Some(state.last.index))?
            }
            (None, Some(&index)) if self.damage.is_empty() => self.log_behind(dirs, index, None)?,
            _ => {}
        }
        Ok(())
    }

    fn log_behind(&mut self, dirs: &Dirs, index: u64, last: Option<u64>) -> Result {
        self.judge::<()>(Err(dirs.log_behind(index, last))).map(drop)
    }

    /// Reads every segment, going on after damage with the next. Returns the log's end if it got there.
    fn check_log(&mut self, dirs: &Dirs) -> Result<Option<(Identity, LogState)>> {
        let (mut reached, mut first_index, mut identity) = (0, None, None);
        while let Some(sequence) =
            Scanner::segments(&dirs.log)?.into_iter().find(|&sequence| sequence > reached)
        {
            reached = sequence;
            let scanned = Scanner::open_at(&dirs.log, sequence).and_then(|mut scanner| {
                first_index.get_or_insert((sequence, scanner.header().first_index));
                identity = Some(scanner.identity());
                let scanned = self.scan(&mut scanner);
                reached = scanner.header().sequence;
                scanned.map(|()| *scanner.state())
            });
            let is_gone =
                Scanner::segments(&dirs.log)?.first().is_some_and(|&oldest| oldest > reached);
            match scanned {
                // A running server has purged what we were reading.
                Err(_) if is_gone => first_index = None,
                Ok(state) => {
                    self.check_start(dirs, first_index, &state)?;
                    return Ok(identity.map(|identity| (identity, state)));
                }
                Err(error) if identity.is_some_and(|identity| identity.contents == CONTENTS) => {
                    self.judge::<()>(Err(with_zxids(error.into(), &dirs.log)))?;
                }
                Err(error) => _ = self.judge::<()>(Err(error.into()))?,
            }
        }
        Ok(None)
    }

    /// Checks that the log reaches back as far as it has not been purged.
    fn check_start(&mut self, dirs: &Dirs, start: Option<(u64, u64)>, state: &LogState) -> Result {
        match start {
            Some((sequence, first)) if first > state.purged.index + 1 && self.damage.is_empty() => {
                let file = dirs.log.path_of(FileName::Segment(sequence - 1));
                let (first, last) = (Some(state.purged.index + 1), Some(first - 1));
                let missing =
                    LogError::from(treering_log::Damage { file, fault: None, first, last });
                self.judge::<()>(Err(missing.into())).map(drop)
            }
            _ => Ok(()),
        }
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
            let file = scanner.place().0.display();
            say(
                "tail",
                format_args!(
                    "{file}, byte {offset}: a write that never finished, and was not acknowledged"
                ),
            );
        }
        Ok(())
    }

    fn check_snapshot(
        &mut self,
        opened: treering_log::Result<Snapshot>,
        log: Option<Identity>,
    ) -> Result {
        let checked = opened.map_err(StoreError::from).and_then(|snapshot| {
            match snapshot.identity() {
                identity if log.is_some_and(|log| log != identity) => {
                    return Err(StoreError::OtherStore(snapshot.path().into()));
                }
                identity if identity.contents == CONTENTS => drop(snapshot.load::<Tree>()?),
                _ => snapshot.verify()?,
            }
            Ok(snapshot)
        });
        if let Some(snapshot) = self.judge(checked)? {
            say(
                "snapshot",
                format_args!(
                    "{}: through entry {}",
                    snapshot.path().display(),
                    snapshot.manifest().last.index
                ),
            );
        }
        Ok(())
    }

    /// Does what a server would at its start.
    fn check_recovery(&mut self, dirs: &Dirs, identity: Identity) -> Result {
        let rebuilt = treering_store::rebuild::<Tree>(dirs, identity, None)
            .map_err(|error| with_zxids(error, &dirs.log));
        if let Some(rebuilt) = self.judge(rebuilt)? {
            let tree = rebuilt.machine;
            say(
                "tree",
                format_args!(
                    "a server would start with {} nodes, at zxid {:#x}",
                    tree.node_count(),
                    tree.zxid()
                ),
            );
        }
        Ok(())
    }
}
