//! Keeps one pod of the current template on each eligible node.

mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skiff_control::{BoxError, Cache, Cause, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Meta, Node, Pod, Timestamp, after};

use self::view::{DaemonSet, Status, StrategyType};
use crate::workload::{Claim, ControllerRevision, History, PodPlan, REVISION_LABEL, wake_owners};

/// A pod that has ended is kept until it is this old, so that a node which rejects it is not asked without pause.
const SECONDS_BETWEEN_TRIES: i64 = 10;

pub fn start(runtime: &Runtime) {
    let (sets, pods, revisions, nodes) = (runtime.cache(), runtime.cache(), runtime.cache(), runtime.cache());
    let queue = Queue::following(&sets);
    wake_owners(&queue, &sets, &pods);
    wake_owners(&queue, &sets, &revisions);
    wake_when_nodes_change(queue.clone(), sets.clone(), &nodes);
    runtime.start(queue, DaemonSets { sets, pods, revisions, nodes });
}

fn wake_when_nodes_change(queue: Queue, sets: Cache<DaemonSet>, nodes: &Cache<Node>) {
    nodes.on_change(move |change| {
        if let Some(node) = change.versions().last().filter(|_| !change.keeps(Node::offers_same_as)) {
            sets.all().iter().for_each(|set| queue.mark(set.metadata.key(), || Cause::change_to(node)));
        }
    });
}

struct DaemonSets {
    sets: Cache<DaemonSet>,
    pods: Cache<Pod>,
    revisions: Cache<ControllerRevision>,
    nodes: Cache<Node>,
}

struct Observed {
    set: Arc<DaemonSet>,
    pods: Claim<Pod>,
    history: History,
    nodes: Vec<Arc<Node>>,
}

impl Loop for DaemonSets {
    const NAME: &str = "daemonset";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(set) = self.sets.get(key) else { return Ok(None) };
        Ok(Some(Observed {
            pods: Claim::observe(&*set, &self.pods),
            history: History::observe(&*set, &self.revisions),
            nodes: self.nodes.all(),
            set,
        }))
    }

    fn compare(Observed { set, pods, history, nodes }: &Observed, now: Timestamp) -> Plan {
        if set.metadata.is_deleting() {
            return Plan::new();
        }
        if let Some(transfers) = pods.transfers(&**set).or_else(|| history.revisions.transfers(&**set)) {
            return transfers;
        }
        let Some(current) = history.latest(&**set) else {
            return history.begin(&**set);
        };
        let hash = hash_of(&current.metadata);
        let survey = Survey::new(set, hash, &pods.owned, nodes);
        let status = status(set, &survey, now);
        let mut plan = Plan::measuring("nodes with a current pod", survey.posts.len(), status.updated_number_scheduled);

        let (vacant, outdated) = staff(set, &survey.posts, now);
        let new_pods = vacant.into_iter().map(|node| set.new_pod(node, hash).into());
        let ended = pods.owned.iter().map(Arc::as_ref).filter(|pod| pod.is_finished() && !pod.metadata.is_deleting());
        let may_retry = |pod: &&Pod| plan.is_due(after(pod.metadata.creation_timestamp, SECONDS_BETWEEN_TRIES), now);
        let ended: Vec<_> = ended.filter(may_retry).collect();
        plan.delete_pods(set, ended, "it has ended, and a daemon must run");
        plan.delete_pods(set, survey.unwanted, "its node should not run it");
        plan.delete_pods(set, outdated, "it is of an old template");
        plan.create_pods(set, new_pods, "the node has no current pod");

        let in_use: BTreeSet<_> = pods.owned.iter().map(|pod| hash_of(&pod.metadata)).collect();
        history.tidy(&mut plan, &**set, |revision| in_use.contains(hash_of(revision)));
        plan.set_status(set, &set.status, status);
        plan.await_availability(pods.owned.iter().map(Arc::as_ref), set.spec.min_ready_seconds, now);
        plan
    }
}

fn hash_of(pod_or_revision: &Meta) -> &str {
    pod_or_revision.label(REVISION_LABEL).unwrap_or_default()
}

/// The DaemonSet's pods, sorted by node.
struct Survey<'a> {
    posts: Vec<Post<'a>>,
    /// Second copies, and pods on nodes that are gone or that they must leave.
    unwanted: Vec<&'a Pod>,
    /// How many nodes have a pod that would not be put there now.
    misscheduled: usize,
}

/// A node that should run the pod.
struct Post<'a> {
    node: &'a str,
    current: Option<&'a Pod>,
    old: Option<&'a Pod>,
    /// Whether it has no pod at all, not even one that is on its way out.
    is_clear: bool,
}

impl<'a> Survey<'a> {
    fn new(set: &DaemonSet, hash: &str, pods: &'a [Arc<Pod>], nodes: &'a [Arc<Node>]) -> Self {
        let mut by_node: BTreeMap<_, Vec<&Pod>> = BTreeMap::new();
        for pod in pods {
            by_node.entry(pod.spec.node_name.as_deref().or(pod.spec.placement.pinned_node())).or_default().push(pod);
        }
        let mut survey = Self { posts: Vec::new(), unwanted: Vec::new(), misscheduled: 0 };
        let demands = set.demands();
        for node in nodes {
            let mut pods = by_node.remove(&Some(node.metadata.name.as_str())).unwrap_or_default();
            let is_clear = pods.is_empty();
            pods.retain(|pod| pod.is_live());
            if demands.may_start_on(node) {
                pods.sort_by_key(|pod| pod.metadata.creation_timestamp);
                let mut take_oldest = |is_current| {
                    let index = pods.iter().position(|pod| (hash_of(&pod.metadata) == hash) == is_current);
                    index.map(|index| pods.remove(index))
                };
                survey.posts.push(Post {
                    node: &node.metadata.name,
                    current: take_oldest(true),
                    old: take_oldest(false),
                    is_clear,
                });
                survey.unwanted.extend(pods);
            } else if !pods.is_empty() {
                survey.misscheduled += 1;
                survey.unwanted.extend(pods.into_iter().filter(|_| !demands.may_stay_on(node)));
            }
        }
        survey.unwanted.extend(by_node.into_values().flatten().filter(|pod| pod.is_live()));
        survey
    }
}

/// The nodes that get a new pod now, and the old pods that go now.
///
/// With `maxSurge` a new pod starts beside the old one, which goes when it is available. Without, the old one goes
/// first. Either way only so many nodes may be in mid-change, but a broken pod is replaced at once.
fn staff<'a>(set: &DaemonSet, posts: &[Post<'a>], now: Timestamp) -> (Vec<&'a str>, Vec<&'a Pod>) {
    let strategy = &set.spec.update_strategy;
    let surge = strategy.rolling_update.max_surge.rounded_up(posts.len());
    let limit = if surge > 0 { surge } else { strategy.rolling_update.max_unavailable.rounded_up(posts.len()).max(1) };
    let is_available = |pod: &Pod| pod.is_available(set.spec.min_ready_seconds, now);

    let (mut vacant, mut outdated, mut broken, mut working) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut changing = 0;
    for post in posts {
        match (post.current, post.old) {
            (None, None) => {
                vacant.extend(post.is_clear.then_some(post.node));
                changing += usize::from(surge == 0);
            }
            (Some(current), None) => changing += usize::from(surge == 0 && !is_available(current)),
            (Some(current), Some(old)) if is_available(current) => outdated.push(old),
            (Some(_), Some(old)) => {
                outdated.extend((surge == 0 || !old.is_ready()).then_some(old));
                changing += 1;
            }
            (None, Some(_)) if strategy.r#type == StrategyType::OnDelete => {}
            (None, Some(old)) if is_available(old) => working.push((post.node, old)),
            (None, Some(old)) => broken.push((post.node, old)),
        }
    }
    working.truncate(limit.saturating_sub(changing + broken.len()));
    for (node, old) in broken.into_iter().chain(working) {
        if surge > 0 { vacant.push(node) } else { outdated.push(old) }
    }
    (vacant, outdated)
}

fn status(set: &DaemonSet, survey: &Survey, now: Timestamp) -> Status {
    // While a node has two pods, the old one speaks for it.
    let pods = survey.posts.iter().filter_map(|post| post.old.or(post.current));
    let available = pods.clone().filter(|pod| pod.is_available(set.spec.min_ready_seconds, now)).count();
    Status {
        observed_generation: set.metadata.generation,
        desired_number_scheduled: survey.posts.len(),
        current_number_scheduled: pods.clone().count(),
        updated_number_scheduled: survey
            .posts
            .iter()
            .filter(|post| post.current.is_some() && post.old.is_none())
            .count(),
        number_misscheduled: survey.misscheduled,
        number_ready: pods.filter(|pod| pod.is_ready()).count(),
        number_available: available,
        number_unavailable: survey.posts.len() - available,
        collision_count: set.status.collision_count,
    }
}

#[cfg(test)]
mod tests;
