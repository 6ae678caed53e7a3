//! The log's files and the snapshots, in the order of history.

use std::collections::HashSet;
use std::path::Path;

use indicatif::HumanBytes;
use treering_store::offline::{Report, Stamp, Unit};

use crate::output;

const BAR_WIDTH: usize = 24;

/// A row for each file, with a bar that shows its share of all the transactions.
pub fn timeline(report: &Report, unit: Unit) -> Vec<Vec<String>> {
    let logs = &report.log.files;
    // Zxids leap, so a place on the bar goes by how many transactions come before it.
    let (mut starts, mut total) = (Vec::new(), 0);
    for log in logs {
        starts.extend(log.span.map(|(first, _)| (first.number, total, log.count)));
        total += log.count;
    }
    let cell = |number: u64| {
        let begun = &starts[..starts.partition_point(|&(first, ..)| first <= number)];
        let before = begun
            .last()
            .map_or(0, |&(first, earlier, own)| earlier + own.min(number.saturating_sub(first)));
        ((before * BAR_WIDTH as u64 / total.max(1)) as usize).min(BAR_WIDTH - 1)
    };
    let bar = |first, last, mark| {
        let marked = cell(first)..=cell(last);
        (0..BAR_WIDTH).map(|at| if marked.contains(&at) { mark } else { '.' }).collect::<String>()
    };
    let damaged: HashSet<&Path> = report.faults.iter().map(|fault| &*fault.file).collect();
    let name = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        format!("{name}{}", if damaged.contains(path) { " (damaged)" } else { "" })
    };
    let time = |stamp: Stamp| stamp.time.map_or(String::new(), output::time);

    let mut rows: Vec<(u64, Vec<String>)> = Vec::new();
    for log in logs {
        let (place, cells) = match log.span {
            Some((first, last)) => {
                let [from, to] = [first.number, last.number];
                (
                    from,
                    [bar(from, to, '='), unit.spell(from), unit.spell(to), time(first), time(last)],
                )
            }
            None => (rows.last().map_or(0, |&(place, _)| place), Default::default()),
        };
        rows.push((
            place,
            [&cells[..], &[HumanBytes(log.bytes).to_string(), name(&log.path)]].concat(),
        ));
    }
    for snapshot in &report.snapshots {
        let [mark, zxid] =
            snapshot.zxid.map_or_else(Default::default, |at| [bar(at, at, '*'), unit.spell(at)]);
        let (blank, size) = (String::new, HumanBytes(snapshot.bytes).to_string());
        let cells = vec![mark, blank(), zxid, blank(), blank(), size, name(&snapshot.path)];
        rows.push((snapshot.zxid.unwrap_or(u64::MAX), cells));
    }
    rows.sort_by_key(|&(place, _)| place);
    let heads = ["", "first", "last", "from", "until", "size", "file"].map(String::from).into();
    [heads].into_iter().chain(rows.into_iter().map(|(_, cells)| cells)).collect()
}
