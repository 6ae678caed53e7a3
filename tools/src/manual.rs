//! `treering manual` and `treering completions`, which are made from the command line's definition.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::CommandFactory;
use treering_log::Error as LogError;

use crate::Cli;
use crate::error::Result;

/// Write a man page for each command
#[derive(clap::Args)]
pub struct Manual {
    /// Where to, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

/// Print the script that completes these commands in a shell
#[derive(clap::Args)]
pub struct Completions {
    /// Which shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn write_pages(Manual { out }: &Manual) -> Result {
    std::fs::create_dir_all(out).map_err(LogError::io("create", out))?;
    Ok(clap_mangen::generate_to(Cli::command(), out).map_err(LogError::io("write to", out))?)
}

pub fn print_completions(&Completions { shell }: &Completions) -> Result {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "treering", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
