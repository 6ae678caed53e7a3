//! The `treering` command: a thin shell over the engine, with one module for each subcommand.

mod admin;
mod backup;
mod bench;
mod clock;
mod diff;
mod dump;
mod ensemble;
mod error;
mod export;
mod failover;
mod import;
mod input;
mod inspect;
mod launch;
mod lease;
mod logging;
mod manual;
mod merge;
mod output;
mod reconfig;
mod remote;
mod repair;
mod route;
mod serve;
mod shell;
mod site;
mod standby;
mod status;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use logging::Threshold;

/// glibc's heap keeps creeping up where nodes and large buffers come and go side by side.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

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
    #[command(flatten)]
    log: logging::Args,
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
    Bench(bench::Args),
    Dump(dump::Args),
    Inspect(inspect::Args),
    Diff(diff::Args),
    Verify(verify::Args),
    Repair(repair::Args),
    #[command(visible_alias = "restore")]
    Merge(merge::Args),
    Import(import::Args),
    Export(export::Args),
    Manual(manual::Manual),
    Completions(manual::Completions),
}

impl Command {
    /// Those that run until they are stopped say what they are doing.
    fn usual_threshold(&self) -> Threshold {
        match self {
            Self::Serve(_) | Self::Route(_) | Self::Failover(_) => Threshold::Info,
            Self::Backup(args) if args.follow => Threshold::Info,
            _ => Threshold::Warn,
        }
    }
}

fn main() -> ExitCode {
    let Cli { command, log } = Cli::parse();
    log.start(command.usual_threshold());
    let result = match command {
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
        Command::Bench(args) => bench::run(&args),
        Command::Dump(args) => dump::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Repair(args) => repair::run(&args),
        Command::Merge(args) => merge::run(&args),
        Command::Import(args) => import::run(&args),
        Command::Export(args) => export::run(&args),
        Command::Manual(args) => manual::write_pages(&args),
        Command::Completions(args) => manual::print_completions(&args),
    };
    output::progress::clear();
    match result {
        Err(error) if !error.is_closed_pipe() => {
            logging::say(tracing::Level::ERROR, &error.to_string());
            ExitCode::from(error.exit_status())
        }
        _ => ExitCode::SUCCESS,
    }
}
