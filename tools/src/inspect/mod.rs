//! `treering inspect`

mod subtrees;
mod tally;
mod timeline;

use std::cmp::Reverse;
use std::fmt::Write as _;
use std::path::PathBuf;

use indicatif::HumanBytes;
use serde_json::{Value, json};
use treering_format::tree::Selection;
use treering_store::offline::{Depth, Step};
use treering_store::tree::Tree;

use crate::error::{Error, Result};
use crate::input::Common;
use crate::output::{self, Rows, escape, file, findings};
use subtrees::largest_subtrees;
use tally::Tally;
use timeline::timeline;

/// Show a directory at a glance: its files, what can be restored, and what is large or busy
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  treering inspect data
  treering inspect /var/lib/zookeeper --top 20 --format json

Exit status: 0 success, 1 the data is damaged, 2 could not run.")]
pub struct Args {
    /// A directory, a log file or a snapshot of treering or ZooKeeper
    path: PathBuf,
    /// How long each ranking is
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    #[command(flatten)]
    common: Common,
}

/// The result in both of its forms.
struct Glance {
    text: String,
    json: Value,
}

pub fn run(args: &Args) -> Result {
    let source = args.common.open(&args.path)?;
    let (mut paths, mut sessions) = (Tally::default(), Tally::default());
    let report = source.examine_with(Depth::Recovery, |step| match step {
        Step::Transaction { txn, .. } => sessions.add(&txn.session.to_be_bytes()),
        Step::Change(change) => change.action.path().into_iter().for_each(|path| paths.add(path)),
        _ => {}
    })?;

    let mut rows = Rows::default();
    rows.add("path", format_args!("{}, {}", args.path.display(), source.describe()));
    findings::damage(&report, &mut rows);
    let range =
        report.restorable_from().zip(report.recovered.as_ref().map(|state| state.tree.zxid()));
    let range = range.filter(|_| !source.is_snapshot());
    if let Some((first, last)) = range {
        rows.add("restores", format_args!("any zxid from {first:#x} to {last:#x}"));
    }
    let range = range.map(|(first, last)| json!({"first": first, "last": last}));
    let json = json!({"path": file(&args.path), "kind": source.describe(), "restorable": range});
    let mut glance = Glance { text: rows.0, json: findings::json(&report, source.unit(), json) };

    glance.table("Timeline", timeline(&report, source.unit()));
    if let Some(state) = &report.recovered {
        for (title, key, measure) in [
            ("Subtrees with the most nodes", "largestByNodes", (|nodes, _| nodes) as fn(_, _) -> _),
            ("Subtrees with the most data", "largestByBytes", |_, bytes| bytes),
        ] {
            let ranked = largest_subtrees(&state.tree, args.top, measure).into_iter().map(|subtree| {
                let (nodes, bytes) = (subtree.nodes, subtree.bytes);
                let row = vec![nodes.to_string(), HumanBytes(bytes).to_string(), escape::to_word(&subtree.path)];
                (row, json!({"path": String::from_utf8_lossy(&subtree.path), "nodes": nodes, "bytes": bytes}))
            });
            glance.ranking(title, key, &["nodes", "data", "path"], ranked);
        }
        glance.holders(&state.tree, args.top);
    }
    glance.busiest(&paths, args.top, ["path", "changes", "busiestPaths"], |path| {
        String::from_utf8_lossy(path).into()
    });
    glance.busiest(&sessions, args.top, ["session", "transactions", "busiestSessions"], |id| {
        format!("{:#x}", id.first_chunk().map_or(0, |id| u64::from_be_bytes(*id)))
    });
    args.common.format.print(&glance.text, &glance.json)?;
    let is_sound = report.faults.is_empty();
    output::abandon(report);
    if is_sound { Ok(()) } else { Err(Error::Unsound(args.path.clone())) }
}

impl Glance {
    fn holders(&mut self, tree: &Tree, top: usize) {
        let count = |holder| tree.leases().select(Selection { holder, ..Selection::ALL }).count();
        let mut holders: Vec<_> = tree
            .leases()
            .holders()
            .map(|holder| (Reverse(count(holder.name)), holder.name))
            .collect();
        holders.sort_unstable();
        let ranked = holders.into_iter().take(top).map(|(Reverse(leases), name)| {
            let json = json!({"holder": String::from_utf8_lossy(name), "leases": leases});
            (vec![leases.to_string(), escape::to_word(name)], json)
        });
        self.ranking(
            "Holders with the most leases",
            "largestHolders",
            &["leases", "holder"],
            ranked,
        );
    }

    fn busiest(
        &mut self,
        tally: &Tally,
        top: usize,
        [what, unit, key]: [&str; 3],
        spell: fn(&[u8]) -> String,
    ) {
        let ranked = tally.top(top).into_iter().map(|(name, seen)| {
            let name = spell(name);
            (
                vec![seen.to_string(), escape::to_word(name.as_bytes())],
                json!({what: name, unit: seen}),
            )
        });
        let title = match tally.error() {
            0 => format!("Busiest {what}s"),
            error => {
                format!("Busiest {what}s (there are so many that counts may be {error} too low)")
            }
        };
        self.ranking(&title, key, &[unit, what], ranked);
    }

    fn ranking(
        &mut self,
        title: &str,
        key: &str,
        heads: &[&str],
        ranked: impl Iterator<Item = (Vec<String>, Value)>,
    ) {
        let (mut rows, objects): (Vec<_>, Vec<_>) = ranked.unzip();
        rows.insert(0, heads.iter().map(|&head| head.into()).collect());
        self.table(title, rows);
        self.json[key] = objects.into();
    }

    /// The first row is the heads. Every column but the last is aligned on the right.
    fn table(&mut self, title: &str, rows: Vec<Vec<String>>) {
        let [heads, _, ..] = &rows[..] else { return };
        let width =
            |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..heads.len() - 1).map(width).chain([0]).collect();
        self.text += &format!("\n{title}\n");
        for row in &rows {
            for (cell, width) in row.iter().zip(&widths) {
                write!(self.text, "  {cell:>width$}").expect("memory accepts every write");
            }
            self.text.push('\n');
        }
    }
}
