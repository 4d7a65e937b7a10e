//! A pod, as the loops that count and place pods see it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::placement::Affinity;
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
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Requirements,
    restart_policy: Option<String>,
    ports: Vec<HostPort>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Resources,
}

impl From<WrittenSpec> for PodSpec {
    fn from(spec: WrittenSpec) -> Self {
        let (requests, host_ports) = (spec.peak_requests(), spec.host_ports());
        let WrittenSpec { node_selector, tolerations, .. } = spec;
        Self {
            requests,
            host_ports,
            node_name: spec.node_name.filter(|name| !name.is_empty()),
            placement: Placement { node_selector, required_terms: spec.affinity.required_terms(), tolerations },
            scheduler_name: spec.scheduler_name.filter(|name| name != "default-scheduler"),
            has_scheduling_gates: !spec.scheduling_gates.is_empty(),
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

    fn host_ports(&self) -> Vec<HostPort> {
        let sidecars = self.init_containers.iter().filter(|it| it.restart_policy.as_deref() == Some("Always"));
        sidecars.chain(&self.containers).flat_map(|it| &it.ports).filter(|port| port.number != 0).cloned().collect()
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
