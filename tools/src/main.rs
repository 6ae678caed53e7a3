//! The `treering` command: a thin shell over the engine, with one module for each subcommand.

mod admin;
mod backup;
mod diff;
mod dump;
mod ensemble;
mod error;
mod export;
mod failover;
mod import;
mod input;
mod inspect;
mod lease;
mod merge;
mod output;
mod reconfig;
mod remote;
mod repair;
mod route;
mod serve;
mod shell;
mod standby;
mod status;
mod verify;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// A durable log and snapshot service that ZooKeeper's clients use unchanged.
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  treering serve --config zoo.cfg
  treering dump data --op delete --path /locks    Who deleted this, and when?
  treering verify data                            Is it sound, and if not, what next?
  treering import /var/lib/zookeeper --out data

Exit status: 0 success, 1 the data is damaged, 2 could not run."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Route(route::Args),
    Admin(admin::Args),
    Ensemble(ensemble::Args),
    Status(status::Args),
    Reconfig(reconfig::Args),
    Lease(lease::Args),
    Promote(standby::Promote),
    Demote(standby::Demote),
    Checkpoint(standby::Checkpoint),
    Backup(backup::Args),
    Failover(failover::Args),
    #[command(flatten)]
    Shell(shell::Command),
    Dump(dump::Args),
    Inspect(inspect::Args),
    Diff(diff::Args),
    Verify(verify::Args),
    Repair(repair::Args),
    #[command(alias = "restore")]
    Merge(merge::Args),
    Import(import::Args),
    Export(export::Args),
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(args) => serve::run(args),
        Command::Route(args) => route::run(args),
        Command::Admin(args) => admin::run(args),
        Command::Ensemble(args) => ensemble::run(&args),
        Command::Status(args) => status::run(&args),
        Command::Reconfig(args) => reconfig::run(&args),
        Command::Lease(args) => lease::run(&args),
        Command::Promote(args) => standby::promote(&args),
        Command::Demote(args) => standby::demote(&args),
        Command::Checkpoint(args) => standby::checkpoint(args),
        Command::Backup(args) => backup::run(args),
        Command::Failover(args) => failover::run(&args),
        Command::Shell(command) => shell::run(&command),
        Command::Dump(args) => dump::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Repair(args) => repair::run(&args),
        Command::Merge(args) => merge::run(&args),
        Command::Import(args) => import::run(&args),
        Command::Export(args) => export::run(&args),
    };
    output::progress::clear();
    match result {
        Err(error) if !error.is_closed_pipe() => {
            output::tell(&error);
            ExitCode::from(error.exit_status())
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Sends the engine's messages from `level` up to standard error.
fn report_from(level: tracing::Level) {
    // The libraries' own are for their developers, and what matters of them is said by the engine.
    let ours = Targets::new().with_target("treering", level);
    let messages = tracing_subscriber::fmt().with_max_level(level).with_target(false);
    messages.with_writer(io::stderr).log_internal_errors(false).finish().with(ours).init();
}
