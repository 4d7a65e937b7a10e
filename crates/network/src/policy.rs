//! Keeps a node's rules such that its pods get only the connections that NetworkPolicies allow.
//!
//! Until there is a policy, there are no rules, and the cluster's pods are not even watched.

mod script;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use skiff_control::{BoxError, Cache, Cause, LocalAction, Loop, Plan, Queue, Runtime};
use skiff_model::service::Protocol;
use skiff_model::{ContainerPort, Labels, Pod, Revision, Timestamp};
use tokio::sync::watch;

use self::view::{Namespace, NetworkPolicy};
use crate::nft;

/// The loop's one key.
const RULES: &str = "rules";

/// The gateway is no pod, but policies can name its two jobs as if they were pods in `kube-system`.
pub struct StandIn {
    pub label: (&'static str, &'static str),
    pub ports: &'static [(&'static str, Protocol, u16)],
    pub address: Ipv4Addr,
}

/// Clones share everything.
#[derive(Clone)]
pub struct Policies(Arc<Shared>);

struct Shared {
    runtime: Runtime,
    queue: Queue<&'static str>,
    node: String,
    stand_ins: Vec<StandIn>,
    policies: Cache<NetworkPolicy>,
    peers: OnceLock<(Cache<Pod>, Cache<Namespace>)>,
    /// The latest pod to have each of this node's addresses, which the API may not know yet.
    newcomers: Mutex<BTreeMap<Ipv4Addr, Newcomer>>,
    /// How many pods have asked to be covered.
    asked: Mutex<u64>,
    /// The rules in the kernel, and how many of those pods they cover.
    installed: watch::Sender<(Option<Arc<str>>, u64)>,
}

impl Policies {
    pub fn start(runtime: &Runtime, node: &str, stand_ins: Vec<StandIn>) -> Policies {
        let (queue, policies) = (Queue::default(), runtime.cache());
        queue.follow(&policies, |_: &NetworkPolicy| [RULES]);
        queue.mark(RULES, || Cause::other("rules may be left from before"));
        let (runtime, node, (peers, newcomers, asked, installed)) = (runtime.clone(), node.into(), Default::default());
        let this = Policies(Arc::new(Shared {
            runtime,
            queue,
            node,
            stand_ins,
            policies,
            peers,
            newcomers,
            asked,
            installed,
        }));
        this.0.runtime.start(this.0.queue.clone(), this.clone());
        this
    }

    /// Returns once every policy that is older than the pod applies to it. None of its containers may start before.
    pub async fn cover(&self, uid: &str, revision: Revision, address: Ipv4Addr) {
        let Shared { runtime, policies, .. } = &*self.0;
        let newcomer = |is_covered| Newcomer { uid: uid.into(), is_covered };
        // A container that restarts need not wait again, and so can even while the API server is away.
        if self.0.newcomers.lock().get(&address) == Some(&newcomer(true)) {
            return;
        }
        self.0.newcomers.lock().insert(address, newcomer(false));
        runtime.catch_up_on(policies, revision).await;
        if !policies.all().is_empty() {
            self.await_rules(revision).await;
        }
        self.0.newcomers.lock().insert(address, newcomer(true));
    }

    async fn await_rules(&self, revision: Revision) {
        self.0.runtime.catch_up_on(&self.peers().0, revision).await;
        let ticket = {
            let mut asked = self.0.asked.lock();
            *asked += 1;
            *asked
        };
        self.0.queue.mark(RULES, || Cause::other("a pod is about to start"));
        // The sender is ours, so it cannot be gone.
        let _ = self.0.installed.subscribe().wait_for(|(_, covered)| *covered >= ticket).await;
    }

    fn peers(&self) -> &(Cache<Pod>, Cache<Namespace>) {
        self.0.peers.get_or_init(|| {
            let (pods, namespaces, queue) =
                (self.0.runtime.cache::<Pod>(), self.0.runtime.cache(), self.0.queue.clone());
            queue.follow(&namespaces, |_: &Namespace| [RULES]);
            pods.on_change(move |change| {
                let facts = |pod: &Pod| {
                    (pod.metadata.uid.clone(), pod.metadata.labels.clone(), pod.status.pod_ip, pod.is_finished())
                };
                if !change.keeps(|old, new| facts(old) == facts(new)) {
                    queue.mark(RULES, || Cause::other("a pod's labels or address changed"));
                }
            });
            (pods, namespaces)
        })
    }

    fn members(&self, pods: &Cache<Pod>) -> Vec<Member> {
        let pods: Vec<_> = pods.all().into_iter().filter(|pod| !pod.spec.host_network && !pod.is_finished()).collect();
        let is_local = |pod: &Pod| pod.spec.node_name.as_ref() == Some(&self.0.node);
        let newcomers = self.0.newcomers.lock();
        let mut members = BTreeMap::new();
        for pod in &pods {
            if let Some(IpAddr::V4(address)) = pod.status.pod_ip {
                members.insert(address, pod);
            }
        }
        let local: BTreeMap<_, _> =
            pods.iter().filter(|pod| is_local(pod)).map(|pod| (&pod.metadata.uid, pod)).collect();
        members.extend(newcomers.iter().filter_map(|(address, newcomer)| Some((*address, *local.get(&newcomer.uid)?))));
        let stand_in = |StandIn { label: (key, value), ports, address }: &StandIn| {
            let mut pod = Pod::default();
            pod.spec.named_ports =
                ports.iter().map(|&(name, protocol, number)| ContainerPort::named(name, protocol, number)).collect();
            (pod.metadata.namespace, pod.metadata.labels) =
                ("kube-system".into(), [((*key).into(), (*value).into())].into_iter().collect());
            Member { address: *address, is_local: false, pod: pod.into() }
        };
        let real =
            members.into_iter().map(|(address, pod)| Member { address, is_local: is_local(pod), pod: pod.clone() });
        real.chain(self.0.stand_ins.iter().map(stand_in)).collect()
    }
}

#[derive(PartialEq)]
struct Newcomer {
    uid: String,
    is_covered: bool,
}

/// A pod with an address of its own.
struct Member {
    pod: Arc<Pod>,
    address: Ipv4Addr,
    is_local: bool,
}

#[derive(Default)]
pub struct Observed {
    policies: Vec<Arc<NetworkPolicy>>,
    members: Vec<Member>,
    namespaces: BTreeMap<String, Labels>,
    installed: Option<Arc<str>>,
    asked: u64,
}

impl Loop<Install> for Policies {
    const NAME: &str = "network-policy";
    type Key = &'static str;
    type Observed = Observed;

    async fn observe(&self, _: &&str) -> Result<Option<Observed>, BoxError> {
        let (asked, installed) = (*self.0.asked.lock(), self.0.installed.borrow().0.clone());
        let mut observed = Observed { policies: self.0.policies.all(), installed, asked, ..Observed::default() };
        // Rules from half-filled caches would leave pods open.
        if let Some(newest) = observed.policies.iter().map(|policy| policy.metadata.resource_version).max() {
            let (pods, namespaces) = self.peers();
            tokio::join!(self.0.runtime.catch_up_on(pods, newest), self.0.runtime.catch_up_on(namespaces, newest));
            observed.members = self.members(pods);
            observed.namespaces =
                namespaces.all().iter().map(|it| (it.metadata.name.clone(), (*it.metadata.labels).clone())).collect();
        }
        Ok(Some(observed))
    }

    fn compare(observed: &Observed, _: Timestamp) -> Plan<Install> {
        let script: Arc<str> = script::write(observed).into();
        let is_new = observed.installed.as_ref() != Some(&script);
        let mut plan = Plan::measuring("rule sets", 1, usize::from(!is_new));
        plan.local(Install { script, is_new, covers: observed.asked }, "policies or pods have changed");
        plan
    }
}

pub struct Install {
    script: Arc<str>,
    is_new: bool,
    covers: u64,
}

impl LocalAction<Policies> for Install {
    async fn perform(self, policies: &Policies) -> Result<(), BoxError> {
        if self.is_new {
            nft::run(self.script.clone()).await?;
        }
        policies.0.installed.send_replace((Some(self.script), self.covers));
        Ok(())
    }
}

impl std::fmt::Debug for Install {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(if self.is_new { "replace the rules" } else { "keep the rules" })
    }
}
