//! An example operator: gives each SubPool as many nodes as it asks for, and hands them back when it is deleted.

mod pool;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use skiff_control::{BoxError, Cache, Finder, Loop, Plan, Queue, Runtime, component};
use skiff_model::{Clock, Condition, Effect, Key, Node, Random, Taint, Timestamp};

use crate::pool::{Access, Status, SubPool};

/// The key of the label, and of the taint, that name a node's pool.
const MEMBER: &str = "example.com/subpool";
/// A pool doesn't own its nodes, so the garbage collector cannot clean up after it. This holds it until we have.
const FINALIZER: &str = "example.com/release-nodes";

/// Runs the SubPool operator
#[derive(clap::Parser)]
pub struct Options {
    /// How to reach the API server, and as whom
    #[arg(long, value_name = "FILE", env = "KUBECONFIG")]
    pub kubeconfig: PathBuf,
}

pub fn main(options: Options) -> anyhow::Result<()> {
    component::run(async {
        let client = skiff_control::connect(&options.kubeconfig).await?;
        let runtime = Runtime::new("subpool-operator", client, Clock::System, Random::from_os());
        start(&runtime);
        match runtime.run().await {}
    })
}

fn start(runtime: &Runtime) {
    let (pools, nodes) = (runtime.cache::<SubPool>(), runtime.cache::<Node>());
    let (queue, all) = (Queue::following(&pools), pools.clone());
    // A member concerns its pool. A free node concerns any that may be waiting for one.
    queue.follow(&nodes, move |node: &Node| match node.metadata.label(MEMBER) {
        Some(pool) => vec![Key::cluster_wide(pool)],
        None => all.all().iter().map(|pool| pool.metadata.key()).collect(),
    });
    let nodes_of = nodes.index_by(|node| [node.metadata.label(MEMBER).unwrap_or_default().to_owned()]);
    runtime.start(queue, Operator { pools, nodes_of });
}

struct Operator {
    pools: Cache<SubPool>,
    /// By the name of their pool, which is empty for the free ones.
    nodes_of: Box<Finder<Node>>,
}

struct Observed {
    pool: Arc<SubPool>,
    members: Vec<Arc<Node>>,
    free: Vec<Arc<Node>>,
}

impl Loop for Operator {
    const NAME: &str = "subpool";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let observed = |pool| Observed { pool, members: (self.nodes_of)(&key.name), free: (self.nodes_of)("") };
        Ok(self.pools.get(key).map(observed))
    }

    /// A patch holds only if its object is as we saw it, so two pools cannot both take one node.
    fn compare(Observed { pool, members, free }: &Observed, now: Timestamp) -> Plan {
        let meta = &pool.metadata;
        let wanted = if meta.is_deleting() { 0 } else { pool.spec.size };
        let mut plan = Plan::measuring("nodes", wanted, members.len());

        if !meta.is_deleting() && !meta.has_finalizer(FINALIZER) {
            let finalizers = [&meta.finalizers[..], &[FINALIZER.into()]].concat();
            plan.patch(pool, json!({"metadata": {"finalizers": finalizers}}), "it is about to have nodes");
        }
        for node in free.iter().filter(|node| node.is_ready()).take(wanted.saturating_sub(members.len())) {
            plan.patch(node, membership(node, Some(pool)), "the pool has too few nodes");
        }
        for node in members.iter().skip(wanted) {
            plan.patch(node, membership(node, None), "the pool has too many nodes");
        }

        if !meta.is_deleting() {
            plan.set_status(pool, &pool.status, status(pool, members, now));
        } else if members.is_empty() && meta.has_finalizer(FINALIZER) {
            let finalizers = meta.finalizers_without(FINALIZER);
            plan.patch(pool, json!({"metadata": {"finalizers": finalizers}}), "its nodes are free");
        }
        plan
    }
}

/// The patch that puts a node in a pool, or in none.
fn membership(node: &Node, pool: Option<&SubPool>) -> serde_json::Value {
    let mut taints: Vec<_> = node.spec.taints.iter().filter(|taint| taint.key != MEMBER).cloned().collect();
    if let Some(pool) = pool.filter(|pool| pool.spec.access == Access::Exclusive) {
        let value = pool.metadata.name.clone();
        taints.push(Taint { key: MEMBER.into(), value, effect: Effect::NoSchedule, time_added: None });
    }
    json!({"metadata": {"labels": {MEMBER: pool.map(|pool| &pool.metadata.name)}}, "spec": {"taints": taints}})
}

fn status(pool: &SubPool, members: &[Arc<Node>], now: Timestamp) -> Status {
    let ready = members.iter().filter(|node| node.is_ready()).count();
    let (is_full, message) = (ready >= pool.spec.size, format!("{ready} of {} nodes are ready", pool.spec.size));
    let condition = Condition::new("Ready", is_full, if is_full { "Full" } else { "TooFewNodes" }, message);
    let mut conditions = pool.status.conditions.clone();
    conditions.set(Condition { observed_generation: Some(pool.metadata.generation), ..condition }, now);
    Status { size: members.len(), conditions }
}
