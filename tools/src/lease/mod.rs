//! `treering lease`

mod error;
mod guard;
mod holder;
mod requests;
mod run;

use std::time::Duration;

use treering_format::tree::{self, Lease, Selection};
use treering_format::wire::lease::Address;

use crate::error::Result;
use crate::output::Format;
use crate::output::lines::Lines;
use crate::output::lines::Value::{Number, Text};
use crate::output::tree::lease;
use crate::remote::{self, Remote};
pub use error::Error;
use holder::{Holder, Limits, Login};
use requests::{Held, Leases, Start};

/// Take, renew, release and list exclusive write leases on paths
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  treering lease run /jobs/backup -- ./backup.sh      Never two at once
  export TREERING_LEASE_HOLDER=ann TREERING_LEASE_SECRET=$(openssl rand -hex 16)
  treering lease acquire /app/a /app/b --soft 30s --hard 5m
  treering lease renew
  treering lease list /app
  treering lease release --prefix /app

Exit status: 0 success, 1 the server refused, 2 could not run.")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Acquire(Acquire),
    Renew(Renew),
    Release(Release),
    Reassign(Reassign),
    List(List),
    Run(run::Args),
    #[command(hide = true)]
    Guard,
}

/// Take the leases on all of these paths or none, and print their tokens
#[derive(clap::Args)]
struct Acquire {
    /// With none, this only makes the holder, so that leases can be reassigned to it
    #[arg(value_parser = leasable)]
    paths: Vec<String>,
    /// Keep trying for this long while another holder has one of them
    #[arg(long, value_name = "DURATION", value_parser = remote::duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    common: Common,
}

/// Renew all of a holder's leases
#[derive(clap::Args)]
struct Renew {
    /// Fail, and renew nothing, if it has lost the lease on one of these
    #[arg(value_parser = leasable)]
    paths: Vec<String>,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    common: Common,
}

/// Release leases by path, by prefix or by holder
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).args(["paths", "prefix", "all"]))]
struct Release {
    /// The leases on these paths, all or none
    #[arg(value_parser = leasable)]
    paths: Vec<String>,
    /// The leases on this path and on all below it
    #[arg(long, value_name = "PATH", value_parser = remote::path)]
    prefix: Option<String>,
    /// All of the holder's leases, and the holder with them
    #[arg(long, requires = "holder")]
    all: bool,
    /// Without the holder's secret, and without --holder whoever has them. It needs ADMIN on each
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    common: Common,
}

/// Give leases to another holder, and print their new tokens
#[derive(clap::Args)]
struct Reassign {
    /// The leases on these paths, all or none
    #[arg(required = true, value_parser = leasable)]
    paths: Vec<String>,
    /// The holder that gets them. It must exist
    #[arg(long, value_name = "NAME", value_parser = holder::name)]
    to: String,
    /// Without the holder's secret, and without --holder whoever has them. It needs ADMIN on each
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    common: Common,
}

/// Print the leases that you may see
#[derive(clap::Args)]
#[command(mut_arg("holder", |holder| holder.env(None).help("Only this holder's")))]
struct List {
    /// Only those on this path and below it
    #[arg(default_value = "/", value_parser = remote::path)]
    prefix: String,
    /// Print the holders and their limits instead
    #[arg(long, conflicts_with_all = ["prefix", "holder"])]
    holders: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    login: Login,
    /// How to print the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

pub fn run(args: &Args) -> Result {
    match &args.action {
        Action::Acquire(Acquire { paths, wait, limits, common }) => {
            let (holder, limits) = (common.login.required()?, limits.to_text()?);
            common.session(Some(&holder), async |leases| {
                common.print(
                    &leases.acquire(&holder.name, paths, &limits, Start::AsItIs, *wait).await?,
                )
            })
        }
        Action::Renew(Renew { paths, limits, common }) => {
            let (holder, limits) = (common.login.required()?, limits.to_text()?);
            let held: Vec<_> = paths.iter().map(|path| (&path[..], -1)).collect();
            common.session(Some(&holder), async |leases| {
                Ok(leases.renew(&holder.name, &held, &limits).await?)
            })
        }
        Action::Release(args) => release(args),
        Action::Reassign(args) => reassign(args),
        Action::List(args) => list(args),
        Action::Run(args) => run::run(args),
        Action::Guard => guard::stand_guard(),
    }
}

fn release(Release { paths, prefix, all, force, common }: &Release) -> Result {
    let (holder, name) = (common.login.unless(*force)?, common.login.name_or_any());
    common.session(holder.as_ref(), async |leases| {
        if !paths.is_empty() {
            let held = leases.look_up(name, paths).await?;
            return Ok(leases.dispose_of(&held, *force, None).await.map(drop)?);
        }
        let selection =
            Selection { holder: name, prefix: prefix.as_deref().unwrap_or("/").as_bytes() };
        let whole = if *all { Address::Holder(name) } else { Address::Prefix(selection) };
        match leases.delete(whole).await {
            // Only a super user is spared the check of each node's ACL.
            Err(Error::NotTheHolder(_)) if *force => {
                leases.list(selection, async |page| Ok(leases.break_each(page).await?)).await
            }
            outcome => Ok(outcome?),
        }
    })
}

fn reassign(Reassign { paths, to, force, common }: &Reassign) -> Result {
    let holder = common.login.unless(*force)?;
    common.session(holder.as_ref(), async |leases| {
        let held = leases.look_up(common.login.name_or_any(), paths).await?;
        let token = leases.dispose_of(&held, *force, Some(to)).await?;
        let moved = held.into_iter().map(|old| Held { holder: to.clone(), token, ..old });
        common.print(&moved.collect::<Vec<_>>())
    })
}

fn list(List { prefix, holders, common }: &List) -> Result {
    common.session(common.login.optional()?.as_ref(), async |leases| {
        leases.catch_up().await?;
        if !holders {
            let selection =
                Selection { holder: common.login.name_or_any(), prefix: prefix.as_bytes() };
            return leases.list(selection, async |page| common.print(page)).await;
        }
        leases.holders(|page| common.print_holders(page)).await
    })
}

fn leasable(text: &str) -> Result<String, String> {
    let path = remote::path(text)?;
    match Lease::is_allowed_on(path.as_bytes()) {
        true => Ok(path),
        false => Err("the root and all under /zookeeper cannot be leased".into()),
    }
}

impl Common {
    fn session(
        &self,
        holder: Option<&Holder>,
        work: impl AsyncFnOnce(&Leases) -> Result,
    ) -> Result {
        remote::block_on(async {
            let leases = Leases::connect(&self.remote, holder).await?;
            let result = work(&leases).await;
            leases.close().await;
            result
        })
    }

    fn print_holders(&self, holders: &[(String, tree::Limits)]) -> Result {
        let mut lines = Lines::new(self.format, &[]);
        for (name, limits) in holders {
            let line = lines.begin(&[], "holder").field("holder", Text(name.as_bytes()));
            line.field("softMs", Number(limits.soft_ms.into()));
            line.field("hardMs", Number(limits.hard_ms.into())).end()?;
        }
        Ok(lines.flush()?)
    }

    fn print(&self, held: &[Held]) -> Result {
        let mut lines = Lines::new(self.format, &[]);
        for held in held {
            let line = lines.begin(&[], "lease").field("path", Text(held.path.as_bytes()));
            line.fields(&lease(&held.lease())).end()?;
        }
        Ok(lines.flush()?)
    }
}
