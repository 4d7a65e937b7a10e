//! The Endpoints object: all of a Service's addresses in one piece, which older clients read and write.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use skiff_control::{Check, Plan};
use skiff_model::endpoints::{Endpoint, EndpointConditions, EndpointPort, TargetRef};
use skiff_model::{Kind, Meta, Reference, object};

use super::slices::Wanted;
use super::{Groups, label_patch};

const MANAGER_LABEL: (&str, &str) = ("endpoints.kubernetes.io/managed-by", "endpoint-controller");
/// Past this many the object is cut short, as clients expect. The slices have them all.
const MOST_ADDRESSES: usize = 1000;

#[derive(Deserialize)]
pub struct Endpoints {
    pub metadata: Meta,
    #[serde(default)]
    subsets: Vec<Subset>,
}
object!(Endpoints, Kind::ENDPOINTS);

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Subset {
    ports: Vec<EndpointPort>,
    addresses: Vec<Address>,
    not_ready_addresses: Vec<Address>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Address {
    ip: String,
    hostname: Option<String>,
    node_name: Option<String>,
    target_ref: Option<TargetRef>,
}

impl Endpoints {
    pub fn groups(&self) -> Groups {
        let mut groups = Groups::new();
        for subset in &self.subsets {
            let all = subset
                .addresses
                .iter()
                .map(|one| (one, true))
                .chain(subset.not_ready_addresses.iter().map(|one| (one, false)));
            let endpoints = all.map(|(Address { ip, hostname, node_name, target_ref }, ready)| Endpoint {
                addresses: vec![ip.clone()],
                conditions: EndpointConditions { ready: Some(ready), ..EndpointConditions::default() },
                hostname: hostname.clone(),
                node_name: node_name.clone(),
                target_ref: target_ref.clone(),
            });
            groups
                .entry(subset.ports.clone())
                .or_default()
                .extend(endpoints.filter(|endpoint| endpoint.address().is_some()));
        }
        groups
    }
}

pub fn keep(plan: &mut Plan, existing: Option<&Arc<Endpoints>>, wanted: &Wanted) {
    let (subsets, mut labels) = (subsets(&wanted.groups), wanted.labels.clone());
    labels.insert(MANAGER_LABEL.0.into(), MANAGER_LABEL.1.into());
    match existing {
        Some(existing) if existing.subsets == subsets && *existing.metadata.labels == labels => {}
        Some(existing) => {
            let metadata = json!({"labels": label_patch(&existing.metadata.labels, &labels)});
            plan.patch(existing, json!({"metadata": metadata, "subsets": subsets}), "its addresses have changed");
        }
        None => {
            let metadata = json!({"namespace": wanted.of.namespace, "name": wanted.of.name, "labels": labels});
            plan.create(Kind::ENDPOINTS, json!({"metadata": metadata, "subsets": subsets}), "the Service has none");
        }
    }
}

/// A user's own Endpoints may be waiting for a Service that is yet to come, so only ours are removed.
pub fn remove(plan: &mut Plan, existing: &Arc<Endpoints>) {
    if existing.metadata.label(MANAGER_LABEL.0) == Some(MANAGER_LABEL.1) {
        plan.confirm(Check::Gone(Reference::named(Kind::SERVICE, existing.metadata.key())), "the cache may lag");
        plan.delete(existing, "its Service is gone");
    }
}

fn subsets(groups: &Groups) -> Vec<Subset> {
    let mut room = MOST_ADDRESSES;
    let subset = |(ports, endpoints): (&Vec<EndpointPort>, &Vec<Endpoint>)| {
        let mut those = |ready| -> Vec<_> {
            let listed =
                |one: &&Endpoint| one.is_ready() == ready && (ready || one.conditions.terminating != Some(true));
            let found: Vec<_> = endpoints.iter().filter(listed).take(room).map(address).collect();
            room -= found.len();
            found
        };
        Subset { ports: ports.clone(), addresses: those(true), not_ready_addresses: those(false) }
    };
    groups
        .iter()
        .map(subset)
        .filter(|subset| !subset.addresses.is_empty() || !subset.not_ready_addresses.is_empty())
        .collect()
}

fn address(Endpoint { addresses, hostname, node_name, target_ref, .. }: &Endpoint) -> Address {
    Address {
        ip: addresses.concat(),
        hostname: hostname.clone(),
        node_name: node_name.clone(),
        target_ref: target_ref.clone(),
    }
}
