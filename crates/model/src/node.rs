//! A node, as the loops that place pods and watch health see it.

use serde::{Deserialize, Serialize};

use crate::{Conditions, Kind, Meta, Resources, Taint, object};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}
object!(Node, Kind::NODE);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    #[serde(skip_serializing)]
    pub allocatable: Resources,
    pub conditions: Conditions,
}

impl Node {
    /// How often an agent renews its Lease, unless its Node has the annotation below.
    pub const HEARTBEAT_SECONDS: i64 = 10;
    pub const HEARTBEAT_ANNOTATION: &str = "skiff.dev/heartbeat-seconds";
    pub const SIMULATED_LABEL: &str = "node-role.kubernetes.io/simulated";

    pub fn is_ready(&self) -> bool {
        self.status.conditions.is_true("Ready")
    }

    /// Whether the two would take the same pods. A heartbeat changes nothing of this.
    pub fn offers_same_as(&self, other: &Self) -> bool {
        self.metadata.labels == other.metadata.labels
            && self.spec == other.spec
            && self.status.allocatable == other.status.allocatable
            && self.is_ready() == other.is_ready()
    }
}
