//! What `verify`, `inspect` and `repair` say alike about a report.

use serde_json::{Value, json};
use treering_store::offline::{Fault, LogFile, Report, Span, Unit};

use super::{Rows, describe, file, state_json};

/// The damage, and what can be recovered despite it.
pub fn damage(report: &Report, rows: &mut Rows) {
    report.faults.iter().for_each(|fault| rows.add("DAMAGED", fault));
    if let Some(state) = &report.recovered {
        state.notes.iter().for_each(|note| rows.add("note", note));
        match report.faults.is_empty() {
            true => rows.add("tree", describe(state)),
            false => rows.add("keeps", describe(state)),
        }
    }
    match (report.lost, report.log.newest()) {
        (Some(lost @ Span { first: Some(first), last: None, .. }), Some(newest))
            if newest.number >= first =>
        {
            rows.add("loses", format_args!("{lost}, at least through {:#x}", newest.number));
        }
        (Some(lost), _) => rows.add("loses", lost),
        (None, _) if report.recovered.is_some() && !report.faults.is_empty() => {
            rows.add("loses", "no transaction");
        }
        (None, _) => {}
    }
}

/// The whole report, with the fields of `more`.
pub fn json(report: &Report, unit: Unit, more: Value) -> Value {
    let snapshots = report.snapshots.iter().map(|snapshot| {
        let (bytes, zxid, sound) = (snapshot.bytes, snapshot.zxid, snapshot.is_sound);
        json!({"file": file(&snapshot.path), "bytes": bytes, "zxid": zxid, "sound": sound})
    });
    let mut json = more;
    json["sound"] = report.faults.is_empty().into();
    json["log"] = report.log.files.iter().map(|log| log_file(log, unit)).collect();
    json["snapshots"] = snapshots.collect();
    json["damage"] = report.faults.iter().map(fault).collect();
    json["recoverable"] =
        report.recovered.as_ref().map(|state| state_json(state, json!({}))).into();
    json["lost"] = report.lost.map(span).into();
    json
}

fn log_file(log: &LogFile, unit: Unit) -> Value {
    let [first, last] = <[_; 2]>::from(log.span.unzip())
        .map(|stamp| stamp.map(|stamp| json!({unit.name(): stamp.number, "time": stamp.time})));
    json!({
        "file": file(&log.path), "bytes": log.bytes, "transactions": log.count,
        "first": first, "last": last, "tornAt": log.torn_at,
    })
}

fn fault(fault: &Fault) -> Value {
    json!({
        "file": file(&fault.file), "offset": fault.offset,
        "message": fault.to_string(), "unreadable": fault.lost.map(span),
    })
}

fn span(span: Span) -> Value {
    json!({"first": span.first, "last": span.last})
}
