//! EndpointSlices: the addresses behind a Service, in pieces, so that one pod's change is a small write.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use crate::service::{Protocol, ServicePort};
use crate::{Key, Kind, LabelSelector, Meta, Operator, Requirement, object};

pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";
/// On an Endpoints object that is not to be copied into slices.
pub const SKIP_MIRROR_LABEL: &str = "endpointslice.kubernetes.io/skip-mirror";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct EndpointSlice {
    pub metadata: Meta,
    #[serde(deserialize_with = "null_as_empty")]
    pub ports: Vec<EndpointPort>,
    #[serde(deserialize_with = "null_as_empty")]
    pub endpoints: Vec<Endpoint>,
}
object!(EndpointSlice, Kind::ENDPOINT_SLICE);

impl EndpointSlice {
    pub fn service(&self) -> Option<Key> {
        Some(Key::new(&self.metadata.namespace, self.metadata.label(SERVICE_LABEL)?))
    }

    /// Selects the slices of the Service with this name.
    pub fn of(service: &str) -> LabelSelector {
        [Requirement { key: SERVICE_LABEL.into(), operator: Operator::In, values: vec![service.into()] }]
            .into_iter()
            .collect()
    }

    /// Where connections to a Service's port go: to those of the `eligible` that are ready or, if there are none, to those
    /// that are on their way out but still answer.
    pub fn targets(
        slices: &[Arc<Self>],
        port: &ServicePort,
        eligible: impl Fn(&Endpoint) -> bool,
    ) -> Vec<SocketAddrV4> {
        let those = |is_usable: fn(&Endpoint) -> bool| {
            let numbered = slices.iter().filter_map(|slice| Some((slice, slice.port(&port.name, port.protocol)?)));
            let all =
                numbered.flat_map(|(slice, number)| slice.endpoints.iter().map(move |endpoint| (endpoint, number)));
            let usable = all.filter(|(endpoint, _)| is_usable(endpoint) && eligible(endpoint));
            usable
                .filter_map(|(endpoint, number)| Some(SocketAddrV4::new(endpoint.address()?, number)))
                .collect::<Vec<_>>()
        };
        Some(those(Endpoint::is_ready))
            .filter(|ready| !ready.is_empty())
            .unwrap_or_else(|| those(Endpoint::is_draining))
    }

    /// The number, on these endpoints, of the Service's port with this name.
    pub fn port(&self, name: &str, protocol: Protocol) -> Option<u16> {
        self.ports.iter().find(|port| port.name == name && port.protocol == protocol)?.port.filter(|&port| port != 0)
    }
}

fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EndpointPort {
    pub name: String,
    pub protocol: Protocol,
    pub port: Option<u16>,
    pub app_protocol: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Endpoint {
    /// Only the first counts.
    pub addresses: Vec<String>,
    pub conditions: EndpointConditions,
    pub hostname: Option<String>,
    pub node_name: Option<String>,
    pub target_ref: Option<TargetRef>,
}

impl Endpoint {
    pub fn address(&self) -> Option<Ipv4Addr> {
        self.addresses.first()?.parse().ok()
    }

    /// Whether it should get new connections.
    pub fn is_ready(&self) -> bool {
        self.conditions.ready != Some(false)
    }

    /// Whether it is on its way out but still answers, which makes it the last resort when none is ready.
    pub fn is_draining(&self) -> bool {
        self.conditions.terminating == Some(true) && self.conditions.serving != Some(false)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EndpointConditions {
    pub ready: Option<bool>,
    pub serving: Option<bool>,
    pub terminating: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetRef {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}
