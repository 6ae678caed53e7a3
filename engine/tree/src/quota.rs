//! Quotas, which are set as in ZooKeeper: by a node `/zookeeper/quota/PATH/zookeeper_limits`.
//!
//! Nothing about them is stored but those nodes. A subtree is measured when a write first needs
//! to know its size, and from then on each decision keeps that figure right. So a hard limit holds
//! even against writes that are decided before the earlier ones are committed.

use std::fmt;
use std::ops::{Add, Sub};

use hashbrown::HashMap;
use treering_format::tree::path;
use treering_format::wire::Code;

use crate::overlay::Facts;
use crate::{Node, Tree};

const LIMITS: &[u8] = b"zookeeper_limits";
const STATS: &[u8] = b"zookeeper_stats";

/// The size of a subtree, or a change in it. It displays as a `zookeeper_stats` node reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Its nodes, with its root.
    pub count: i64,
    /// Their data.
    pub bytes: i64,
}

impl Usage {
    /// Measures the subtree at `node`, without those parts whose roots do not count.
    pub fn below(node: &Node, counts: &impl Fn(&Node) -> bool) -> Self {
        let children = || node.children().map(|child| Self::below(child, counts));
        if counts(node) { children().fold(Self::of_node(node), Add::add) } else { Self::default() }
    }

    fn of_node(node: &Node) -> Self {
        Self { count: 1, bytes: node.summary().data_length.into() }
    }

    pub(crate) fn of(facts: Option<&Facts>) -> Self {
        let one = |facts: &Facts| Self { count: 1, bytes: facts.summary.data_length.into() };
        facts.map(one).unwrap_or_default()
    }

    /// Whether it has grown by `growth` past one of these limits. A negative limit is none.
    fn outgrows(self, growth: Self, limit: Self) -> bool {
        (growth.count > 0 && (0..self.count).contains(&limit.count))
            || (growth.bytes > 0 && (0..self.bytes).contains(&limit.bytes))
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { count: self.count + other.count, bytes: self.bytes + other.bytes }
    }
}

impl Sub for Usage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { count: self.count - other.count, bytes: self.bytes - other.bytes }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "count={},bytes={}", self.count, self.bytes)
    }
}

struct Limits {
    soft: Usage,
    hard: Usage,
}

impl Limits {
    /// Reads the likes of `count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=10`.
    fn parse(data: &[u8]) -> Self {
        let text = str::from_utf8(data).unwrap_or_default();
        let number = |key: &str| {
            let mut pairs = text.split([',', ';']).map(|pair| pair.split('=').map(str::trim));
            let value = pairs.find_map(|mut pair| (pair.next()? == key).then(|| pair.next())?);
            value.and_then(|value| value.parse().ok()).unwrap_or(-1)
        };
        Self {
            soft: Usage { count: number("count"), bytes: number("bytes") },
            hard: Usage { count: number("countHardLimit"), bytes: number("byteHardLimit") },
        }
    }
}

/// The subtrees that have been measured, with all that is decided taken into account.
#[derive(Default)]
pub(crate) struct Meters {
    by_root: HashMap<Box<[u8]>, Meter>,
    /// How many were left by the last look for lifted quotas.
    kept: usize,
}

struct Meter {
    usage: Usage,
    has_warned: bool,
}

impl Meters {
    /// Takes note that the node at `path` is decided to change.
    #[inline]
    pub fn note(&mut self, path: &[u8], before: Option<&Facts>, after: Option<&Facts>) {
        if self.by_root.is_empty() {
            return;
        }
        if let Some(meter) = subject(path, LIMITS).and_then(|subject| self.by_root.get_mut(subject))
        {
            meter.has_warned = false;
        }
        for root in path::lineage(path) {
            if let Some(meter) = self.by_root.get_mut(root) {
                meter.usage = meter.usage + Usage::of(after) - Usage::of(before);
            }
        }
    }
}

/// The root of the subtree that a quota's node called `name` is about.
#[inline]
fn subject<'a>(path: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    let subject = path.strip_suffix(name)?.strip_suffix(b"/")?.strip_prefix(Tree::QUOTAS)?;
    subject.starts_with(b"/").then_some(subject)
}

impl Tree {
    /// The node below which quotas are set.
    pub const QUOTAS: &[u8] = b"/zookeeper/quota";

    /// If `path` names a quota's `zookeeper_stats`, the path of the subtree that it reports on.
    #[inline]
    pub fn reported_on(path: &[u8]) -> Option<&[u8]> {
        subject(path, STATS)
    }

    /// Refuses `growth` at `path` if a hard limit forbids it, and warns once of a soft one.
    pub(crate) fn check_quotas(&mut self, path: &[u8], growth: Usage) -> Result<(), Code> {
        for (root, limits) in self.limits_on(path) {
            if !self.meters.by_root.contains_key(root) {
                self.forget_lifted_quotas();
                let meter = Meter { usage: self.measure(root), has_warned: false };
                self.meters.by_root.insert(root.into(), meter);
            }
            let meter = self.meters.by_root.get_mut(root).expect("it is measured");
            let usage = meter.usage + growth;
            if usage.outgrows(growth, limits.hard) {
                return Err(Code::QuotaExceeded);
            }
            if usage.outgrows(growth, limits.soft)
                && !std::mem::replace(&mut meter.has_warned, true)
            {
                tracing::warn!("{} is over its quota: {usage}", root.escape_ascii());
            }
        }
        Ok(())
    }

    /// Looks only when the meters have doubled, so that each costs a constant time.
    fn forget_lifted_quotas(&mut self) {
        if self.meters.by_root.len() > 2 * self.meters.kept {
            let mut meters = std::mem::take(&mut self.meters);
            meters.by_root.retain(|root, _| {
                self.node(&[Self::QUOTAS, root, b"/", LIMITS].concat()).is_some()
            });
            self.meters = Meters { kept: meters.by_root.len(), ..meters };
        }
    }

    fn limits_on<'p>(&self, path: &'p [u8]) -> Vec<(&'p [u8], Limits)> {
        let (mut mirror, mut len) = (self.node(Self::QUOTAS), 0);
        let mirrors = path::components(path).map_while(|name| {
            (mirror, len) = (mirror?.child(name), len + 1 + name.len());
            Some((&path[..len], mirror?))
        });
        mirrors
            .filter_map(|(root, mirror)| {
                Some((root, Limits::parse(mirror.child(LIMITS)?.read().0?)))
            })
            .collect()
    }

    fn measure(&self, root: &[u8]) -> Usage {
        let committed =
            self.node(root).map(|node| Usage::below(node, &|_| true)).unwrap_or_default();
        let decided = self.overlay.nodes();
        decided.filter(|(path, _)| path::lineage(path).any(|above| above == root)).fold(
            committed,
            |usage, (path, facts)| {
                usage + Usage::of(facts) - self.node(path).map(Usage::of_node).unwrap_or_default()
            },
        )
    }
}
