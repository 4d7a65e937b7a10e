//! What a pod asks of the cluster, boiled down from its spec.

use serde::Deserialize;
use serde_json::Value;

use crate::company::{Company, Spread, WrittenAffinity};
use crate::placement::NodeAffinity;
use crate::service::Protocol;
use crate::{HostPort, Labels, Placement, Resources, Shared, Toleration};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "WrittenSpec")]
pub struct PodSpec {
    pub node_name: Option<String>,
    pub placement: Shared<Placement>,
    /// None if it does not care which pods are near.
    pub company: Option<Box<Company>>,
    pub priority: i32,
    /// Whether it waits for room even where pods of lower priority could make way.
    pub never_preempts: bool,
    pub claims: Box<[ClaimUse]>,
    /// The most that the pod asks for at any one time.
    pub requests: Shared<Resources>,
    pub host_ports: Vec<HostPort>,
    /// None for the default scheduler.
    pub scheduler_name: Option<String>,
    pub has_scheduling_gates: bool,
    pub hostname: Option<String>,
    pub subdomain: Option<String>,
    pub host_network: bool,
    pub named_ports: Shared<Vec<ContainerPort>>,
}

/// A volume of a pod that a PersistentVolumeClaim backs.
#[derive(Clone, Debug, PartialEq)]
pub enum ClaimUse {
    Named(String),
    /// The claim is made for the pod from this template, and goes with it.
    Ephemeral {
        volume: String,
        template: Value,
    },
}

impl ClaimUse {
    pub fn name_for(&self, pod: &str) -> String {
        match self {
            Self::Named(name) => name.clone(),
            Self::Ephemeral { volume, .. } => Self::ephemeral_name(pod, volume),
        }
    }

    pub fn ephemeral_name(pod: &str, volume: &str) -> String {
        format!("{pod}-{volume}")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerPort {
    pub name: String,
    pub container_port: u16,
    pub protocol: Protocol,
    host_port: u16,
    #[serde(rename = "hostIP")]
    host_ip: String,
}

impl ContainerPort {
    pub fn named(name: &str, protocol: Protocol, container_port: u16) -> Self {
        Self { name: name.into(), protocol, container_port, ..Self::default() }
    }

    fn on_host(&self) -> Option<HostPort> {
        let (number, protocol) = (self.host_port, self.protocol);
        (number != 0).then(|| HostPort { number, protocol, address: self.host_ip.clone() })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenSpec {
    node_name: Option<String>,
    node_selector: Labels,
    affinity: Affinity,
    topology_spread_constraints: Vec<Spread>,
    priority: i32,
    preemption_policy: Option<String>,
    volumes: Vec<Volume>,
    tolerations: Vec<Toleration>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    overhead: Resources,
    scheduler_name: Option<String>,
    scheduling_gates: Vec<serde::de::IgnoredAny>,
    hostname: Option<String>,
    subdomain: Option<String>,
    host_network: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
    pod_affinity: WrittenAffinity,
    pod_anti_affinity: WrittenAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    persistent_volume_claim: Value,
    ephemeral: Value,
}

impl Volume {
    fn claim(mut self) -> Option<ClaimUse> {
        match self.persistent_volume_claim["claimName"].as_str() {
            Some(name) => Some(ClaimUse::Named(name.to_owned())),
            None => {
                let template = self.ephemeral.get_mut("volumeClaimTemplate")?.take();
                Some(ClaimUse::Ephemeral { volume: self.name, template })
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Requirements,
    restart_policy: Option<String>,
    ports: Vec<ContainerPort>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Resources,
}

impl From<WrittenSpec> for PodSpec {
    fn from(spec: WrittenSpec) -> Self {
        let requests = spec.peak_requests().into();
        let host_ports = spec.ports().filter_map(ContainerPort::on_host).collect();
        let named_ports = spec.ports().filter(|port| !port.name.is_empty()).cloned().collect();
        let WrittenSpec { node_selector, tolerations, affinity, .. } = spec;
        Self {
            requests,
            host_ports,
            node_name: spec.node_name.filter(|name| !name.is_empty()),
            placement: Placement { node_selector, affinity: affinity.node_affinity, tolerations }.into(),
            company: Company::new(affinity.pod_affinity, affinity.pod_anti_affinity, spec.topology_spread_constraints),
            priority: spec.priority,
            never_preempts: spec.preemption_policy.as_deref() == Some("Never"),
            claims: spec.volumes.into_iter().filter_map(Volume::claim).collect(),
            scheduler_name: spec.scheduler_name.filter(|name| name != "default-scheduler"),
            has_scheduling_gates: !spec.scheduling_gates.is_empty(),
            hostname: spec.hostname,
            subdomain: spec.subdomain,
            host_network: spec.host_network,
            named_ports,
        }
    }
}

impl WrittenSpec {
    fn peak_requests(&self) -> Resources {
        let inits = self.init_containers.iter().map(|it| (it, it.restart_policy.as_deref() == Some("Always")));
        let all = inits.chain(self.containers.iter().map(|container| (container, true)));
        let mut peak = Resources::peak(all.map(|(container, lasts)| (&container.resources.requests, lasts)));
        peak.add(&self.overhead);
        peak
    }

    /// The ports of the containers that last.
    fn ports(&self) -> impl Iterator<Item = &ContainerPort> {
        let sidecars = self.init_containers.iter().filter(|it| it.restart_policy.as_deref() == Some("Always"));
        sidecars.chain(&self.containers).flat_map(|it| &it.ports)
    }
}
