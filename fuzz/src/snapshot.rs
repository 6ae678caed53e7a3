//! Snapshot files, captured from a real tree while it changes.

use arbitrary::Arbitrary;
use treering_format::compress::Zstd;
use treering_format::log::{Identity, Record};
use treering_format::snapshot::{self, Chunk, Manifest, Slice};
use treering_tree::Tree;

use crate::history::Step;
use crate::{Rot, Tweak};

#[derive(Arbitrary, Debug)]
pub struct Snapshot {
    before: Vec<Step>,
    slices: Vec<SliceSpec>,
    manifest: Option<Tweak>,
    rot: Option<Rot>,
}

#[derive(Arbitrary, Debug, Default)]
struct SliceSpec {
    budget: u8,
    then: Vec<Step>,
    key: Option<Rot>,
    body: Option<Rot>,
    frame: Option<Rot>,
    place: Option<Tweak>,
}

impl Snapshot {
    /// Returns the file, and adds each entry that was applied to `tree` meanwhile to `entries`.
    pub fn build(
        &self,
        identity: &Identity,
        tree: &mut Tree,
        entries: &mut Vec<Vec<u8>>,
    ) -> Vec<u8> {
        let (mut file, mut manifest) = (snapshot::encode_header(identity), Manifest::default());
        entries.extend(self.before.iter().map(|step| step.entry(tree)));
        let (start, mut from, rest) =
            (entries.len(), Vec::new(), SliceSpec { budget: u8::MAX, ..SliceSpec::default() });
        for spec in self.slices.iter().chain(std::iter::repeat(&rest)) {
            let mut body = Vec::new();
            let next = tree.capture(&from, 4 * usize::from(spec.budget), &mut body);
            Rot::apply(&spec.body, &mut body);
            Rot::apply(&spec.key, &mut from);
            let mut slice = Slice {
                from,
                applied: entries.len() as u64,
                chunk: append(&mut file, &body, &spec.frame),
            };
            let (mut stored_len, mut raw_len) =
                (slice.chunk.stored_len.into(), slice.chunk.raw_len.into());
            Tweak::apply(
                spec.place,
                [&mut slice.applied, &mut slice.chunk.offset, &mut stored_len, &mut raw_len],
            );
            (slice.chunk.stored_len, slice.chunk.raw_len) = (stored_len as u32, raw_len as u32);
            manifest.slices.push(slice);
            let Some(next) = next else { break };
            from = next;
            entries.extend(spec.then.iter().map(|step| step.entry(tree)));
        }
        let mut records = Vec::new();
        entries[start..]
            .iter()
            .for_each(|data| Record::Entry { term: 0, kind: 0, data }.encode(&mut records));
        manifest.entries.push(append(&mut file, &records, &None));
        manifest.last.index = entries.len() as u64;

        let mut offset = file.len() as u64;
        Tweak::apply(self.manifest, [&mut manifest.last.index, &mut offset]);
        file.extend(manifest.encode(offset));
        Rot::apply(&self.rot, &mut file);
        file
    }
}

fn append(file: &mut Vec<u8>, raw: &[u8], rot: &Option<Rot>) -> Chunk {
    let mut zstd = Zstd::default();
    let (chunk, stored) = Chunk::pack(raw, file.len() as u64, &mut zstd);
    let mut stored = stored.to_vec();
    Rot::apply(rot, &mut stored);
    file.extend(&stored);
    Chunk { stored_len: stored.len() as u32, crc: crc32fast::hash(&stored), ..chunk }
}
