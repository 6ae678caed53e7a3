//! Which lines a dump prints.

use std::ops::RangeInclusive;

use treering_format::tree::path;

use crate::error::{Error, Result};
use crate::input::{self, Paths, Start, Until};

#[derive(clap::Args)]
pub struct FilterArgs {
    /// Only this zxid
    #[arg(long, value_name = "N", value_parser = input::number, alias = "txid")]
    #[arg(conflicts_with_all = ["from_zxid", "until_zxid"])]
    zxid: Option<u64>,
    #[command(flatten)]
    start: Start,
    #[command(flatten)]
    pub until: Until,
    /// Only this node and all below it; with a * at the end, all paths that start so
    #[arg(long = "path", value_name = "NODE", value_parser = Paths::parse, aliases = ["prefix", "path-prefix"])]
    paths: Vec<Paths>,
    /// Only these sessions, in hex (0x2a) or decimal
    #[arg(long, value_name = "ID", value_parser = input::number, value_delimiter = ',')]
    #[arg(allow_negative_numbers = true)]
    session: Vec<u64>,
    /// Only these operations, such as create,delete
    #[arg(long, value_name = "NAME", value_delimiter = ',', alias = "operation")]
    op: Vec<String>,
}

impl FilterArgs {
    pub fn has_session(&self) -> bool {
        !self.session.is_empty()
    }
}

/// A line must pass every test that is set, and fails one that it has no value for.
pub struct Filter {
    pub numbers: RangeInclusive<u64>,
    times: RangeInclusive<u64>,
    paths: Vec<Paths>,
    sessions: Vec<u64>,
    ops: Vec<&'static str>,
}

impl Filter {
    /// `known` is the operations that the source can have.
    pub fn new(args: &FilterArgs, known: Vec<&'static str>) -> Result<Self> {
        let FilterArgs { zxid, start, until, .. } = args;
        let range = |first: Option<u64>, last: Option<u64>| {
            let range = first.unwrap_or(0)..=last.unwrap_or(u64::MAX);
            let backwards = || Error::Usage("the range ends before it begins".into());
            (!range.is_empty()).then_some(range).ok_or_else(backwards)
        };
        let op = |typed: &String| {
            known.iter().copied().find(|name| bare(name) == bare(typed)).ok_or_else(|| {
                Error::Usage(format!("{typed:?} is none of these operations: {}", known.join(", ")))
            })
        };
        Ok(Self {
            numbers: range(zxid.or(start.from_zxid), zxid.or(until.until_zxid))?,
            times: range(start.from_time, until.until_time)?,
            paths: args.paths.clone(),
            sessions: args.session.clone(),
            ops: args.op.iter().map(op).collect::<Result<_>>()?,
        })
    }

    /// All the tests but that of the path.
    #[inline]
    pub fn passes(
        &self,
        op: &[&str],
        number: Option<u64>,
        time: Option<u64>,
        session: Option<u64>,
    ) -> bool {
        let is_within = |range: &RangeInclusive<u64>, value: Option<u64>| {
            value.map_or(*range == (0..=u64::MAX), |value| range.contains(&value))
        };
        is_within(&self.numbers, number)
            && is_within(&self.times, time)
            && (self.sessions.is_empty() || session.is_some_and(|id| self.sessions.contains(&id)))
            && (self.ops.is_empty() || op.iter().any(|name| self.ops.contains(name)))
    }

    #[inline]
    pub fn passes_path(&self, path: Option<&[u8]>) -> bool {
        self.paths.is_empty()
            || path.is_some_and(|path| self.paths.iter().any(|paths| paths.contain(path)))
    }

    /// All the tests, for a line that has no number, time or path.
    pub fn passes_bare(&self, op: &str, session: Option<u64>) -> bool {
        self.passes(&[op], None, None, session) && self.passes_path(None)
    }

    /// The lowest node whose subtree has every path that passes.
    pub fn top(&self) -> Vec<u8> {
        let mut tops = self.paths.iter().map(Paths::top);
        let mut lineage: Vec<_> = path::lineage(tops.next().unwrap_or(b"/")).collect();
        for top in tops {
            lineage.retain(|&above| path::lineage(top).any(|path| path == above));
        }
        lineage[0].into()
    }
}

/// What `setData`, `set-data` and `OP_SET_DATA` have in common.
fn bare(name: &str) -> String {
    let name = name.trim().to_ascii_lowercase();
    name.strip_prefix("op_").unwrap_or(&name).replace(['_', '-', ' '], "")
}
