//! A Service, as the loops that give it endpoints, rules and names see it.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;

use crate::{Kind, LabelSelector, Labels, Meta, object};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    pub metadata: Meta,
    pub spec: ServiceSpec,
    pub status: Balanced,
}
object!(
    Service,
    Kind::SERVICE,
    fn selector(&self) -> Option<&LabelSelector> {
        self.spec.selector.as_ref().filter(|_| self.spec.r#type != ServiceType::ExternalName)
    }
);

impl Service {
    /// `None` for a headless Service and for an ExternalName.
    pub fn address(&self) -> Option<Ipv4Addr> {
        self.spec.cluster_ip.parse().ok()
    }

    pub fn is_headless(&self) -> bool {
        self.spec.cluster_ip == "None"
    }

    /// For how long a client stays with one endpoint, if it does.
    pub fn affinity_seconds(&self) -> Option<u32> {
        Some(self.spec.session_affinity_config.as_ref()?.client_ip.timeout_seconds)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    pub r#type: ServiceType,
    /// `None` if the user names the endpoints.
    #[serde(deserialize_with = "from_labels")]
    pub selector: Option<LabelSelector>,
    pub ports: Vec<ServicePort>,
    #[serde(rename = "clusterIP")]
    cluster_ip: String,
    #[serde(rename = "externalIPs")]
    pub external_ips: Vec<IpAddr>,
    pub external_name: String,
    pub internal_traffic_policy: TrafficPolicy,
    pub external_traffic_policy: TrafficPolicy,
    pub health_check_node_port: Option<u16>,
    pub load_balancer_class: Option<String>,
    pub load_balancer_source_ranges: Vec<String>,
    pub publish_not_ready_addresses: bool,
    session_affinity_config: Option<Affinity>,
}

fn from_labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<LabelSelector>, D::Error> {
    let labels = Labels::deserialize(deserializer)?;
    Ok(LabelSelector::deserialize(json!({"matchLabels": labels})).ok())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
    ExternalName,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum TrafficPolicy {
    #[default]
    Cluster,
    Local,
}

#[derive(Clone, Debug, Deserialize)]
struct Affinity {
    #[serde(rename = "clientIP")]
    client_ip: ClientIp,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientIp {
    timeout_seconds: u32,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServicePort {
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub protocol: Protocol,
    pub app_protocol: Option<String>,
    pub port: u16,
    pub target_port: Port,
    pub node_port: Option<u16>,
}

/// A pod's port, by its number or by the name that a container gives it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Port {
    Number(u16),
    Name(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

/// In lower case, as rules and URLs have it.
impl std::fmt::Display for Protocol {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The status of a Service or an Ingress: where it is reached from outside.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Balanced {
    pub load_balancer: Balancers,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Balancers {
    pub ingress: Vec<Balancer>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Balancer {
    pub ip: Option<IpAddr>,
}

impl Balanced {
    pub fn at(address: Ipv4Addr) -> Self {
        Self { load_balancer: Balancers { ingress: vec![Balancer { ip: Some(address.into()) }] } }
    }

    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.load_balancer.ingress.iter().filter_map(|balancer| balancer.ip)
    }
}
