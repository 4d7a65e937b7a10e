//! Says when the machine is short of memory, disk or process IDs, and then evicts pods, one at a time.
//!
//! Nodes that share a machine share its shortage, so they hold an auction. Each shows its worst pod in an annotation,
//! and waits for the others to do so. Only the node with the worst of all evicts, and then the machine is measured again.

mod bid;
mod shortage;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skiff_control::api::{self, JSON};
use skiff_control::{BoxError, Cache, Event, LocalAction, Loop, Plan, Queue, Reporter};
use skiff_cri::{PodId, Runtime};
use skiff_model::{Condition, Conditions, Key, Kind, Timestamp, after};

use self::bid::{BID_ANNOTATION, Bid, Tenant};
pub use self::shortage::{Resource, Thresholds};
use crate::node::Node;
use crate::pod::Verdict;
use crate::pods::Pods;
use crate::{clean_up, disk};

/// From here up are the priorities of pods that the cluster itself needs.
pub const CRITICAL_PRIORITY: i32 = 2_000_000_000;
const CHECK_SECONDS: i64 = 3;
/// Long enough for every node to have made a check.
const AUCTION_SECONDS: i64 = CHECK_SECONDS + 1;
/// The runtime measures what containers wrote only every 10 seconds, and older figures might blame the wrong pod.
const FRESH_DISK_FIGURES_SECONDS: i64 = 13;
/// A condition outlasts its shortage by this, so that pods are not sent straight back to cause another.
const CAUTION_SECONDS: i64 = 30;
/// The machine cannot wait for a pod's own grace period.
const GRACE_SECONDS: i64 = 2;

pub fn start(control: &skiff_control::Runtime, nodes: Cache<Node>, pods: Pods, runtime: Arc<dyn Runtime>) {
    let (queue, (last_short, short_since)) = (Queue::following(&nodes), Default::default());
    control.start(queue, Pressure { control: control.clone(), nodes, pods, runtime, last_short, short_since });
}

struct Pressure {
    control: skiff_control::Runtime,
    nodes: Cache<Node>,
    pods: Pods,
    runtime: Arc<dyn Runtime>,
    last_short: Mutex<BTreeMap<Resource, Timestamp>>,
    /// What is most urgently short now, and since when.
    short_since: Mutex<Option<(Resource, Timestamp)>>,
}

struct Observed {
    node: Arc<Node>,
    is_simulated: bool,
    last_short: BTreeMap<Resource, Timestamp>,
    shortage: Option<Shortage>,
}

/// The most urgent one that there is now.
struct Shortage {
    resource: Resource,
    since: Timestamp,
    /// The node's pods that have not finished.
    tenants: Vec<Tenant>,
    /// The bids of the machine's other nodes.
    rivals: Vec<Bid>,
}

#[derive(Debug, PartialEq)]
enum Relief {
    FreeDisk,
    Evict(PodId, String),
}

impl Loop<Relief> for Pressure {
    const NAME: &str = "pressure";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(node) = self.nodes.get(key) else { return Ok(None) };
        let machine = &self.pods.machine;
        let short =
            machine.pod_dir.as_ref().map(|dir| machine.thresholds.crossed(dir)).transpose()?.unwrap_or_default();
        self.last_short.lock().extend(short.iter().map(|&resource| (resource, self.control.now())));
        let ongoing = self.short_since.lock().filter(|(resource, _)| short.first() == Some(resource));
        let current = ongoing.or(short.first().map(|&resource| (resource, self.control.now())));
        *self.short_since.lock() = current;
        let shortage = match current {
            Some((resource, since)) => Some(Shortage {
                resource,
                since,
                tenants: self.tenants(resource).await?,
                rivals: self.rivals(&node).await?,
            }),
            None => None,
        };
        let last_short = self.last_short.lock().clone();
        self.pods.pressures.send_replace(pressures(&last_short, self.control.now()));
        Ok(Some(Observed { node, is_simulated: machine.is_simulated(), last_short, shortage }))
    }

    fn compare(Observed { node, is_simulated, last_short, shortage }: &Observed, now: Timestamp) -> Plan<Relief> {
        let mut plan = Plan::new();
        if !is_simulated {
            plan.look_again_at(after(now, CHECK_SECONDS));
        }
        let mut status = Status { conditions: node.status.conditions.clone() };
        let pressures = pressures(last_short, now);
        for resource in Resource::ALL {
            status.conditions.set(resource.condition(pressures.contains(&resource)), now);
        }
        let reported = Status { conditions: node.status.conditions.clone() };
        if !node.counts_as_lost() && plan.set_status(node, &reported, status).is_some() {
            // The write brings another pass.
            return plan;
        }

        let standing = Bid::of(&node.metadata);
        let bid = shortage.as_ref().and_then(|shortage| relieve(&mut plan, shortage, standing.clone(), now));
        if bid != standing {
            let text = bid.map(|bid| json!(bid).to_string());
            plan.patch(node, json!({"metadata": {"annotations": {BID_ANNOTATION: text}}}), "its worst pod has changed");
        }
        if shortage.as_ref().is_some_and(|shortage| shortage.resource == Resource::Disk) {
            plan.local(Relief::FreeDisk, "the disk is nearly full");
        }
        plan
    }

    fn reporter(&self) -> Reporter {
        crate::reporter(&self.pods.machine)
    }
}

fn pressures(last_short: &BTreeMap<Resource, Timestamp>, now: Timestamp) -> Vec<Resource> {
    last_short.iter().filter(|(_, time)| now < after(**time, CAUTION_SECONDS)).map(|(resource, _)| *resource).collect()
}

/// Gives the bid that the node should show.
fn relieve(plan: &mut Plan<Relief>, shortage: &Shortage, standing: Option<Bid>, now: Timestamp) -> Option<Bid> {
    let Shortage { resource, since, tenants, rivals } = shortage;
    let won = standing.as_ref().filter(|bid| bid.has_won);
    if let Some(victim) = won.and_then(|bid| tenants.iter().find(|tenant| tenant.metadata.uid == bid.pod_uid)) {
        evict(plan, victim, *resource, now);
        return standing;
    }
    if *resource == Resource::Disk && !plan.is_due(after(*since, FRESH_DISK_FIGURES_SECONDS), now) {
        return None;
    }
    let worst = tenants.iter().filter_map(|tenant| tenant.bid(*resource, now)).max()?;
    // A bid is not raised, or two growing pods could outbid each other for ever.
    let Some(mut bid) = standing.filter(|bid| bid.pod_uid == worst.pod_uid) else { return Some(worst) };
    bid.has_won = plan.is_due(after(bid.since, AUCTION_SECONDS), now) && rivals.iter().all(|rival| *rival < bid);
    Some(bid)
}

fn evict(plan: &mut Plan<Relief>, victim: &Tenant, resource: Resource, now: Timestamp) {
    let message = victim.explain(resource);
    if !victim.status.conditions.is_true("DisruptionTarget") {
        let mut status = victim.status.clone();
        status.conditions.set(Condition::new("DisruptionTarget", true, "TerminationByKubelet", &message), now);
        if let Some(write) = plan.set_status(victim, &victim.status, status) {
            write.on_success(Event::warning(victim, "Evicted", &message));
        }
    }
    plan.local(Relief::Evict(victim.id(), message), "it is the machine's worst pod");
}

/// Shortages are rare, so these two ask the API server, and no cache is kept for them.
impl Pressure {
    async fn tenants(&self, resource: Resource) -> Result<Vec<Tenant>, BoxError> {
        let machine = &self.pods.machine;
        let unfinished = format!("spec.nodeName={},status.phase!=Failed,status.phase!=Succeeded", machine.name);
        let path = format!("{}?{}", Kind::POD.collection_path(""), api::query(&[("fieldSelector", &unfinished)]));
        let mut tenants = self.control.api().get::<List<Tenant>>(&path, JSON).await?.items;
        let stats = self.runtime.stats().await?;
        for tenant in &mut tenants {
            let own = stats.iter().filter(|stats| stats.pod.uid == tenant.metadata.uid);
            tenant.usage = match resource {
                Resource::Memory => own.map(|stats| stats.memory_bytes).sum(),
                Resource::Disk => {
                    let layers: u64 = own.map(|stats| stats.disk_bytes).sum();
                    layers + disk::used_by(machine.folder_of(&tenant.metadata.uid).unwrap_or_default()).await
                }
                Resource::ProcessIds => 0,
            };
        }
        Ok(tenants)
    }

    async fn rivals(&self, own: &Node) -> Result<Vec<Bid>, BoxError> {
        let nodes = self.control.api().get::<List<Node>>(&Kind::NODE.collection_path(""), JSON).await?.items;
        let boot = |node: &Node| -> Option<Value> { node.status.facts.get("nodeInfo")?.get("bootID").cloned() };
        let is_rival = |node: &&Node| {
            node.metadata.uid != own.metadata.uid && boot(node) == boot(own) && node.status.conditions.is_true("Ready")
        };
        Ok(nodes.iter().filter(is_rival).filter_map(|node| Bid::of(&node.metadata)).collect())
    }
}

impl LocalAction<Pressure> for Relief {
    async fn perform(self, Pressure { pods, runtime, .. }: &Pressure) -> Result<(), BoxError> {
        match self {
            Self::FreeDisk => clean_up::free_disk(pods, &**runtime).await?,
            Self::Evict(pod, message) => pods.end(pod, eviction(message)),
        }
        Ok(())
    }
}

pub fn eviction(message: String) -> Verdict {
    Verdict { reason: "Evicted".into(), message, grace_seconds: Some(GRACE_SECONDS) }
}

/// The part of a node's or a pod's status that this loop writes.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

#[derive(Deserialize)]
struct List<T> {
    items: Vec<T>,
}
