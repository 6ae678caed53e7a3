//! A routed namespace against a single tree, on random tables and requests.

use fastrand::Rng;

use crate::client::*;
use crate::federation::*;

const NAMES: [&str; 3] = ["a", "ab", "b"];
const SEEDS: u64 = 12;
const BURSTS: usize = 30;

/// One random namespace, under a top of its own so that the servers serve all seeds.
struct World {
    random: Rng,
    top: String,
    /// The mount points, the top's first, each with the number of its store.
    mounts: Vec<(String, usize)>,
}

impl World {
    fn new(seed: u64) -> Self {
        let (random, top) = (Rng::with_seed(seed), format!("/{seed}"));
        let mut world = Self { random, mounts: vec![(top.clone(), 0)], top };
        for _ in 0..world.random.usize(1..5) {
            let mount = (world.path(), world.random.usize(..3));
            if world.mounts.iter().all(|known| known.0 != mount.0) {
                world.mounts.push(mount);
            }
        }
        world
    }

    fn path(&mut self) -> String {
        let names = (0..self.random.usize(..4)).map(|_| NAMES[self.random.usize(..NAMES.len())]);
        names.fold(self.top.clone(), |path, name| format!("{path}/{name}"))
    }

    fn mount_of(&self, path: &str) -> usize {
        let covers =
            |&at: &usize| format!("{path}/").starts_with(&format!("{}/", self.mounts[at].0));
        (0..self.mounts.len()).filter(covers).max_by_key(|&at| self.mounts[at].0.len()).unwrap()
    }

    /// The mount points and all above them, parents first.
    fn frame(&self) -> Vec<String> {
        let points = self.mounts.iter().map(|(point, _)| format!("{point}/"));
        let lineages = points.flat_map(|point| {
            point
                .match_indices('/')
                .skip(1)
                .map(|(at, _)| point[..at].to_owned())
                .collect::<Vec<_>>()
        });
        lineages.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    fn is_mount_point(&self, path: &str) -> bool {
        self.mounts.iter().any(|(point, _)| point == path)
    }

    /// With the store that it goes to. A mount point cannot be deleted, and a parent's counter
    /// does not count its mounts, so those are left out.
    fn write(&mut self) -> (Request, usize) {
        loop {
            let (path, data) = (self.path(), self.random.u8(..).to_string());
            let request = match self.random.u8(..8) {
                _ if self.is_mount_point(&path) && self.random.bool() => set(&path, data),
                _ if self.is_mount_point(&path) => create(&path, data, 0),
                0..3 => create(&path, data, self.random.choice([0, 0, 0, EPHEMERAL]).unwrap()),
                3 if !self.frame().contains(&path) => create(&format!("{path}/"), data, SEQUENTIAL),
                4 | 5 => set(&path, data),
                6 | 7 => delete(&path),
                _ => continue,
            };
            return (request, self.mounts[self.mount_of(&path)].1);
        }
    }

    fn request(&mut self) -> Request {
        let (path, watch) = (self.path(), u8::from(self.random.u8(..3) == 0));
        let is_in_frame = self.frame().contains(&path);
        match self.random.u8(..20) {
            0..8 => self.write().0,
            8 | 9 => {
                // What the table refuses is refused first, whatever else would have been.
                let (first, store) = self.write();
                let more = (0..3).map(|_| self.write()).collect::<Vec<_>>().into_iter();
                let frame = self.frame();
                let more = more
                    .filter(|(op, to)| *to == store && !frame.contains(&Fields(&op.0[4..]).text()));
                multi([first].into_iter().chain(more.map(|(op, _)| op)))
            }
            10 => count_below(&path),
            11 => ephemerals(&path),
            12 if watch == 1 => watch_subtree(&path),
            12 => sync(&path),
            13 => Request::new(22)
                .int(8)
                .raw(&[0])
                .int(-1)
                .bytes(&path)
                .raw(&[0])
                .int(-1)
                .raw(&[1])
                .int(-1),
            // Above a mount, a watch may also report what only one on its data would.
            _ => Request::new(self.random.choice([3, 4, 8, 12]).unwrap())
                .bytes(&path)
                .raw(&[watch * u8::from(!is_in_frame || self.is_leaf_mount(&path))]),
        }
    }

    fn is_leaf_mount(&self, path: &str) -> bool {
        self.mounts.iter().all(|(point, _)| !point.starts_with(&format!("{path}/")))
    }
}

/// All of a result that does not depend on a store's own zxids, clock and counters.
fn digest(opcode: i32, fields: &mut Fields<'_>, session: &Session) -> String {
    let mut text = match opcode {
        1 | 4 | 9 => fields.text(),
        8 | 12 | 103 => format!("{:?}", fields.texts()),
        -1 | 104 | 106 => fields.int().to_string(),
        _ => String::new(),
    };
    if let 3 | 4 | 5 | 12 = opcode {
        let stat = fields.take(68);
        // The reply to a write has the store's own count of children.
        let children = if opcode == 5 { &[][..] } else { &stat[56..60] };
        text +=
            &format!(" {:?}", (&stat[32..36], stat[44..52] == session.id, &stat[52..56], children));
    }
    while let (14 | 22, false) = (opcode, fields.0.is_empty()) {
        let (opcode, is_last, _) = (fields.int(), fields.take(1) == [1], fields.int());
        text += &if is_last { String::new() } else { digest(opcode, fields, session) + ";" };
    }
    text
}

/// The replies to pipelined requests, in order, and then the events, in any.
fn play(client: &mut Client, requests: &[Request]) -> (Vec<String>, Vec<(i32, String)>) {
    client.send(requests.iter().map(|request| Request(request.0.clone()))).unwrap();
    let mut events = Vec::new();
    let replies = requests.iter().map(|request| {
        let (reply, opcode) = (client.receive_after(&mut events), Fields(&request.0).int());
        match reply.error {
            0 => format!(
                "{} {opcode}: {}",
                reply.xid,
                digest(opcode, &mut reply.fields(), &client.session)
            ),
            error => format!("{} {opcode}: error {error}", reply.xid),
        }
    });
    let replies = replies.collect();
    events.extend(client.events());
    events.sort();
    (replies, events)
}

#[test]
fn a_routed_namespace_answers_as_a_single_tree_does() {
    let (single, stores) = (Store::new(""), [(); 3].map(|()| Store::new("")));
    for seed in 0..SEEDS {
        let mut world = World::new(seed);
        let root = |at: usize| format!("/{seed}-{at}");
        let mounts = world.mounts.iter().enumerate();
        let mounts: Vec<_> =
            mounts.map(|(at, (point, store))| stores[*store].mount(point, &root(at))).collect();
        let mut direct = [&single, &stores[0], &stores[1], &stores[2]].map(Store::client);
        for path in world.frame() {
            let at = world.mount_of(&path);
            let (point, store) = &world.mounts[at];
            direct[0].must(create(&path, "", 0));
            direct[1 + store].must(create(&path.replacen(point, &root(at), 1), "", 0));
        }
        // Some mounts hide a subtree of the outer store.
        for (point, _) in world.mounts[1..].iter().step_by(2) {
            let at = world.mount_of(point.rsplit_once('/').unwrap().0);
            let (hidden, store) =
                (point.replacen(&world.mounts[at].0, &root(at), 1), world.mounts[at].1);
            direct[1 + store]
                .count(0, [create(&hidden, "old", 0), create(&format!("{hidden}/a"), "old", 0)]);
        }
        let routers = [Router::new(&mounts), Router::new(&mounts)];
        let mut pairs = [0, 1].map(|at| (single.client(), routers[at].client()));

        for burst in 0..BURSTS {
            let actor = world.random.usize(..2);
            if world.random.u8(..15) == 0 {
                let (plain, routed) = &mut pairs[actor];
                *plain = Client::resume(&single.server, plain.session).unwrap();
                *routed = Client::resume(&routers[burst % 2].server, routed.session).unwrap();
            }
            let requests: Vec<_> =
                (0..world.random.usize(1..20)).map(|_| world.request()).collect();
            for (at, requests) in [(actor, &requests[..]), (1 - actor, &[])] {
                let (plain, routed) = &mut pairs[at];
                assert_eq!(
                    play(routed, requests),
                    play(plain, requests),
                    "seed {seed}, burst {burst}: {mounts:?}"
                );
            }
        }
    }
}
