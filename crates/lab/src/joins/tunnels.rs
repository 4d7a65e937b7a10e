//! Gives each joined node a number, and keeps a VXLAN link to its machine as a port of the hub's bridge.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use skiff_control::{BoxError, Cache, Cause, LocalAction, Loop, Plan, Queue, Runtime};
use skiff_model::Timestamp;
use skiff_network::{Netlink, Subnets};

use super::{Node, numbered, tunnel_id};
use crate::namespaces::in_network_of;
use crate::settings::Tunnel;
use crate::supervisor::{BRIDGE, tunnel_link};

/// The loop's one key.
const ALL: &str = "tunnels";
/// The bridge's, which a port with less would lower. The far end has less, and so its TCP peers send no more.
const MTU: u32 = 1500;

pub fn start(runtime: &Runtime, subnets: Subnets, hub: File) -> anyhow::Result<()> {
    let (nodes, queue) = (runtime.cache::<Node>(), Queue::default());
    queue.follow(&nodes, |node: &Node| node.machine().map(|_| ALL));
    queue.mark(ALL, || Cause::other("links may be left from before"));
    let (on_host, in_hub) = (Netlink::open()?, in_network_of(&hub, || Ok(Netlink::open()?))?);
    runtime.start(queue, Tunnels { nodes, subnets, hub, on_host, in_hub, made: Mutex::default() });
    Ok(())
}

/// A hub can linger for minutes after its end, and its links would keep the next from making its own.
pub async fn remove_all(hub: &File) -> anyhow::Result<()> {
    let in_hub = in_network_of(hub, || Ok(Netlink::open()?))?;
    for number in Subnets::JOINED {
        in_hub.remove(&tunnel_link(number)).await?;
    }
    Ok(())
}

pub struct Tunnels {
    nodes: Cache<Node>,
    subnets: Subnets,
    hub: File,
    on_host: Netlink,
    in_hub: Netlink,
    made: Mutex<Links>,
}

/// For each number, where its link leads, if it has one. A number that is missing may have any.
type Links = BTreeMap<u16, Option<Tunnel>>;

pub struct Observed {
    pub nodes: Vec<Arc<Node>>,
    pub subnets: Subnets,
    pub made: Links,
}

impl Loop<Lead> for Tunnels {
    const NAME: &str = "tunnel";
    type Key = &'static str;
    type Observed = Observed;

    async fn observe(&self, _: &&str) -> Result<Option<Observed>, BoxError> {
        Ok(Some(Observed { nodes: self.nodes.all(), subnets: self.subnets, made: self.made.lock().clone() }))
    }

    fn compare(Observed { nodes, subnets, made }: &Observed, _: Timestamp) -> Plan<Lead> {
        let (mut plan, joined) = (Plan::new(), numbered(nodes.iter().map(Arc::as_ref), *subnets));
        let newcomers = nodes.iter().filter(|node| node.machine().is_some() && node.spec.pods.is_none());
        for (node, number) in newcomers.zip(Subnets::JOINED.filter(|number| !joined.contains_key(number))) {
            let pods = subnets.pods(number);
            plan.patch(node, json!({"spec": {"podCIDR": pods, "podCIDRs": [pods]}}), "it has no addresses");
        }
        for number in Subnets::JOINED {
            let to = joined
                .get(&number)
                .and_then(|node| Some(Tunnel { machine: node.machine()?, id: tunnel_id(&node.metadata.uid) }));
            if made.get(&number) != Some(&to) {
                plan.local(Lead { number, to }, "the link does not lead to the node's machine");
            }
        }
        plan
    }
}

/// Has a number's link lead to a machine, or removes it.
#[derive(Debug, PartialEq)]
pub struct Lead {
    pub number: u16,
    pub to: Option<Tunnel>,
}

impl LocalAction<Tunnels> for Lead {
    async fn perform(self, Tunnels { subnets, hub, on_host, in_hub, made, .. }: &Tunnels) -> Result<(), BoxError> {
        let (Self { number, to }, link) = (&self, tunnel_link(self.number));
        made.lock().remove(number);
        in_hub.remove(&link).await?;
        if let Some(Tunnel { machine, id }) = to {
            on_host.add_vxlan(&link, hub.as_fd(), *id, *machine, MTU).await?;
            in_hub.join_bridge(&link, BRIDGE).await?;
            in_hub.route(subnets.pods(*number), subnets.node(*number).addr()).await?;
        }
        made.lock().insert(*number, *to);
        Ok(())
    }
}
