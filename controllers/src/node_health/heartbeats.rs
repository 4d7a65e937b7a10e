//! When each node was last heard from, and whether any healthy one still is.
//!
//! All of it goes by our own clock. The times that nodes write are not used: their clocks may be wrong, and after a
//! restart of the cluster every one of them would seem long lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use skiff_control::{Cache, Change, Runtime};
use skiff_model::{Key, Kind, Meta, Node, Timestamp, after, object};

/// Nodes that fall silent together have all missed this many before the first one's grace ends.
const MISSED_BEATS: i64 = 3;

/// A stretch of time in which some ready node was always heard from.
#[derive(Clone, Copy)]
pub struct Contact {
    pub since: Timestamp,
    /// When it ends, if none is heard from again.
    pub until: Timestamp,
}

pub struct Heartbeats {
    runtime: Runtime,
    period_seconds: i64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last: BTreeMap<String, Timestamp>,
    ready_nodes: usize,
    /// None while no node is ready.
    contact: Option<Contact>,
}

impl Heartbeats {
    pub fn listen(runtime: &Runtime, nodes: &Cache<Node>, period_seconds: i64) -> Arc<Self> {
        let heartbeats = Arc::new(Self { runtime: runtime.clone(), period_seconds, state: Mutex::default() });
        let (for_nodes, for_leases, known) = (heartbeats.clone(), heartbeats.clone(), nodes.clone());
        nodes.on_change(move |change| for_nodes.follow(change));
        runtime.cache::<Lease>().on_change(move |change| {
            let lease = change.new.as_ref().filter(|lease| lease.metadata.namespace == "kube-node-lease");
            if let Some(node) = lease.and_then(|lease| known.get(&Key::cluster_wide(&lease.metadata.name))) {
                for_leases.hear(&node);
            }
        });
        heartbeats
    }

    fn follow(&self, Change { old, new }: &Change<Node>) {
        let [was_ready, is_ready] = [old, new].map(|node| node.as_ref().is_some_and(|node| node.is_ready()));
        let beat = |node: &Node| node.status.conditions.get("Ready").and_then(|ready| ready.last_heartbeat_time);
        match (old, new) {
            (Some(gone), None) => drop(self.state.lock().last.remove(&gone.metadata.name)),
            (Some(old), Some(new)) if beat(old) != beat(new) => self.hear(new),
            (_, Some(new)) if is_ready && !was_ready => self.hear(new),
            _ => {}
        }
        let mut state = self.state.lock();
        state.ready_nodes = state.ready_nodes + usize::from(is_ready) - usize::from(was_ready);
        state.contact = state.contact.filter(|_| state.ready_nodes > 0);
    }

    fn hear(&self, node: &Node) {
        self.excuse(&node.metadata.name);
        if node.is_ready() {
            let (now, mut state) = (self.runtime.now(), self.state.lock());
            let since = state.contact.filter(|contact| now < contact.until).map_or(now, |contact| contact.since);
            state.contact = Some(Contact { since, until: after(now, MISSED_BEATS * self.period_seconds) });
        }
    }

    /// Forgives a node its silence so far.
    pub fn excuse(&self, node: &str) {
        self.state.lock().last.entry(node.to_owned()).and_modify(|last| *last = self.runtime.now());
    }

    /// A node counts as heard when it is first asked about.
    pub fn last(&self, node: &str) -> Timestamp {
        *self.state.lock().last.entry(node.to_owned()).or_insert_with(|| self.runtime.now())
    }

    pub fn contact(&self) -> Option<Contact> {
        self.state.lock().contact
    }
}

/// That a Lease changed is all that matters.
#[derive(Deserialize)]
struct Lease {
    metadata: Meta,
}
object!(Lease, Kind::LEASE);
