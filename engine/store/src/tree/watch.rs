//! Watches that deliver to a channel.

use std::ops::Deref;

use crossbeam::channel::{Receiver, Sender, unbounded};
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
    remove: Option<Box<dyn FnOnce() + Send + Sync>>,
}

impl Watch {
    pub(super) fn new(
        events: Receiver<Event>,
        remove: impl FnOnce() + Send + Sync + 'static,
    ) -> Self {
        Self { events, remove: Some(Box::new(remove)) }
    }
}

impl Deref for Watch {
    type Target = Receiver<Event>;

    fn deref(&self) -> &Receiver<Event> {
        &self.events
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.remove.take().into_iter().for_each(|remove| remove());
    }
}

/// Each watch is a watcher of its own. It keeps its number until its `Watch` is dropped.
#[derive(Default)]
pub(super) struct Watchers {
    watches: Watches,
    senders: Slab<(Option<Sender<Event>>, WatchKind)>,
}

impl Watchers {
    pub fn add(&mut self, path: &str, kind: WatchKind) -> (u32, Receiver<Event>) {
        let (sender, events) = unbounded();
        let watcher = self.senders.insert((Some(sender), kind)) as u32;
        self.watches.add(watcher, path.as_bytes(), kind);
        (watcher, events)
    }

    pub fn remove(&mut self, watcher: u32) {
        self.watches.forget(watcher);
        self.senders.remove(watcher as usize);
    }

    /// Reports what the last transaction did.
    pub fn notify(&mut self, tree: &Tree) {
        if self.watches.is_empty() {
            return;
        }
        for change in tree.changes() {
            for watcher in self.watches.fire(change.kind, change.path) {
                let (sender, kind) = &mut self.senders[watcher as usize];
                let path = String::from_utf8_lossy(change.path).into();
                let _ = sender.as_ref().map(|sender| {
                    sender.send(Event { kind: change.kind, path, zxid: tree.zxid() })
                });
                sender.take_if(|sender| {
                    matches!(kind, WatchKind::Data | WatchKind::Children)
                        || sender.len() >= MAX_UNREAD
                });
            }
        }
    }
}
