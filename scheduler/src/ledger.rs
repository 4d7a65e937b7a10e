//! Follows the cluster: who waits, what has been promised to whom, and which shapes a change gives new hope.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use skiff_control::{Cause, Change, Queue};
use skiff_model::{Labels, Node, Pod, Timestamp};

use crate::cluster::Cluster;
use crate::filter::local_misfits;
use crate::shape::Shape;

#[derive(Default)]
pub struct Ledger {
    /// Marked when a shape gains a pod, or may have gained room.
    pub queue: Queue<Shape>,
    /// A pass shares it only while it decides, so it is seldom copied.
    pub cluster: Arc<Cluster>,
    /// Counts the bookings.
    pub version: u64,
    waiting: BTreeMap<Shape, Waiting>,
    /// The waiting shapes that mind other pods or have claims, and so depend on more than the room on a node.
    particular: BTreeSet<Shape>,
    /// The nodes whose room a shape was woken for, and its place in the line.
    offers: BTreeMap<Shape, BTreeMap<String, Place>>,
}

#[derive(Default)]
struct Waiting {
    pods: BTreeMap<Turn, Arc<Pod>>,
    /// Those whose binding is on its way, with their nodes. They take up room there already.
    assumed: BTreeMap<Turn, Seat>,
}

/// A pod, and the node on which it takes up room.
type Seat = (Arc<Pod>, String);
/// Older pods go first.
type Turn = (Timestamp, String);
type Place = (Reverse<i32>, Timestamp, Shape);

/// What a pass has decided. It is entered before anything is written, so that the next pass need not wait.
pub struct Booking {
    pub shape: Shape,
    /// Of the ledger that the pass saw.
    pub version: u64,
    pub promises: Vec<(Arc<Pod>, Promise)>,
}

pub enum Promise {
    Bound(String),
    /// Room is kept for the pod, until victims have left or its volumes are there.
    Nominated(String),
    Withdrawn,
}

/// Changes.
impl Ledger {
    pub fn node_changed(&mut self, change: &Change<Node>) {
        let Some(node) = change.versions().last() else { return };
        self.edit().set_node(&node.metadata.name, change.new.clone());
        if !change.keeps(Node::offers_same_as) {
            self.wake_all(|| Cause::change_to(node));
        }
    }

    pub fn namespace_changed(&mut self, name: &str, labels: Option<&Labels>) {
        let namespaces = &mut self.edit().namespaces;
        let old = match labels {
            Some(labels) => namespaces.insert(name.to_owned(), labels.clone()),
            None => namespaces.remove(name),
        };
        if old.as_ref() != labels {
            self.wake_particular(|pod| pod.spec.company.is_some(), || Cause::other("a namespace's labels changed"));
        }
    }

    pub fn pod_changed(&mut self, change: &Change<Pod>) {
        let Change { old, new } = change;
        let [old_shape, new_shape] = [old, new].map(|pod| pod.as_deref().and_then(Shape::of_waiting));
        let is_same_pod = change.keeps(|old, new| old.metadata.uid == new.metadata.uid);
        let waits_as_before = is_same_pod && old_shape == new_shape;

        let mut before = old.as_ref().and_then(seat);
        if let Some((shape, old)) = old_shape.as_ref().zip(old.as_ref()).filter(|_| !waits_as_before) {
            before = self.stop_waiting(shape, old);
        }
        if let Some((shape, new)) = new_shape.zip(new.as_ref()) {
            if !waits_as_before {
                self.queue.mark(shape.clone(), || Cause::change_to(new));
            }
            if new.spec.company.is_some() || !new.spec.claims.is_empty() {
                self.particular.insert(shape.clone());
            }
            self.waiting.entry(shape).or_default().pods.insert(turn(new), new.clone());
        }
        self.reseat(before, new.as_ref().and_then(seat));

        old.iter().filter(|_| !is_same_pod).for_each(|old| self.nominate(old, None));
        if let Some(new) = new {
            let nomination = new.status.nominated_node_name.as_deref();
            self.nominate(new, nomination.filter(|_| new.spec.node_name.is_none() && new.is_live()));
        }
    }

    /// Returns where the pod was assumed to be.
    fn stop_waiting(&mut self, shape: &Shape, pod: &Pod) -> Option<Seat> {
        let waiting = self.waiting.get_mut(shape)?;
        waiting.pods.remove(&turn(pod));
        let assumed = waiting.assumed.remove(&turn(pod));
        if waiting.pods.is_empty() {
            self.waiting.remove(shape);
            self.particular.remove(shape);
        }
        assumed
    }

    /// Moves a pod in the totals, and wakes whoever could gain by that.
    fn reseat(&mut self, before: Option<Seat>, after: Option<Seat>) {
        before.iter().for_each(|(pod, node)| self.edit().count(pod, node, -1));
        after.iter().for_each(|(pod, node)| self.edit().count(pod, node, 1));
        let takes_same_room = before.as_ref().map(room) == after.as_ref().map(room);
        if takes_same_room && before.as_ref().map(looks) == after.as_ref().map(looks) {
            return;
        }
        for (moved, _) in before.iter().chain(&after) {
            let concerns = |waiting: &Pod| {
                self.cluster.minds(waiting, moved) || waiting.claims().any(|claim| moved.claims().any(|it| it == claim))
            };
            self.wake_particular(concerns, || Cause::change_to(moved));
        }
        if let Some((pod, node)) = before.filter(|_| !takes_same_room) {
            self.room_freed(&pod, &node);
        }
    }

    fn nominate(&mut self, pod: &Arc<Pod>, node: Option<&str>) {
        let nominees = &mut self.edit().nominees;
        let old = match node {
            Some(node) => nominees.insert(pod.metadata.uid.clone(), (pod.clone(), node.to_owned())),
            None => nominees.remove(&pod.metadata.uid),
        };
        if let Some((_, old)) = old.filter(|(_, old)| Some(old.as_str()) != node) {
            self.wake_particular(|waiting| self.cluster.minds(waiting, pod), || Cause::change_to(pod));
            self.room_freed(pod, &old);
        }
    }

    fn edit(&mut self) -> &mut Cluster {
        Arc::make_mut(&mut self.cluster)
    }
}

/// Passes.
impl Ledger {
    /// The pods of `shape`, at the start of a pass. A loop reads its own writes, so by now a pod that is assumed and
    /// still waits is one whose binding failed.
    pub fn begin_pass(&mut self, shape: &Shape) -> Vec<Arc<Pod>> {
        let failed = self.waiting.get_mut(shape).map(|waiting| std::mem::take(&mut waiting.assumed));
        for (pod, node) in failed.into_iter().flat_map(BTreeMap::into_values) {
            self.edit().count(&pod, &node, -1);
            self.offer(&node, |other| other.2 != *shape);
        }
        for (node, place) in self.offers.remove(shape).unwrap_or_default() {
            self.offer(&node, |next| *next > place);
        }
        self.waiting.get(shape).map_or(Vec::new(), |waiting| waiting.pods.values().cloned().collect())
    }

    /// Refuses if another pass has booked since this one looked, as the room may be gone.
    pub fn book(&mut self, Booking { shape, version, promises }: &Booking) -> bool {
        if *version != self.version {
            return false;
        }
        self.version += 1;
        for (pod, promise) in promises {
            let Some(waiting) = self.waiting.get_mut(shape).filter(|it| it.pods.contains_key(&turn(pod))) else {
                continue;
            };
            match promise {
                Promise::Bound(node) => {
                    waiting.assumed.insert(turn(pod), (pod.clone(), node.clone()));
                    self.edit().count(pod, node, 1);
                    self.nominate(pod, None);
                }
                Promise::Nominated(node) => self.nominate(pod, Some(node)),
                Promise::Withdrawn => self.nominate(pod, None),
            }
        }
        true
    }
}

/// Waking.
impl Ledger {
    /// Those of highest priority go first.
    pub fn wake_all(&self, cause: impl Fn() -> Cause) {
        self.waiting.keys().for_each(|shape| self.queue.mark(shape.clone(), &cause));
    }

    pub fn wake_particular(&self, concerns: impl Fn(&Pod) -> bool, cause: impl Fn() -> Cause) {
        let is_concerned = |shape: &&Shape| self.sample(shape).is_some_and(&concerns);
        self.particular.iter().filter(is_concerned).for_each(|shape| self.queue.mark(shape.clone(), &cause));
    }

    fn room_freed(&mut self, gone: &Pod, node: &str) {
        if gone.spec.company.is_some() {
            let was_minded = |shape: &&Shape| self.sample(shape).is_some_and(|pod| self.cluster.minds(gone, pod));
            self.waiting
                .keys()
                .filter(was_minded)
                .for_each(|it| self.queue.mark(it.clone(), || Cause::change_to(gone)));
        }
        self.offer(node, |_| true);
    }

    /// Wakes the first shape in line that could use the room on `node`. Its pass hands the offer on, so one free place
    /// does not wake a thousand shapes.
    fn offer(&mut self, node: &str, is_next: impl Fn(&Place) -> bool) {
        let Some(site) = self.cluster.index_of(node).map(|index| &self.cluster.sites[index]) else { return };
        let lowest = site.pods.iter().map(|pod| pod.spec.priority).min().unwrap_or(i32::MAX);
        let hopeful = self.waiting.iter().filter_map(|(shape, waiting)| {
            let Pod { metadata, spec, .. } = &**waiting.pods.values().next()?;
            let has_hope = local_misfits(spec, &site.node, &site.load).is_empty()
                || (spec.priority > lowest && !spec.never_preempts);
            has_hope.then(|| (shape.priority, metadata.creation_timestamp, shape.clone()))
        });
        if let Some(place) = hopeful.filter(is_next).min() {
            self.queue.mark(place.2.clone(), || Cause::other("there is room on a node"));
            self.offers.entry(place.2.clone()).or_default().insert(node.to_owned(), place);
        }
    }

    fn sample(&self, shape: &Shape) -> Option<&Pod> {
        self.waiting.get(shape)?.pods.values().next().map(|pod| &**pod)
    }
}

impl fmt::Debug for Booking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "book room for {} pod{}", self.promises.len(), if self.promises.len() == 1 { "" } else { "s" })
    }
}

fn turn(pod: &Pod) -> Turn {
    (pod.metadata.creation_timestamp, pod.metadata.name.clone())
}

/// A pod that is being deleted holds its room until it is gone.
fn seat(pod: &Arc<Pod>) -> Option<Seat> {
    Some((pod.clone(), pod.spec.node_name.clone().filter(|_| !pod.is_finished())?))
}

fn room((pod, node): &Seat) -> impl PartialEq {
    (node, &pod.metadata.uid, &pod.spec.requests)
}

/// What the rules of other pods go by. They are not woken for a pod that is only assumed, as its binding may fail.
fn looks((pod, _): &Seat) -> impl PartialEq {
    (&pod.metadata.labels, pod.metadata.is_deleting(), pod.spec.node_name.is_some())
}
