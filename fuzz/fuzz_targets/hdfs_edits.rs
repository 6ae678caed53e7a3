//! Any edit log is read to its end, and every operation that is handed on has balanced fields.

#![no_main]

use arbitrary::Arbitrary;
use treering_format::foreign::hdfs::Field;
use treering_fuzz::forge::fields;
use treering_fuzz::forge::hdfs::{self, Op};
use treering_fuzz::{Rot, Wrong, on};
use treering_log::sim::SimDisk;
use treering_store::offline::{Error, Source, Step, Walk};

#[derive(Arbitrary, Debug)]
struct Segment {
    /// How much newer than -56 it is.
    layout: u8,
    edits: Vec<Edit>,
    padding: u8,
    is_finished: bool,
    rot: Option<Rot>,
}

#[derive(Arbitrary, Debug)]
struct Edit {
    txid: Option<Wrong>,
    opcode: u8,
    /// `None` stands for the body of an add.
    body: Option<Vec<u8>>,
    rot: Option<Rot>,
}

libfuzzer_sys::fuzz_target!(|segment: Segment| {
    let mut bytes = hdfs::header(-56 - i32::from(segment.layout % 13));
    for (txid, edit) in (1..).zip(&segment.edits) {
        let mut body =
            edit.body.as_ref().map_or(hdfs::add("/a", 1, 2).1, |body| fields().raw(body));
        Rot::apply(&edit.rot, &mut body.0);
        let txid = edit.txid.map_or(txid, |wrong| wrong.of(txid));
        bytes.extend(hdfs::record(txid, Op(edit.opcode % 56, body)));
    }
    bytes.resize(bytes.len() + usize::from(segment.padding), 0xff);
    Rot::apply(&segment.rot, &mut bytes);
    let name =
        if segment.is_finished { "/current/edits_1-3" } else { "/current/edits_inprogress_1" };
    let disk = SimDisk::with_files(0, [(name.into(), bytes)].into());

    let source = Source::open("/", on(&disk)).expect("the name is an edit log's");
    let walked = source.walk(&Walk::ALL, |step| {
        if let Step::Edit(edit, _) = step {
            let mut depth = 0_u32;
            let decoded = edit.fields(|field| match field {
                Field::List(_) | Field::Group(_) => depth += 1,
                Field::End => depth -= 1,
                Field::Value(..) => {}
            });
            assert_eq!((decoded, depth), (Ok(()), 0));
        }
        Ok::<_, Error>(())
    });
    assert!(matches!(walked, Ok(_) | Err(Error::OldLayout { .. })));
});
