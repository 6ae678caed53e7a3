//! The `treering` command: a thin shell over the engine, with one module for each subcommand.

mod dump;
mod error;
mod merge;
mod serve;
mod target;
mod verify;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A durable log and snapshot service that ZooKeeper's clients use unchanged.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 success, 1 the data is damaged, 2 could not run.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Dump(dump::Args),
    Verify(verify::Args),
    Merge(merge::Args),
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(args) => serve::run(args),
        Command::Dump(args) => dump::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Merge(args) => merge::run(&args),
    };
    match result {
        Err(error) if !error.is_closed_pipe() => {
            let _ = writeln!(io::stderr(), "treering: {error}");
            ExitCode::from(if error.is_damage() { 1 } else { 2 })
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Sends the engine's messages from `level` up to standard error.
fn report_from(level: tracing::Level) {
    let messages = tracing_subscriber::fmt().with_max_level(level).with_target(false);
    messages.with_writer(io::stderr).log_internal_errors(false).init();
}
