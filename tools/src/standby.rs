//! `treering promote`, `demote` and `checkpoint`

use std::io::{self, Write};
use std::path::PathBuf;

use treering_service::{Checkpointed, Config, Place, Standby, Token};

use crate::error::{Error, Result};

const TOKEN_VARIABLE: &str = "TREERING_TOKEN";

/// What it takes to reach a source, besides its name.
#[derive(clap::Args)]
pub struct Access {
    /// For a URL: a copy of the active's admin-token [default: the token in $TREERING_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// For a directory: the active's dataLogDir, if it has one
    #[arg(long, value_name = "DIR")]
    source_log_dir: Option<PathBuf>,
}

impl Access {
    pub fn apply(self, standby: &mut Standby) -> Result {
        standby.log_home = self.source_log_dir.or(standby.log_home.take());
        let in_environment = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.is_empty());
        match (self.token_file, in_environment) {
            (Some(file), _) => standby.token = Some(Token::read(&file)?),
            (None, Some(token))
                if standby.token.is_none() && matches!(standby.of, Some(Place::Url { .. })) =>
            {
                let token =
                    token.parse().map_err(|why| Error::Usage(format!("{TOKEN_VARIABLE}: {why}")));
                standby.token = Some(token?);
            }
            _ => {}
        }
        Ok(())
    }

    /// The settings of a copy of `from` in `dir`.
    pub fn for_copy(self, from: &Place, dir: PathBuf) -> Result<Config> {
        let mut config = Config::default();
        (config.data_dir, config.standby.of) = (dir, Some(from.clone()));
        self.apply(&mut config.standby).map(|()| config)
    }
}

/// Make a running standby the active, and wait until it takes writes
#[derive(clap::Args)]
#[command(after_help = "\
It fences the old active and takes the rest of its log, so no acknowledged write is lost.
If that cannot be done, it says what --force would lose. Run it again to go on from where it failed.")]
pub struct Promote {
    /// The standby's own data directory
    dir: PathBuf,
    /// Go ahead even without the old active. That may lose writes, and ends every session
    #[arg(long)]
    force: bool,
}

/// Have a server that was started with --standby-of take no more writes
#[derive(clap::Args)]
pub struct Demote {
    /// Its data directory
    dir: PathBuf,
}

/// Make a running server's next snapshot for it, away from it
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  treering checkpoint --from https://oak:8080 --token-file oak-token --data-dir copy")]
pub struct Checkpoint {
    /// The server's admin port, or its data directory
    #[arg(long, value_name = "URL|DIR")]
    from: Place,
    #[command(flatten)]
    access: Access,
    /// Where to keep a copy, so that the next run fetches only what is new [default: a temporary directory]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// How often to try again after a failure, with a pause that doubles from half a second
    #[arg(long, value_name = "N", default_value = "4")]
    retries: u32,
}

pub fn promote(Promote { dir, force }: &Promote) -> Result {
    Ok(writeln!(io::stdout(), "{}: {}", dir.display(), treering_service::promote(dir, *force)?)?)
}

pub fn demote(Demote { dir }: &Demote) -> Result {
    Ok(writeln!(io::stdout(), "{}: {}", dir.display(), treering_service::demote(dir)?)?)
}

pub fn checkpoint(Checkpoint { from, access, data_dir, retries }: Checkpoint) -> Result {
    let mut scratch = None;
    let dir = match data_dir {
        Some(dir) => dir,
        None => {
            let made = tempfile::tempdir()
                .map_err(treering_log::Error::io("use", &std::env::temp_dir()))?;
            scratch.insert(made).path().into()
        }
    };
    let config = access.for_copy(&from, dir)?;
    let Checkpointed { zxid, nodes, is_adopted } =
        treering_service::checkpoint(&from, &config, retries)
            .map_err(|cause| Error::Checkpoint { from: from.to_string(), cause: cause.into() })?;
    let verb = if is_adopted { "has adopted" } else { "already had" };
    Ok(writeln!(io::stdout(), "{from} {verb} a checkpoint of {nodes} nodes at zxid {zxid:#x}")?)
}
