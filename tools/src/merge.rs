//! `treering merge`

use std::io::{self, Write};
use std::path::PathBuf;

use treering_format::tree::CONTENTS;
use treering_log::Error as LogError;
use treering_store::tree::{Tree, with_zxids};
use treering_store::{Error as StoreError, Merged};

use crate::error::{Error, Result};
use crate::target::LogHome;

/// Fold a stopped server's log into a new snapshot, so that it starts faster
#[derive(clap::Args)]
pub struct Args {
    /// The data directory
    dir: PathBuf,
    #[command(flatten)]
    log_home: LogHome,
}

pub fn run(args: &Args) -> Result {
    crate::report_from(tracing::Level::WARN);
    let options = args.log_home.options();
    let Merged { rebuilt, snapshot } =
        treering_store::merge::<Tree>(&args.dir, &options).map_err(|error| match error {
            StoreError::Log(LogError::OtherContents { found, expected: CONTENTS, .. }) => {
                Error::NotATree(args.dir.clone(), found)
            }
            other => with_zxids(other, &options.dirs(&args.dir).log).into(),
        })?;
    let (tree, snapshot) = (&rebuilt.machine, snapshot.display());
    let (nodes, zxid) = (tree.node_count(), tree.zxid());
    match rebuilt.transactions {
        0 => writeln!(
            io::stdout(),
            "nothing to merge: {snapshot} has all {nodes} nodes, at zxid {zxid:#x}"
        ),
        count => writeln!(
            io::stdout(),
            "merged {count} transactions into {snapshot}: {nodes} nodes at zxid {zxid:#x}"
        ),
    }?;
    Ok(())
}
