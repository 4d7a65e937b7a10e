//! A NetworkPolicy, and the little of a Namespace that it can ask about.

use ipnet::IpNet;
use serde::Deserialize;
use skiff_model::service::{Port, Protocol};
use skiff_model::{Kind, LabelSelector, Meta, object};

#[derive(Deserialize)]
pub struct NetworkPolicy {
    pub metadata: Meta,
    pub spec: Spec,
}
object!(NetworkPolicy, Kind::NETWORK_POLICY);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub pod_selector: LabelSelector,
    pub policy_types: Vec<Direction>,
    pub ingress: Vec<Rule>,
    pub egress: Vec<Rule>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Direction {
    Ingress,
    Egress,
}

/// An empty list allows any peer, or any port.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Rule {
    #[serde(rename = "from", alias = "to")]
    pub peers: Vec<Peer>,
    pub ports: Vec<Ports>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Peer {
    pub pod_selector: Option<LabelSelector>,
    /// Without it, the pods are those of the policy's own namespace.
    pub namespace_selector: Option<LabelSelector>,
    pub ip_block: Option<Block>,
}

#[derive(Deserialize)]
pub struct Block {
    pub cidr: IpNet,
    #[serde(default)]
    pub except: Vec<IpNet>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ports {
    #[serde(default)]
    pub protocol: Protocol,
    pub port: Option<Port>,
    pub end_port: Option<u16>,
}

#[derive(Deserialize)]
pub struct Namespace {
    pub metadata: Meta,
}
object!(Namespace, Kind::NAMESPACE);
