//! A pod, as the loops that count and place pods see it.

mod spec;
mod status;

use jiff::Timestamp;
use serde::Deserialize;
pub use spec::*;
pub use status::*;

use crate::service::{Port, Protocol};
use crate::{Kind, Meta, after, object};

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

    /// The names of the claims that it mounts.
    pub fn claims(&self) -> impl Iterator<Item = String> {
        self.spec.claims.iter().map(|claim| claim.name_for(&self.metadata.name))
    }
}

#[cfg(test)]
mod tests;
