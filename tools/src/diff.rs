//! `treering diff`

use std::io;
use std::path::{Path, PathBuf};

use treering_format::tree::Lease;
use treering_store::offline::{NodeView, Point, State};
use treering_store::tree::Difference;

use crate::error::{Error, Result};
use crate::input::{Common, Paths, Start, Until};
use crate::output::lines::Value::{Session, Text};
use crate::output::lines::{Field, Lines};
use crate::output::tree::{Secrets, lease};
use crate::output::{self, warn_about};

/// Print what changed between two snapshots, two directories or two points in a log
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  treering diff data --from-time '1 hour ago'                   What has changed since?
  treering diff data --from-zxid 0x20 --until-zxid 0x2a --path /config
  treering diff version-2/snapshot.11b version-2/snapshot.4ac
  treering diff /var/lib/zookeeper data                         Prints nothing after an import

Exit status: 0 whether or not anything changed, 1 the data is damaged, 2 could not run.")]
pub struct Args {
    /// A data directory or a snapshot, of treering or ZooKeeper. --from-* picks a point in it
    before: PathBuf,
    /// Another, in which --until-* picks a point [default: the same]
    after: Option<PathBuf>,
    #[command(flatten)]
    start: Start,
    #[command(flatten)]
    until: Until,
    /// Only this node and all below it; with a * at the end, all paths that start so
    #[arg(long, value_name = "NODE", value_parser = Paths::parse)]
    path: Option<Paths>,
    /// The dataLogDir of AFTER, if that is given and has one
    #[arg(long, value_name = "DIR", requires = "after")]
    after_data_log_dir: Option<PathBuf>,
    #[command(flatten)]
    secrets: Secrets,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: &Args) -> Result {
    let load = |common: &Common, path: &Path, point| -> Result<State> {
        Ok(common.open(path)?.state_at(point).inspect(warn_about)?)
    };
    let start =
        args.start.point().or(args.after.as_ref().map(|_| Point::End)).ok_or_else(|| {
            Error::Usage(
                "name a second directory or snapshot, or give --from-zxid or --from-time".into(),
            )
        })?;
    let before = load(&args.common, &args.before, start)?;
    let after = match &args.after {
        Some(after) => {
            let common = Common { data_log_dir: args.after_data_log_dir.clone(), ..args.common };
            load(&common, after, args.until.point())
        }
        None => load(&args.common, &args.before, args.until.point()),
    }?;

    output::progress::clear();
    let mut lines = Lines::new(args.common.format, &["changed".len()]);
    let is_wanted = |path: &[u8]| args.path.as_ref().is_none_or(|only| only.contain(path));
    before.tree.diff(&after.tree, |difference| match difference {
        Difference::Node { path, before, after } if is_wanted(path) => {
            let (mut old_acl, mut new_acl) = (Vec::new(), Vec::new());
            let before =
                before.map(|node| args.secrets.node(&NodeView::of(path, node), &mut old_acl));
            let after =
                after.map(|node| args.secrets.node(&NodeView::of(path, node), &mut new_acl));
            change(&mut lines, ("path", Text(path)), [before, after])
        }
        Difference::Holder { before, after } if args.path.is_none() => {
            let name = after.or(before).expect("one of the two has it").name;
            let sides = [before, after].map(|holder| Some(args.secrets.holder(&holder?)));
            change(&mut lines, ("holder", Text(name)), sides)
        }
        Difference::Lease { before, after } => match after.or(before) {
            Some(Lease { path, .. }) if is_wanted(path) => {
                let sides = [before, after].map(|side| side.as_ref().map(lease));
                change(&mut lines, ("lease", Text(path)), sides)
            }
            _ => Ok(()),
        },
        Difference::Session { before, after } if args.path.is_none() => {
            let session = after.or(before).expect("one of the two has it");
            let line = lines.begin(&[], verb(before, after)).field("session", Session(session.id));
            args.secrets.session(session, line).end()
        }
        _ => Ok(()),
    })?;
    output::abandon([before, after]);
    Ok(lines.flush()?)
}

fn verb<T>(before: Option<T>, after: Option<T>) -> &'static str {
    match (before, after) {
        (None, _) => "added",
        (_, None) => "removed",
        _ => "changed",
    }
}

/// Prints `subject`, and for each side the fields that the other side does not have.
fn change<const N: usize>(
    lines: &mut Lines,
    subject: Field<'_>,
    [before, after]: [Option<[Field<'_>; N]>; 2],
) -> io::Result<()> {
    let line = lines.begin(&[], verb(before, after)).fields(&[subject]);
    for (name, this, other) in [("before", &before, &after), ("after", &after, &before)] {
        let Some(this) = this else { continue };
        let differs = |field: &&Field<'_>| other.is_none_or(|other| !other.contains(field));
        let group = line.open(name, b"{}");
        this.iter()
            .filter(differs)
            .fold(group, |group, &(name, value)| group.field(name, value))
            .close();
    }
    line.end()
}
