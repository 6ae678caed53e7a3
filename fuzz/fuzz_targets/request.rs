//! Any frame is decoded without a panic, and any write that decodes can be decided and applied.

#![no_main]

use arbitrary::Arbitrary;
use treering_format::snapshot::Scope;
use treering_format::tree::Session;
use treering_format::wire::lease::Address;
use treering_format::wire::{Connect, Read, Request};
use treering_fuzz::history;
use treering_tree::{Caller, Credentials, Monitor, Tree, WatchKind, Watches};

/// Frames are made of jute's own pieces, so that most of their lengths are right.
#[derive(Arbitrary, Debug)]
enum Piece {
    Small(i8),
    Int(i32),
    Flag(bool),
    Path(u8),
    Text(Vec<u8>),
    Virtual(u8, Vec<u8>),
    Grant(i8, u8, Option<Vec<u8>>),
    MultiHeader(i8),
    Raw(Vec<u8>),
}

fn put(piece: &Piece, frame: &mut Vec<u8>) {
    let text = |bytes: &[u8]| [&(bytes.len() as i32).to_be_bytes(), bytes].concat();
    let int = |small: i8| i32::from(small).to_be_bytes().to_vec();
    frame.extend(match piece {
        Piece::Small(small) => int(*small),
        Piece::Int(int) => int.to_be_bytes().to_vec(),
        Piece::Flag(flag) => vec![u8::from(*flag)],
        Piece::Path(number) => text(history::path(*number)),
        Piece::Text(bytes) => text(bytes),
        Piece::Virtual(view, rest) => {
            let views = ["holder/", "path/h/", "prefix/*/", "after/*/", "after/h/1/"];
            text(
                &[b"/zookeeper/leases/", views[usize::from(*view) % views.len()].as_bytes(), rest]
                    .concat(),
            )
        }
        Piece::Grant(permissions, scheme, id) => {
            let usual =
                [("world", "anyone"), ("auth", ""), ("digest", "ann:x"), ("ip", "10.0.0.0/8")];
            let (scheme, usual_id) = usual[usize::from(*scheme) % usual.len()];
            [
                int(*permissions),
                text(scheme.as_bytes()),
                text(id.as_deref().unwrap_or(usual_id.as_bytes())),
            ]
            .concat()
        }
        Piece::MultiHeader(opcode) => [int(*opcode), vec![u8::from(*opcode < 0)], int(-1)].concat(),
        Piece::Raw(bytes) => bytes.clone(),
    });
}

libfuzzer_sys::fuzz_target!(|frames: Vec<(bool, Vec<Piece>)>| {
    let identities = vec![("digest", b"ann:x".to_vec())];
    let credentials =
        Credentials { address: Some([10, 0, 0, 1].into()), identities, is_super: false };
    let caller = Caller { credentials: &credentials, ..history::OWNER };
    let (mut tree, mut watches, mut decided) =
        (Tree::default(), Watches::default(), vec![Vec::new()]);
    tree.decide_session(
        Session { id: caller.session, password: [0; 16], timeout_ms: 1 },
        0,
        &mut decided[0],
    );

    let mut monitor = Monitor::default();
    for (commits, pieces) in frames {
        let mut frame = vec![0; 4];
        pieces.iter().for_each(|piece| put(piece, &mut frame));
        let _ = Connect::decode(&frame);
        let ops = match Request::decode(&frame) {
            Some((_, Ok(Request::Write(op)))) => vec![op],
            Some((_, Ok(Request::Multi(ops)))) => ops,
            Some((_, Ok(Request::Read(Read::Node { path, watch, .. })))) => {
                watches.add(0, path, if watch { WatchKind::Recursive } else { WatchKind::Data });
                tree.node(path).map(|node| (node.read(), node.descendants()));
                if let Some(Address::After(selection, after)) = Address::parse(path) {
                    let _ = tree.leases_for(caller.session, &credentials).page(selection, after);
                }
                continue;
            }
            _ => continue,
        };
        let mut txn = Vec::new();
        let _ = tree.decide_under(Some(&mut monitor), &caller, &ops, 0, &mut txn, |_, _| ());
        decided.push(txn);
        if monitor.wants_sweep(&tree) {
            let mut txn = Vec::new();
            tree.decide_sweep(&mut monitor, 0, &mut txn);
            decided.push(txn);
        }
        for txn in decided.drain(..if commits { decided.len() } else { 0 }) {
            tree.apply(&txn, Scope::All).expect("what was decided applies");
            tree.changes().for_each(|change| _ = watches.fire(change.kind, change.path));
            tree.check().expect("the tree is whole");
        }
    }
});
