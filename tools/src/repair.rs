//! `treering repair`

use std::path::PathBuf;

use serde_json::{Value, json};
use treering_store::offline::{Kind, Plan, Remedy, Source, Unit};

use crate::error::{Error, Result};
use crate::input::{Common, quote};
use crate::output::{Format, Rows, count, file, findings};

/// Make a damaged data directory serve again. Without --apply it only shows its plan
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  treering repair data                      What would be done, and which zxids would be lost?
  treering repair data --apply              Do it; the originals go to data/before-repair-*
  treering repair /var/lib/zookeeper --out data --apply

Exit status: 0 sound or repaired, 1 damaged and not repaired, 2 could not run.")]
pub struct Args {
    /// A data directory of treering or ZooKeeper
    dir: PathBuf,
    /// Carry the plan out
    #[arg(long, visible_alias = "yes")]
    apply: bool,
    /// Write the result to a new directory, and leave the damaged one as it is
    #[arg(long, value_name = "NEW_DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: &Args) -> Result {
    let (source, format) = (args.common.open(&args.dir)?, args.common.format);
    if !args.apply {
        let plan = source.plan_repair()?;
        let (mut rows, mut json) = show(&plan, args);
        if !matches!(plan.remedy, Remedy::Nothing | Remedy::Hopeless) {
            let next = command_to_apply(args, &source);
            rows.add("next", format_args!("{next}    # nothing has been changed yet"));
            json["next"] = next.into();
        }
        format.print(&rows.0, &json)?;
        return if plan.remedy == Remedy::Nothing {
            Ok(())
        } else {
            Err(Error::Unsound(args.dir.clone()))
        };
    }

    let (mut json, mut acts) = (Value::Null, false);
    let repaired = source.repair(args.out.as_deref(), |plan| -> Result {
        let rows;
        (rows, json) = show(plan, args);
        acts = plan.remedy != Remedy::Nothing || args.out.is_some();
        if format == Format::Text || plan.remedy == Remedy::Hopeless {
            format.print(&rows.0, &json)?;
        }
        Ok(())
    })?;
    let (mut rows, dir) = (Rows::default(), args.out.as_ref().unwrap_or(&args.dir));
    if acts {
        let (nodes, zxid) = (count(repaired.nodes, "node"), repaired.zxid);
        rows.add("repaired", format_args!("{} has {nodes} at zxid {zxid:#x}", dir.display()));
    }
    repaired.originals.iter().for_each(|attic| rows.add("originals", attic.display()));
    json["applied"] = acts.into();
    json["zxid"] = repaired.zxid.into();
    json["originals"] = repaired.originals.iter().map(|attic| file(attic)).collect();
    Ok(format.print(&rows.0, &json)?)
}

fn show(plan: &Plan, args: &Args) -> (Rows, Value) {
    let (name, steps) = match plan.remedy {
        Remedy::Nothing => ("nothing", "nothing to repair"),
        Remedy::SetSnapshotsAside => ("setSnapshotsAside", "do without the damaged snapshots"),
        Remedy::StartNewLog => {
            ("startNewLog", "start a new log from that tree; sessions and zxids carry on")
        }
        Remedy::CutHistory => (
            "cutHistory",
            "start a new history from that tree; every session ends with its ephemeral nodes, and the zxid leaps",
        ),
        Remedy::Hopeless => {
            ("hopeless", "nothing can be recovered; restore the directory from a backup")
        }
    };
    let mut rows = Rows::default();
    findings::damage(&plan.report, &mut rows);
    rows.add("plan", steps);
    let json = json!({"path": file(&args.dir), "plan": name, "applied": false});
    (rows, findings::json(&plan.report, Unit::Zxid, json))
}

fn command_to_apply(args: &Args, source: &Source) -> String {
    let out = match (&args.out, &source.kind) {
        (Some(out), _) => format!(" --out {}", quote(out)),
        (None, Kind::ZooKeeper(_)) => " --out NEW_DIR".into(),
        (None, _) if source.is_backup().unwrap_or(false) => " --out NEW_DIR".into(),
        (None, _) => String::new(),
    };
    format!("{}{out} --apply", args.common.command_line("repair", &args.dir))
}
