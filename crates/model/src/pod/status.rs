//! What has become of a pod.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Conditions, Pod, Shared};

/// Only the conditions and the nomination are written back: the rest is the agent's to say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    #[serde(skip_serializing)]
    pub phase: Phase,
    pub conditions: Conditions,
    /// Where the scheduler keeps room for a pod that it cannot bind yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nominated_node_name: Option<Box<str>>,
    #[serde(skip_serializing)]
    pub start_time: Option<Timestamp>,
    #[serde(skip_serializing)]
    pub container_statuses: Shared<Vec<ContainerStatus>>,
    #[serde(skip_serializing)]
    pub init_container_statuses: Box<[ContainerStatus]>,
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    name: Box<str>,
    restart_count: i32,
    state: ContainerState,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct ContainerState {
    terminated: Termination,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Termination {
    exit_code: i32,
    finished_at: Option<Timestamp>,
}

impl Pod {
    pub fn restarts(&self) -> usize {
        self.containers().map(|container| container.restart_count.max(0) as usize).sum()
    }

    /// When its last container ended.
    pub fn finished_at(&self) -> Option<Timestamp> {
        self.containers().filter_map(|container| container.state.terminated.finished_at).max()
    }

    /// The name and exit code of each container that has ended with an error.
    pub fn failed_containers(&self) -> impl Iterator<Item = (&str, i32)> {
        let exits = self.containers().map(|container| (&*container.name, container.state.terminated.exit_code));
        exits.filter(|(_, code)| *code != 0)
    }

    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.container_statuses.iter().chain(&self.status.init_container_statuses)
    }
}
