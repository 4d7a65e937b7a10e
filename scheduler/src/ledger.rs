//! Running totals of what is on each node and who waits, kept up to date so that no pass has to add up all pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use skiff_control::{Cause, Change, Queue};
use skiff_model::{HostPort, Node, Pod, Resources, Timestamp};

use crate::filter::misfits;
use crate::shape::Shape;

#[derive(Default)]
pub struct Ledger {
    /// Marked when a shape gains a pod, or may have gained room.
    pub queue: Queue<Shape>,
    nodes: BTreeMap<String, Arc<Node>>,
    /// By node name. A pod can be seen before its node, or outlast it.
    loads: BTreeMap<String, Arc<Load>>,
    /// By the UID of a controller, how many of its pods each node has.
    siblings: BTreeMap<String, BTreeMap<String, usize>>,
    waiting: BTreeMap<Shape, Waiting>,
    /// Counts the calls of [`Self::assume`].
    version: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Load {
    pub requested: Resources,
    pub host_ports: Vec<HostPort>,
    pub pods: usize,
}

impl Load {
    pub fn add(&mut self, pod: &Pod) {
        self.requested.add(&pod.spec.requests);
        self.host_ports.extend_from_slice(&pod.spec.host_ports);
        self.pods += 1;
    }

    fn subtract(&mut self, pod: &Pod) {
        self.requested.subtract(&pod.spec.requests);
        // Pods that name their node can claim one port twice, and then one claim must stay.
        for port in &pod.spec.host_ports {
            if let Some(place) = self.host_ports.iter().position(|taken| taken == port) {
                self.host_ports.swap_remove(place);
            }
        }
        self.pods -= 1;
    }
}

#[derive(Default)]
struct Waiting {
    pods: BTreeMap<Turn, Arc<Pod>>,
    /// The nodes of those whose binding is on its way. They take up room there already.
    assumed: BTreeMap<Turn, String>,
}

/// Older pods go first.
type Turn = (Timestamp, String);

fn turn(pod: &Pod) -> Turn {
    (pod.metadata.creation_timestamp, pod.metadata.name.clone())
}

/// One shape's pods, and the nodes as they stand for them.
pub struct Snapshot {
    pub shape: Shape,
    pub pods: Vec<Arc<Pod>>,
    pub candidates: Vec<Candidate>,
    /// How many more nodes there are, which are not the one that the pods name.
    pub passed_over: usize,
    pub version: u64,
}

#[derive(Clone)]
pub struct Candidate {
    pub node: Arc<Node>,
    pub load: Arc<Load>,
    pub siblings: usize,
}

impl Ledger {
    pub fn node_changed(&mut self, change: &Change<Node>) {
        let Some(node) = change.versions().last() else { return };
        match &change.new {
            Some(_) => self.nodes.insert(node.metadata.name.clone(), node.clone()),
            None => self.nodes.remove(&node.metadata.name),
        };
        if !change.keeps(Node::offers_same_as) {
            self.waiting.keys().for_each(|shape| self.queue.mark(shape.clone(), || Cause::change_to(node)));
        }
    }

    pub fn pod_changed(&mut self, Change { old, new }: &Change<Pod>) {
        let [old_shape, new_shape] = [old, new].map(|pod| pod.as_deref().and_then(Shape::of_waiting));
        let [old_identity, new_identity] = [old, new].map(|pod| pod.as_ref().map(|pod| &pod.metadata.uid));
        let waits_as_before = old_shape == new_shape && old_identity == new_identity;

        let mut vacated = None;
        if let Some(old) = old {
            vacated = match &old_shape {
                Some(shape) if !waits_as_before => self.stop_waiting(shape, old),
                _ => occupied_node(old).inspect(|node| self.leave(old, node)).map(str::to_owned),
            };
        }
        if let Some(new) = new {
            if let Some(node) = occupied_node(new) {
                self.enter(new, node);
                let takes_same_room = old.as_ref().is_some_and(|old| old.spec.requests == new.spec.requests);
                vacated.take_if(|vacated| vacated == node && takes_same_room);
            } else if let Some(shape) = new_shape {
                self.waiting.entry(shape.clone()).or_default().pods.insert(turn(new), new.clone());
                if !waits_as_before {
                    self.queue.mark(shape, || Cause::change_to(new));
                }
            }
        }
        if let Some(node) = vacated {
            self.offer_room(&node, None);
        }
    }

    /// Returns the node that the pod was assumed to be on.
    fn stop_waiting(&mut self, shape: &Shape, pod: &Pod) -> Option<String> {
        let waiting = self.waiting.get_mut(shape)?;
        waiting.pods.remove(&turn(pod));
        let assumed = waiting.assumed.remove(&turn(pod));
        if waiting.pods.is_empty() {
            self.waiting.remove(shape);
        }
        assumed.inspect(|node| self.leave(pod, node))
    }

    /// Takes back a shape's assumptions before its next pass. A loop reads its own writes, so by then a pod that
    /// still waits is one whose binding failed.
    pub fn forget_assumptions(&mut self, shape: &Shape) {
        let Some(Waiting { pods, assumed }) = self.waiting.get_mut(shape) else { return };
        let failed =
            std::mem::take(assumed).into_iter().filter_map(|(turn, node)| Some((pods.get(&turn)?.clone(), node)));
        for (pod, node) in failed.collect::<Vec<_>>() {
            self.leave(&pod, &node);
            self.offer_room(&node, Some(shape));
        }
    }

    pub fn snapshot(&self, shape: &Shape) -> Option<Snapshot> {
        let pods: Vec<_> = self.waiting.get(shape)?.pods.values().cloned().collect();
        let sample = pods.first()?;
        let siblings = sample.metadata.controller().and_then(|owner| self.siblings.get(&owner.uid));
        let candidate = |(name, node): (&String, &Arc<Node>)| Candidate {
            node: node.clone(),
            load: self.loads.get(name).cloned().unwrap_or_default(),
            siblings: siblings.and_then(|counts| counts.get(name)).copied().unwrap_or(0),
        };
        let candidates: Vec<_> = match sample.spec.placement.pinned_node() {
            Some(name) => self.nodes.get_key_value(name).into_iter().map(candidate).collect(),
            None => self.nodes.iter().map(candidate).collect(),
        };
        let passed_over = self.nodes.len() - candidates.len();
        Some(Snapshot { shape: shape.clone(), pods, candidates, passed_over, version: self.version })
    }

    /// Books pods onto nodes before their bindings are written, so that the next pass need not wait for that.
    /// Refuses if another pass has booked since the snapshot of `version`, as the room may be gone.
    pub fn assume(&mut self, shape: &Shape, version: u64, choices: &[(Arc<Pod>, String)]) -> bool {
        if version != self.version {
            return false;
        }
        self.version += 1;
        for (pod, node) in choices {
            if let Some(waiting) = self.waiting.get_mut(shape).filter(|waiting| waiting.pods.contains_key(&turn(pod))) {
                waiting.assumed.insert(turn(pod), node.clone());
                self.enter(pod, node);
            }
        }
        true
    }

    fn enter(&mut self, pod: &Pod, node: &str) {
        Arc::make_mut(self.loads.entry(node.to_owned()).or_default()).add(pod);
        if let Some(workload) = workload(pod) {
            *self.siblings.entry(workload.to_owned()).or_default().entry(node.to_owned()).or_default() += 1;
        }
    }

    fn leave(&mut self, pod: &Pod, node: &str) {
        update_or_remove(&mut self.loads, node, |load| {
            Arc::make_mut(load).subtract(pod);
            load.pods > 0
        });
        if let Some(workload) = workload(pod) {
            update_or_remove(&mut self.siblings, workload, |counts| {
                update_or_remove(counts, node, |count| {
                    *count -= 1;
                    *count > 0
                });
                !counts.is_empty()
            });
        }
    }

    /// Wakes the shapes that now fit on `node`.
    fn offer_room(&self, name: &str, except: Option<&Shape>) {
        let Some(node) = self.nodes.get(name) else { return };
        let load = self.loads.get(name).cloned().unwrap_or_default();
        for (shape, waiting) in self.waiting.iter().filter(|(shape, _)| Some(*shape) != except) {
            if waiting.pods.values().next().is_some_and(|pod| misfits(&pod.spec, node, &load).is_empty()) {
                self.queue.mark(shape.clone(), || Cause::Other("a pod left a node"));
            }
        }
    }
}

/// A pod that is being deleted holds its room until it is gone.
fn occupied_node(pod: &Pod) -> Option<&str> {
    pod.spec.node_name.as_deref().filter(|_| !pod.is_finished())
}

/// The UID of the controller among whose pods this one is spread.
fn workload(pod: &Pod) -> Option<&str> {
    pod.metadata.controller().filter(|_| pod.is_live()).map(|owner| owner.uid.as_str())
}

/// `update` returns whether the entry is still needed.
fn update_or_remove<T>(map: &mut BTreeMap<String, T>, key: &str, update: impl FnOnce(&mut T) -> bool) {
    if map.get_mut(key).is_some_and(|entry| !update(entry)) {
        map.remove(key);
    }
}
