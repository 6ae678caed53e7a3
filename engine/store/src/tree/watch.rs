//! Watches that deliver to a channel.

use std::ops::Deref;
use std::sync::Arc;

use crossbeam::channel::{Receiver, Sender, unbounded};
use crossbeam::queue::SegQueue;
use slab::Slab;
use treering_format::wire::EventKind;
use treering_tree::{Tree, WatchKind, Watches};

/// A watch whose reader is this far behind is ended.
const MAX_UNREAD: usize = 1 << 20;

/// Something that happened to a watched node. It was durable before it was reported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// What happened.
    pub kind: EventKind,
    /// To which node.
    pub path: String,
    /// In which transaction.
    pub zxid: u64,
}

/// A channel of events. Dropping it removes the watch. It disconnects after a one-shot watch has
/// fired, when the store closes, and when a million events are unread.
pub struct Watch {
    events: Receiver<Event>,
    watcher: u32,
    dropped: Arc<SegQueue<u32>>,
}

impl Deref for Watch {
    type Target = Receiver<Event>;

    fn deref(&self) -> &Receiver<Event> {
        &self.events
    }
}

/// Takes no lock, so it is safe anywhere.
impl Drop for Watch {
    fn drop(&mut self) {
        self.dropped.push(self.watcher);
    }
}

/// Each watch is a watcher of its own. It keeps its number until its `Watch` is dropped.
#[derive(Default)]
pub(super) struct Watchers {
    watches: Watches,
    senders: Slab<(Option<Sender<Event>>, WatchKind)>,
    dropped: Arc<SegQueue<u32>>,
}

impl Watchers {
    pub fn add(&mut self, path: &str, kind: WatchKind) -> Watch {
        self.forget_dropped();
        let (sender, events) = unbounded();
        let watcher = self.senders.insert((Some(sender), kind)) as u32;
        self.watches.add(watcher, path.as_bytes(), kind);
        Watch { events, watcher, dropped: self.dropped.clone() }
    }

    /// Reports what the last transaction did.
    pub fn notify(&mut self, tree: &Tree) {
        if self.watches.is_empty() {
            return;
        }
        self.forget_dropped();
        for change in tree.changes() {
            for watcher in self.watches.fire(change.kind, change.path) {
                let (slot, kind) = &mut self.senders[watcher as usize];
                let Some(sender) = slot else { continue };
                let path = String::from_utf8_lossy(change.path).into();
                let _ = sender.send(Event { kind: change.kind, path, zxid: tree.zxid() });
                if matches!(kind, WatchKind::Data | WatchKind::Children)
                    || sender.len() >= MAX_UNREAD
                {
                    *slot = None;
                }
            }
        }
    }

    fn forget_dropped(&mut self) {
        while let Some(watcher) = self.dropped.pop() {
            self.watches.forget(watcher);
            self.senders.remove(watcher as usize);
        }
    }
}
