//! Which pod is evicted first: one that uses more than it asked for, then the lowest priority, then the largest excess.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use skiff_cri::PodId;
use skiff_model::{Kind, Meta, PodSpec, Timestamp, object};

use super::{CRITICAL_PRIORITY, Resource, Status};

pub const BID_ANNOTATION: &str = "skiff.dev/next-eviction";

/// A node's offer of one of its pods. Bids compare field by field, and the greatest wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bid {
    /// The pod is being evicted, and all others wait to see whether that was enough.
    pub has_won: bool,
    exceeds_request: bool,
    priority: Reverse<i32>,
    excess: i64,
    pub pod_uid: String,
    pub since: Timestamp,
}

impl Bid {
    pub fn of(node: &Meta) -> Option<Self> {
        serde_json::from_str(node.annotation(BID_ANNOTATION)?).ok()
    }
}

/// A pod, with how much it uses of what is short.
#[derive(Deserialize)]
pub struct Tenant {
    pub metadata: Meta,
    spec: PodSpec,
    #[serde(default)]
    pub(super) status: Status,
    #[serde(skip)]
    pub usage: u64,
}
object!(Tenant, Kind::POD);

impl Tenant {
    /// `None` for critical and static pods, which are never evicted.
    pub fn bid(&self, resource: Resource, now: Timestamp) -> Option<Bid> {
        let is_static = self.metadata.annotation("kubernetes.io/config.mirror").is_some();
        let excess = (self.usage as i64).saturating_sub(self.spec.requests.get(resource.name()).units());
        (self.spec.priority < CRITICAL_PRIORITY && !is_static).then(|| Bid {
            has_won: false,
            exceeds_request: excess > 0,
            priority: Reverse(self.spec.priority),
            excess,
            pod_uid: self.metadata.uid.clone(),
            since: now,
        })
    }

    pub fn explain(&self, resource: Resource) -> String {
        let (name, kibibytes) = (resource.name(), self.usage / 1024);
        let request = self.spec.requests.get(name);
        let usage = (kibibytes > 0).then(|| format!(" The pod was using {kibibytes}Ki, and requested {request}."));
        format!("The node was low on resource: {name}.{}", usage.unwrap_or_default())
    }

    pub fn id(&self) -> PodId {
        let Meta { namespace, name, uid, .. } = &self.metadata;
        PodId { namespace: namespace.clone(), name: name.clone(), uid: uid.clone() }
    }
}
