//! Segment files.

use arbitrary::Arbitrary;
use treering_format::compress::Zstd;
use treering_format::log::*;
use treering_format::names::FileName;

use crate::{Files, Rot, Tweak, Wrong};

pub const DIR: &str = "/data/log";

#[derive(Arbitrary, Debug)]
pub struct Segment {
    batches: Vec<Batch>,
    header: Option<Tweak>,
    seal: Option<Option<Tweak>>,
    packed: bool,
    is_missing: bool,
    rot: Option<Rot>,
}

#[derive(Arbitrary, Debug)]
struct Batch {
    steps: Vec<Step>,
    vouches: bool,
    header: Option<Tweak>,
    payload: Option<Rot>,
    frame: Option<Rot>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Step {
    Entry,
    Purge(Wrong),
    Vote,
    TruncateAfter(Wrong),
    Commit(Wrong),
}

pub fn identity(contents: Contents, replicated: bool) -> Identity {
    Identity { store: 1, history: 2, replicated, contents }
}

/// The files of a log whose entries hold whatever `entries` gives.
pub fn build(
    segments: &[Segment],
    identity: Identity,
    mut entries: impl Iterator<Item = Vec<u8>>,
) -> Files {
    let (mut files, mut state, segments) =
        (Files::new(), LogState::default(), &segments[..segments.len().min(5)]);
    for (sequence, segment) in (1..).zip(segments) {
        let (before, salt) = (state, 0x5a17_0000 + sequence);
        let mut bytes = vec![0; FIRST_BATCH as usize];
        for batch in segment.batches.iter().take(8) {
            batch.append(&mut bytes, &mut state, salt, segment.packed, &mut entries);
        }
        let len = if segment.packed { 0 } else { bytes.len() + BLOCK };
        bytes.resize(bytes.len().max(len), 0);

        let (first_index, synced, packed) = (before.last.index + 1, before.records, segment.packed);
        let mut header = SegmentHeader {
            identity,
            sequence,
            salt,
            predecessor_salt: salt - 1,
            packed,
            before,
            first_index,
            synced,
            len: len as u64,
        };
        let fields = [
            &mut header.before.records,
            &mut header.before.last.index,
            &mut header.before.purged.index,
            &mut header.before.committed.index,
            &mut header.sequence,
            &mut header.predecessor_salt,
            &mut header.first_index,
            &mut header.synced,
            &mut header.len,
        ];
        Tweak::apply(segment.header, fields);
        put(&mut bytes, 0, &header.encode());

        let mut seal = Seal {
            salt,
            successor: sequence + 1,
            records: state.records,
            last_index: state.last.index,
        };
        // By default all but the newest are sealed.
        let is_newest = sequence == segments.len() as u64;
        if segment.seal.map_or(!is_newest, |tweak| is_newest || tweak.is_some()) {
            Tweak::apply(
                segment.seal.flatten(),
                [&mut seal.successor, &mut seal.records, &mut seal.last_index],
            );
            put(&mut bytes, SEAL_OFFSET as usize, &seal.encode());
        }
        Rot::apply(&segment.rot, &mut bytes);
        let name = if packed { FileName::Packed(sequence) } else { FileName::Segment(sequence) };
        files.extend((!segment.is_missing).then(|| (format!("{DIR}/{name}").into(), bytes)));
    }
    files
}

fn put(bytes: &mut [u8], at: usize, part: &[u8]) {
    bytes[at..][..part.len()].copy_from_slice(part);
}

impl Batch {
    fn append(
        &self,
        file: &mut Vec<u8>,
        state: &mut LogState,
        salt: u64,
        packed: bool,
        entries: &mut impl Iterator<Item = Vec<u8>>,
    ) {
        let (before, mut payload) = (*state, Vec::new());
        for &step in &self.steps {
            let data = if let Step::Entry = step {
                entries.next().unwrap_or_default()
            } else {
                Vec::new()
            };
            let id = |wrong: Wrong| LogId { term: 0, index: wrong.of(state.last.index) };
            let record = match step {
                Step::Entry => Record::Entry { term: 0, kind: 0, data: &data },
                Step::Purge(index) => Record::Purge(id(index)),
                Step::Vote => Record::Vote(Vote { term: 1, candidate: 1, granted: true }),
                Step::TruncateAfter(index) => Record::TruncateAfter(id(index)),
                Step::Commit(index) => Record::Commit(id(index)),
            };
            record.encode(&mut payload);
            let _ = state.advance(&record);
        }
        Rot::apply(&self.payload, &mut payload);
        let mut zstd = Zstd::default();
        let (stored, raw_len) = if packed { zstd.pack(&payload) } else { (&payload[..], 0) };
        let mut stored = stored.to_vec();
        Rot::apply(&self.frame, &mut stored);

        let mut header =
            BatchHeader::new(&stored, &before, if self.vouches { before.records } else { 0 });
        let (mut stored_len, mut raw_len) = (stored.len() as u64, raw_len.into());
        Tweak::apply(
            self.header,
            [
                &mut header.records_before,
                &mut header.index_before,
                &mut header.durable,
                &mut stored_len,
                &mut raw_len,
            ],
        );
        (header.stored_len, header.raw_len) = (stored_len as u32, raw_len as u32);
        file.extend(header.encode(salt, file.len() as u64));
        file.extend(stored);
        file.resize(file.len().next_multiple_of(if packed { 1 } else { BLOCK }), 0);
    }
}
