//! `cargo bench --bench zookeeper [-- SUITE...]`: the same loads on ZooKeeper and on treering, as a
//! table and a chart.
//!
//! It needs Java, and ZooKeeper in `ZOOKEEPER_CLASSPATH` or from Debian's package. ZooKeeper runs
//! stock and tuned, and its better figure counts. The suite `huge` runs only if it is named, and needs 16 GB
//! of memory and 50 GB of disk.

mod chart;
#[allow(dead_code)]
#[path = "../../tests/program/client.rs"]
mod client;
mod contender;
#[allow(dead_code)]
#[path = "../../tests/program/harness.rs"]
mod harness;
mod suites;

use std::path::Path;

use contender::Kind;
use suites::{Figure, SUITES};

fn main() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();

    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = SUITES.map(|(name, _)| name);
    assert!(named.iter().all(|name| names.contains(&&**name)), "the suites are {names:?}");
    let mut ratios = Vec::new();
    for (name, suite) in SUITES {
        if !named.iter().any(|other| other == name) && (name == "huge" || !named.is_empty()) {
            continue;
        }
        // The stock heap is too small for these.
        let rivals = if matches!(name, "values" | "huge") {
            &[Kind::Tuned][..]
        } else {
            &[Kind::Stock, Kind::Tuned]
        };
        let rivals: Vec<_> = rivals.iter().map(|&kind| suite(kind)).collect();
        println!("\n| {name} | ZooKeeper | treering | better by |\n|---|--:|--:|--:|");
        for (row, ours) in suite(Kind::Treering).into_iter().enumerate() {
            let theirs = rivals.iter().map(|figures| &figures[row]);
            let best =
                theirs.min_by(|a, b| ours.lead_over(a).total_cmp(&ours.lead_over(b))).unwrap();
            let ratio = Some(ours.lead_over(best)).filter(|ratio| ratio.is_normal());
            let shown = ratio.map_or(String::new(), |ratio| format!("{ratio:.1}×"));
            println!("| {} | {} | {} | {shown} |", ours.name, show(best), show(&ours));
            ratios.extend(ratio.map(|ratio| (ours.name, ratio)));
        }
    }
    let chart = Path::new(env!("CARGO_TARGET_TMPDIR")).join("speed.svg");
    chart::draw(&ratios, &chart).unwrap();
    println!("\nThe chart is {}", chart.display());
}

fn show(&Figure { value, unit, .. }: &Figure) -> String {
    match value {
        ..100.0 if value.fract() != 0.0 => format!("{value:.1}{unit}"),
        _ => format!("{}{unit}", indicatif::HumanCount(value.round() as u64)),
    }
}
