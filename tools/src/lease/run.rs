//! `treering lease run`
//!
//! Nobody can take a path over within the soft limit from when its last acknowledged renewal was
//! *sent*. That time is the command's term, and the command is gone before a term ends.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};
use treering_format::wire::lease::Address;
use treering_log::Platform;

use super::Error;
use super::guard::Guard;
use super::holder::{Holder, Limits, Login, NAME_VARIABLE, SECRET_VARIABLE};
use super::requests::{Held, Leases, Start};
use crate::clock::uptime;
use crate::remote::{self, Remote};

const TOKEN_VARIABLE: &str = "TREERING_LEASE_TOKEN";
const RETRY: Duration = Duration::from_millis(50);
/// How long a release is waited for. The hard limit sees to it otherwise.
const RELEASE_PATIENCE: Duration = Duration::from_secs(5);

/// The shares of a term after which it is renewed, the command is asked to stop, and it is killed.
/// The rest allows for clocks that run at different rates.
const RENEW_AT: f64 = 0.2;
const TERMINATE_AT: f64 = 0.7;
const KILL_AT: f64 = 0.9;

/// Run a command while holding leases, and stop it before they can be lost
#[derive(clap::Args)]
#[command(
    mut_arg("holder", |holder| holder.env(None).help("The name of a new holder [default: a random one]")),
    after_help = "\
Examples:
  treering lease run /jobs/backup -- ./backup.sh
  treering lease run /jobs/index --wait 10m --soft 10s -- sh -c 'index --fence $TREERING_LEASE_TOKEN'

The command gets TREERING_LEASE_TOKEN, the fencing token, and TREERING_LEASE_HOLDER and
TREERING_LEASE_SECRET, with which it can write as the holder. If renewals fail, its process group gets
SIGTERM at 70% of the soft limit and SIGKILL at 90%. It cannot read from the terminal.

Exit status: the command's; 75 the leases were taken or were lost; 1 the server refused; 2 could not run."
)]
pub struct Args {
    /// The paths to hold, all or none
    #[arg(required = true, value_parser = super::leasable)]
    paths: Vec<String>,
    /// The command and its arguments. No shell reads them
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    /// Keep trying for this long while another holder has one of the paths
    #[arg(long, value_name = "DURATION", value_parser = remote::duration)]
    wait: Option<Duration>,
    /// After this long without a renewal, others may take the paths over
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = remote::duration)]
    soft: Duration,
    /// After this long, the leases are released [default: the soft limit]
    #[arg(long, value_name = "DURATION", value_parser = remote::duration)]
    hard: Option<Duration>,
    #[command(flatten)]
    login: Login,
    #[command(flatten)]
    remote: Remote,
}

pub fn run(args: &Args) -> crate::error::Result {
    let random = || Platform::default().random_u128();
    let holder = Holder {
        name: args.login.holder.clone().unwrap_or_else(|| format!("run-{:016x}", random() as u64)),
        secret: args.login.secret()?.unwrap_or_else(|| format!("{:032x}", random())),
    };
    let limits = Limits { soft: Some(args.soft), hard: args.hard.or(Some(args.soft)) }.to_text()?;
    Ok(remote::block_on(async {
        let leases = Leases::connect(&args.remote, Some(&holder)).await?;
        let held = match leases
            .acquire(&holder.name, &args.paths, &limits, Start::Afresh, args.wait)
            .await
        {
            Ok(held) => held,
            Err(error) => {
                leases.close().await;
                let is_busy = matches!(error, Error::Taken { .. } | Error::HolderExists(_));
                return Err(if is_busy { Error::NotRun(error.into()) } else { error });
            }
        };
        let mut tenure = Tenure { args, holder, held, leases };
        let outcome = tenure.run().await;
        tenure.end().await;
        let status = outcome?;
        match status.code().or(status.signal().map(|signal| 128 + signal)) {
            Some(0) => Ok(()),
            code => Err(Error::Exited(code.map_or(u8::MAX, |code| code as u8))),
        }
    })?)
}

struct Tenure<'a> {
    args: &'a Args,
    holder: Holder,
    held: Vec<Held>,
    leases: Leases,
}

impl Tenure<'_> {
    async fn run(&mut self) -> Result<ExitStatus, Error> {
        let mut guard = Guard::post().map_err(cannot("start the command's guard"))?;
        let [mut interrupt, mut terminate, mut hangup] = [
            signal(SignalKind::interrupt()).map_err(cannot("handle signals"))?,
            signal(SignalKind::terminate()).map_err(cannot("handle signals"))?,
            signal(SignalKind::hangup()).map_err(cannot("handle signals"))?,
        ];
        let mut term = self.renew(uptime()).await.map_err(|error| Error::NotRun(error.into()))?;
        let (mut child, group) = self.spawn()?;
        let send = |signal| _ = kill_process_group(group, signal);
        let forward = async {
            loop {
                send(tokio::select! {
                    _ = interrupt.recv() => Signal::INT,
                    _ = terminate.recv() => Signal::TERM,
                    _ = hangup.recv() => Signal::HUP,
                });
            }
        };
        let outcome = tokio::select! {
            status = child.wait() => status.map_err(cannot("wait for the command")),
            error = self.keep(&mut term, &mut guard, group) => Err(error),
            never = forward => never,
        };
        let time_left = (term + self.args.soft.mul_f64(KILL_AT)).saturating_sub(uptime());
        if let Err(Error::Silence) = outcome {
            send(Signal::TERM);
            let _ = timeout(time_left, child.wait()).await;
        }
        // What it has left running would have no lease.
        send(Signal::KILL);
        let _ = child.wait().await;
        match outcome {
            // That was the guard, while this process was held up.
            Ok(status) if status.signal() == Some(Signal::KILL.as_raw()) && time_left.is_zero() => {
                Err(Error::Lost(Error::Silence.into()))
            }
            outcome => outcome.map_err(|error| Error::Lost(error.into())),
        }
    }

    fn spawn(&self) -> Result<(Child, Pid), Error> {
        let (program, arguments) = self.args.command.split_first().expect("it is required");
        let mut command = Command::new(program);
        // The grants of one request have one token.
        command
            .args(arguments)
            .process_group(0)
            .env(TOKEN_VARIABLE, self.held[0].token.to_string());
        command.env(NAME_VARIABLE, &self.holder.name).env(SECRET_VARIABLE, &self.holder.secret);
        command.env("TREERING_SERVER", &self.args.remote.server);
        if io::stdin().is_terminal() {
            // Reading it from another process group would stop the command, with the lease held.
            command.stdin(Stdio::null());
        }
        let child = command.spawn().map_err(cannot(&format!("run {}", program.display())))?;
        let group = child.id().and_then(|id| Pid::from_raw(id as i32));
        Ok((child, group.expect("it has not been waited for")))
    }

    /// Renews for as long as that works, and keeps in `term` when the present one began.
    async fn keep(&mut self, term: &mut Duration, guard: &mut Guard, group: Pid) -> Error {
        loop {
            if let Err(cause) = guard.order(group, *term + self.args.soft.mul_f64(KILL_AT)) {
                return cannot("reach the command's guard")(cause);
            }
            sleep((*term + self.args.soft.mul_f64(RENEW_AT)).saturating_sub(uptime())).await;
            match self.renew(*term).await {
                Ok(next) => *term = next,
                Err(error) => return error,
            }
        }
    }

    /// Tries until it is time to stop a command whose term began at `term`. Returns the new term.
    async fn renew(&mut self, term: Duration) -> Result<Duration, Error> {
        let patience = (term + self.args.soft.mul_f64(TERMINATE_AT)).saturating_sub(uptime());
        let held: Vec<_> = self.held.iter().map(|held| (&held.path[..], held.version())).collect();
        let renewal = async {
            loop {
                if self.leases.has_ended()
                    && let Ok(leases) = Leases::connect(&self.args.remote, Some(&self.holder)).await
                {
                    self.leases = leases;
                }
                let sent = uptime();
                match self.leases.renew(&self.holder.name, &held, "").await {
                    Err(error) if !error.is_refusal() => sleep(RETRY).await,
                    outcome => return outcome.map(|()| sent),
                }
            }
        };
        timeout(patience, renewal).await.unwrap_or(Err(Error::Silence))
    }

    /// Ends the holder if it still has one of its grants. If not, the name may be another run's.
    async fn end(mut self) {
        let ending = async {
            for held in std::mem::take(&mut self.held) {
                self.held = vec![held];
                if self.renew(uptime()).await.is_ok() {
                    return self.leases.delete(Address::Holder(self.holder.name.as_bytes())).await;
                }
            }
            Ok(())
        };
        let _ = timeout(RELEASE_PATIENCE, ending).await;
        self.leases.close().await;
    }
}

fn cannot(doing: &str) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Process { doing: doing.into(), cause }
}
