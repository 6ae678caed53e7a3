//! Pins the stored bytes. If one of these fails, the format has changed: that needs a new version,
//! a migration and a change to `docs/formats.md`, and not a new golden file.

use std::fmt::Write;

use treering_format::backup::{Break, Mark};
use treering_format::log::*;
use treering_format::origin::Origin;
use treering_format::snapshot::{self, Chunk, Framed, Manifest, Slice};
use treering_format::standby::{Fence, Promotion};
use treering_format::tree::*;

const IDENTITY: Identity =
    Identity { store: 1 << 100, history: 1 << 40, replicated: true, contents: CONTENTS };
const ID: LogId = LogId { term: 2, index: 300 };
const VOTE: Vote = Vote { term: 3, candidate: 70_000, granted: true };
const STATE: LogState = LogState {
    records: 400,
    last: ID,
    purged: LogId { term: 1, index: 5 },
    committed: LogId { term: 2, index: 299 },
    vote: Some(VOTE),
};
const SESSION: Session =
    Session { id: 0x1234_5678_9abc, password: *b"sixteen letters!", timeout_ms: 30_000 };

fn encoded(encode: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(&mut bytes);
    bytes
}

fn log() -> Vec<(&'static str, Vec<u8>)> {
    let header = SegmentHeader {
        identity: IDENTITY,
        sequence: 7,
        salt: 0x5a17,
        predecessor_salt: 9,
        packed: false,
        before: STATE,
        first_index: 301,
        synced: 402,
        len: 64 << 20,
    };
    let records = [
        Record::Entry { term: 0, kind: 0, data: b"hi" },
        Record::Purge(ID),
        Record::Vote(VOTE),
        Record::TruncateAfter(ID),
        Record::Commit(ID),
    ];
    let payload = encoded(|out| records.iter().for_each(|record| record.encode(out)));
    let batch = BatchHeader::new(&payload, &STATE, 399);

    assert_eq!(SegmentHeader::decode(&header.encode()), Ok(header));
    assert_eq!(BatchHeader::decode(&batch.encode(0x5a17, 8192), 0x5a17, 8192), Ok(batch));
    assert!(Record::decode_all(&payload).eq(records.map(Ok)));
    vec![
        ("segment header", header.encode()),
        ("seal", Seal::by(&header).encode()),
        ("batch header", batch.encode(0x5a17, 8192).into()),
        ("records", payload),
    ]
}

fn tree() -> Vec<(&'static str, Vec<u8>)> {
    let mut acl = Vec::new();
    let acl = Acl::encode(&[Grant::to_anyone(Permissions::READ)], &mut acl);
    let create =
        |lifetime, acl, data| Effect::Create { path: b"/a/b", created: 4, lifetime, acl, data };
    let effects = [
        create(Lifetime::Persistent, Acl::OPEN, None),
        create(Lifetime::Ephemeral(8), acl, Some(b"x")),
        create(Lifetime::Container, Acl::OPEN, Some(b"")),
        create(Lifetime::Ttl(9), Acl::OPEN, None),
        Effect::Delete { path: b"/a", created: 4 },
        Effect::SetData { path: b"/a", version: -3, data: Some(b"y") },
        Effect::SetAcl { path: b"/a", aversion: 3, acl },
        Effect::PutSession(SESSION),
        Effect::CloseSession(8),
    ];
    let mut txn =
        encoded(|out| Txn { zxid: 1 << 32, time: 1_800_000_000_000, session: 8 }.encode(out));
    effects.iter().for_each(|effect| effect.encode(&mut txn));

    let meta = Meta {
        czxid: 10,
        mzxid: 12,
        ctime: 1000,
        mtime: 1003,
        version: -2,
        aversion: 1,
        lifetime: Lifetime::Container,
    };
    let node = NodeRecord { name: b"b", meta, data: Some(b"leaf") };
    let record = [&encoded(|out| node.encode_head(out))[..], b"leaf"].concat();
    let family = Some(Family { created: 6, pzxid: 11 });
    let items = [
        Item::Clock(12),
        Item::Session(SESSION),
        Item::Acl(acl),
        Item::Ancestor(b"a"),
        Item::Node { depth: 2, acl: 1, family, record: &record },
    ];
    let slice = encoded(|out| items.iter().for_each(|item| item.encode(out)));

    assert!(Txn::decode(&txn).is_ok_and(|(_, decoded)| decoded.eq(effects.map(Ok))));
    assert_eq!(NodeRecord::decode(&record), Ok(node));
    assert!(Item::decode_all(&slice).eq(items.map(Ok)));
    let keys = [Key::Session(8).encode(), Key::Node(b"/a/b").encode()].concat();
    vec![("entry", encoded(|out| Framed(&txn).encode(out))), ("slice", slice), ("keys", keys)]
}

fn leases() -> Vec<(&'static str, Vec<u8>)> {
    let limits = Limits { soft_ms: 200, hard_ms: 60_000 };
    let holder = |owner| Holder { name: b"ann", owner, limits };
    let selection = Selection { holder: b"ann", prefix: b"/a" };
    let effects = [
        LeaseEffect::PutHolder(holder(Owner::Session(8))),
        LeaseEffect::EndHolder(b"ann"),
        LeaseEffect::Grant { path: b"/a/b", holder: b"ann" },
        LeaseEffect::Release(b"/a/b"),
        LeaseEffect::Recall(selection),
        LeaseEffect::EndRecall(Selection::ALL),
    ];
    let items = [
        Item::Holder(holder(Owner::Digest(b"hash"))),
        Item::Recall(selection, 300),
        Item::Lease(Lease { path: b"/a/b", holder: b"ann", token: 12 }),
    ];
    let slice = encoded(|out| items.iter().for_each(|item| item.encode(out)));
    let keys = [Key::Holder(b"ann"), Key::Recall(selection), Key::Lease(b"/a/b")];

    assert!(Item::decode_all(&slice).eq(items.map(Ok)));
    assert!(keys.iter().all(|key| Key::decode(&key.encode(), &mut Vec::new()) == Some(*key)));
    vec![
        (
            "lease effects",
            encoded(|out| effects.iter().for_each(|&one| Effect::Lease(one).encode(out))),
        ),
        ("lease items", slice),
        ("lease keys", keys.map(|key| key.encode()).concat()),
    ]
}

fn snapshot() -> Vec<(&'static str, Vec<u8>)> {
    let chunk = |offset| Chunk { offset, stored_len: 50, raw_len: 260, crc: 0xdead_beef };
    let slices = vec![
        Slice { from: Vec::new(), applied: 299, chunk: chunk(100) },
        Slice { from: vec![2], applied: 300, chunk: chunk(150) },
    ];
    let manifest =
        Manifest { last: ID, membership: b"us".into(), slices, entries: vec![chunk(200)] };

    assert_eq!(Manifest::decode(&manifest.encode(250), 250).as_ref(), Ok(&manifest));
    vec![
        ("snapshot header", snapshot::encode_header(&IDENTITY)),
        ("manifest", manifest.encode(250)),
    ]
}

fn origin() -> Vec<(&'static str, Vec<u8>)> {
    let origin = Origin { snapshots: vec![0, 9], logs: vec![1], last_logged: 12 };
    assert_eq!(Origin::decode(&origin.encode()).as_ref(), Ok(&origin));
    vec![("record of an import", origin.encode())]
}

fn standby() -> Vec<(&'static str, Vec<u8>)> {
    let promotion = Promotion { source: "/oak".into(), is_active: true };
    vec![
        ("a standby's fence", Fence::Standby { identity: IDENTITY, claim: Some(7) }.encode()),
        ("a successor's fence", Fence::Deposed { claim: 7, cut: Some(300) }.encode()),
        ("record of a promotion", promotion.encode()),
    ]
}

fn backup() -> Vec<(&'static str, Vec<u8>)> {
    let part = |after| Mark::Part { began: 1 << 40, after };
    let breaks = [Break::Purged, Break::OtherHistory, Break::Diverged, Break::Damaged];
    let marks = [Mark::Whole { keep: Some(1000) }, part(None)]
        .into_iter()
        .chain(breaks.map(Some).map(part));
    let checked = marks.inspect(|mark| assert_eq!(Mark::decode(&mark.encode()), Ok(*mark)));
    checked.map(|mark| ("mark of a backup", mark.encode())).collect()
}

#[test]
fn version_1_is_encoded_as_it_always_was() {
    let mut found = String::new();
    let layouts = [log(), tree(), snapshot(), origin(), backup(), leases(), standby()];
    for (name, bytes) in layouts.concat() {
        writeln!(found, "{name}").unwrap();
        for line in bytes.chunks(32) {
            writeln!(
                found,
                "  {}",
                line.iter().map(|byte| format!("{byte:02x}")).collect::<String>()
            )
            .unwrap();
        }
    }
    assert!(found == include_str!("version-1.golden"), "the bytes are now:\n{found}");
}
