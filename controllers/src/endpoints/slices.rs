//! Fits endpoints into slices with few writes: an endpoint stays in the slice that it is in.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;
use skiff_control::Plan;
use skiff_model::endpoints::{Endpoint, EndpointPort, EndpointSlice, SERVICE_LABEL, TargetRef};
use skiff_model::{Kind, Labels, Meta, OwnerReference};

use super::{Groups, label_patch};

/// The values of this label say who keeps a slice. Users' own slices have others, and are left alone.
const MANAGER_LABEL: &str = "endpointslice.kubernetes.io/managed-by";
pub const FROM_PODS: &str = "endpointslice-controller.k8s.io";
pub const MIRRORED: &str = "endpointslicemirroring-controller.k8s.io";
const SLICE_SIZE: usize = 100;

pub struct Wanted<'a> {
    /// The Service or the Endpoints object, which have one name.
    pub of: &'a Meta,
    pub owner: OwnerReference,
    pub labels: Labels,
    pub groups: Groups,
}

/// What a slice is to hold.
#[derive(Default)]
struct Content<'a> {
    slice: Option<&'a Arc<EndpointSlice>>,
    ports: &'a [EndpointPort],
    endpoints: Vec<&'a Endpoint>,
}

pub fn arrange(plan: &mut Plan, slices: &[Arc<EndpointSlice>], manager: &str, wanted: Option<&Wanted>) {
    let ours = slices
        .iter()
        .filter(|slice| slice.metadata.label(MANAGER_LABEL) == Some(manager) && !slice.metadata.is_deleting());
    let wanted = wanted.filter(|wanted| !wanted.of.is_deleting());
    let (current, stale): (Vec<_>, Vec<_>) =
        ours.partition(|slice| wanted.is_some_and(|wanted| slice.metadata.is_controlled_by(wanted.of)));
    let mut spare = stale;
    if let Some(wanted) = wanted {
        let mut contents = fit(&current, &wanted.groups);
        // One empty slice says that there are no endpoints, as opposed to none known yet.
        if contents.is_empty() && manager == FROM_PODS {
            contents.push(Content { slice: current.first().copied(), ..Content::default() });
        }
        spare.extend(current.iter().filter(|slice| {
            !contents.iter().any(|content| content.slice.is_some_and(|used| Arc::ptr_eq(used, slice)))
        }));
        contents.iter().for_each(|content| write(plan, content, wanted, manager));
    }
    spare.into_iter().for_each(|slice| _ = plan.delete(slice, "no endpoint needs it"));
}

/// Endpoints that have no place yet fill the slices with room, then those that have emptied, then new ones.
fn fit<'a>(slices: &[&'a Arc<EndpointSlice>], groups: &'a Groups) -> Vec<Content<'a>> {
    let mut unplaced: BTreeMap<_, BTreeMap<_, _>> = groups
        .iter()
        .map(|(ports, endpoints)| (&ports[..], endpoints.iter().map(|one| (identity(one), one)).collect()))
        .collect();
    let keep = |&slice: &&'a Arc<EndpointSlice>| {
        let group = unplaced.get_mut(&slice.ports[..]);
        let endpoints =
            group.map(|group| slice.endpoints.iter().filter_map(|old| group.remove(&identity(old))).collect());
        Content { slice: Some(slice), ports: &slice.ports, endpoints: endpoints.unwrap_or_default() }
    };
    let (mut contents, emptied): (Vec<_>, Vec<_>) =
        slices.iter().map(keep).partition(|content| !content.endpoints.is_empty());

    let mut emptied = emptied.into_iter().filter_map(|content| content.slice);
    for (ports, group) in unplaced {
        let mut rest = group.into_values().peekable();
        for content in contents.iter_mut().filter(|content| content.ports == ports) {
            content.endpoints.extend(rest.by_ref().take(SLICE_SIZE.saturating_sub(content.endpoints.len())));
        }
        while rest.peek().is_some() {
            contents.push(Content {
                slice: emptied.next(),
                ports,
                endpoints: rest.by_ref().take(SLICE_SIZE).collect(),
            });
        }
    }
    contents
}

fn identity(endpoint: &Endpoint) -> (&[String], Option<&TargetRef>) {
    (&endpoint.addresses, endpoint.target_ref.as_ref())
}

fn write(plan: &mut Plan, Content { slice, ports, endpoints }: &Content, wanted: &Wanted, manager: &str) {
    let Meta { namespace, name, .. } = wanted.of;
    let mut labels = wanted.labels.clone();
    labels.extend([(SERVICE_LABEL.into(), name.clone()), (MANAGER_LABEL.into(), manager.into())]);
    match slice {
        Some(slice)
            if *slice.metadata.labels == labels
                && slice.ports == *ports
                && slice.endpoints.iter().eq(endpoints.iter().copied()) => {}
        Some(slice) => {
            let metadata = json!({"labels": label_patch(&slice.metadata.labels, &labels)});
            plan.patch(
                *slice,
                json!({"metadata": metadata, "ports": ports, "endpoints": endpoints}),
                "its endpoints have changed",
            );
        }
        None => {
            let metadata = json!({"namespace": namespace, "generateName": format!("{name}-"), "labels": labels, "ownerReferences": [wanted.owner]});
            let slice = json!({"metadata": metadata, "addressType": "IPv4", "ports": ports, "endpoints": endpoints});
            plan.create(Kind::ENDPOINT_SLICE, slice, "no slice has room");
        }
    }
}
