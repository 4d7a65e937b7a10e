//! A pod, as the loops that count and place pods see it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::placement::Affinity;
use crate::service::{Port, Protocol};
use crate::{Conditions, HostPort, Kind, Labels, Meta, Placement, Resources, Toleration, after, object};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Meta,
    pub spec: PodSpec,
    pub status: PodStatus,
}
object!(
    Pod,
    Kind::POD,
    fn node(&self) -> Option<&str> {
        self.spec.node_name.as_deref()
    }
);

impl Pod {
    /// Whether it counts towards its owner's replicas: it has not finished and is not being deleted.
    pub fn is_live(&self) -> bool {
        !self.is_finished() && !self.metadata.is_deleting()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.is_true("Ready")
    }

    pub fn ready_since(&self) -> Option<Timestamp> {
        let ready = self.status.conditions.get("Ready").filter(|_| self.is_ready())?;
        Some(ready.last_transition_time.unwrap_or(self.metadata.creation_timestamp))
    }

    /// When a ready pod will have been so for `min_ready_seconds`.
    pub fn available_at(&self, min_ready_seconds: i64) -> Option<Timestamp> {
        // With nothing to wait for, it must not matter that the node's clock is ahead of ours.
        self.ready_since()
            .map(|since| if min_ready_seconds == 0 { Timestamp::MIN } else { after(since, min_ready_seconds) })
    }

    pub fn is_available(&self, min_ready_seconds: i64, now: Timestamp) -> bool {
        self.available_at(min_ready_seconds).is_some_and(|time| time <= now)
    }

    /// The number behind a port that a Service or a policy may give by name.
    pub fn port(&self, port: &Port, protocol: Protocol) -> Option<u16> {
        match port {
            Port::Number(number) => Some(*number),
            Port::Name(name) => {
                let mut ports = self.spec.named_ports.iter();
                ports.find(|port| port.name == *name && port.protocol == protocol).map(|port| port.container_port)
            }
        }
    }

    pub fn restarts(&self) -> usize {
        self.status.container_statuses.iter().map(|container| container.restart_count.max(0) as usize).sum()
    }

    /// When its last container ended.
    pub fn finished_at(&self) -> Option<Timestamp> {
        self.status.container_statuses.iter().filter_map(|container| container.state.terminated.finished_at).max()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "WrittenSpec")]
pub struct PodSpec {
    pub node_name: Option<String>,
    pub placement: Placement,
    /// The most that the pod asks for at any one time.
    pub requests: Resources,
    pub host_ports: Vec<HostPort>,
    /// None for the default scheduler.
    pub scheduler_name: Option<String>,
    pub has_scheduling_gates: bool,
    pub hostname: Option<String>,
    pub subdomain: Option<String>,
    pub host_network: bool,
    pub named_ports: Box<[ContainerPort]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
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
        let requests = spec.peak_requests();
        let host_ports = spec.ports().filter_map(ContainerPort::on_host).collect();
        let named_ports = spec.ports().filter(|port| !port.name.is_empty()).cloned().collect();
        let WrittenSpec { node_selector, tolerations, .. } = spec;
        Self {
            requests,
            host_ports,
            node_name: spec.node_name.filter(|name| !name.is_empty()),
            placement: Placement { node_selector, required_terms: spec.affinity.required_terms(), tolerations },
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
    /// Init containers run one at a time, beside the sidecars before them; then all the others run at once.
    fn peak_requests(&self) -> Resources {
        let (mut running, mut peak) = (Resources::default(), Resources::default());
        for container in &self.init_containers {
            running.add(&container.resources.requests);
            peak.raise_to(&running);
            if container.restart_policy.as_deref() != Some("Always") {
                running.subtract(&container.resources.requests);
            }
        }
        self.containers.iter().for_each(|container| running.add(&container.resources.requests));
        peak.raise_to(&running);
        peak.add(&self.overhead);
        peak
    }

    /// The ports of the containers that last.
    fn ports(&self) -> impl Iterator<Item = &ContainerPort> {
        let sidecars = self.init_containers.iter().filter(|it| it.restart_policy.as_deref() == Some("Always"));
        sidecars.chain(&self.containers).flat_map(|it| &it.ports)
    }
}

/// Only the conditions are written back: the rest is the agent's to say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    #[serde(skip_serializing)]
    pub phase: Phase,
    pub conditions: Conditions,
    #[serde(skip_serializing)]
    pub container_statuses: Vec<ContainerStatus>,
    #[serde(skip_serializing, rename = "podIP")]
    pub pod_ip: Option<std::net::IpAddr>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    restart_count: i32,
    state: ContainerState,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ContainerState {
    terminated: Termination,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Termination {
    finished_at: Option<Timestamp>,
}

#[cfg(test)]
mod tests;
