//! For a claim that no volume serves: has one made, or says why there is none.

use std::sync::Arc;

use serde_json::{Value, json};
use skiff_control::{Check, Event, Plan};
use skiff_model::storage::{
    Claim, HOME, NODE_FOLDER, PROVISIONED_BY, SELECTED_NODE, StorageClass, VOLUMES_FOLDER, VolumeMode,
};
use skiff_model::{Key, Kind, Meta, Reference};

use super::binding::Observed;

/// On a claim: the provisioner that is to serve it. Others than skiff's wait for this, some under its older name.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const OLD_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";
const HOSTNAME: &str = "kubernetes.io/hostname";

pub fn provide(plan: &mut Plan, observed: &Observed) {
    let Observed { claim, node, .. } = observed;
    let Some(class) = observed.class() else { return find_class(plan, observed) };
    match (claim.selected_node(), node) {
        (None, _) if class.waits_for_consumer() => {
            let message = "waiting for first consumer to be created before binding";
            plan.record(Event::normal(claim, "WaitForFirstConsumer", message));
        }
        (Some(name), None) => {
            let node = Reference::named(Kind::NODE, Key::cluster_wide(name));
            plan.confirm(Check::Gone(node), "the cache may not have the node yet");
            give_back(plan, claim, format!("the selected node {name} does not exist"));
        }
        (Some(name), Some(node)) if !class.allows(&node.metadata) => {
            give_back(plan, claim, format!("the class's allowedTopologies rule out the selected node {name}"));
        }
        _ if !class.provisions() => {
            give_back(plan, claim, format!("no volume matches, and the class {} makes none", class.metadata.name));
        }
        _ if class.provisioner != NODE_FOLDER => hand_over(plan, claim, &class.provisioner),
        (_, Some(node)) => make_folder(plan, claim, class, &node.metadata),
        (_, None) => {
            plan.record(failure(claim, format!("{NODE_FOLDER} needs volumeBindingMode: WaitForFirstConsumer")))
        }
    }
}

/// A claim that was made while there was no default class gets the one that there is now.
fn find_class(plan: &mut Plan, Observed { claim, classes, .. }: &Observed) {
    match (claim.named_class(), StorageClass::default_among(classes.iter().map(Arc::as_ref))) {
        (None, Some(default)) => {
            plan.patch(claim, json!({"spec": {"storageClassName": default.metadata.name}}), "it names no class");
        }
        (None | Some(""), _) => {
            let message = "no persistent volumes available for this claim and no storage class is set";
            plan.record(Event::normal(claim, "FailedBinding", message));
        }
        (Some(name), _) => plan.record(failure(claim, format!("storageclass.storage.k8s.io {name:?} not found"))),
    }
}

/// Lets the scheduler choose again.
fn give_back(plan: &mut Plan, claim: &Claim, why: String) {
    if claim.selected_node().is_some() {
        plan.patch(claim, json!({"metadata": {"annotations": {SELECTED_NODE: null}}}), "that node gives it no volume");
    }
    plan.record(failure(claim, why));
}

fn hand_over(plan: &mut Plan, claim: &Claim, provisioner: &str) {
    if claim.metadata.annotation(PROVISIONER) != Some(provisioner) {
        let annotations = json!({PROVISIONER: provisioner, OLD_PROVISIONER: provisioner});
        plan.patch(claim, json!({"metadata": {"annotations": annotations}}), "another provisioner is to serve it");
    } else {
        let message = format!("Waiting for the external provisioner '{provisioner}' to make a volume. Is it running?");
        plan.record(Event::normal(claim, "ExternalProvisioning", message));
    }
}

/// Only the object is made here. The node's agent makes the folder when a pod first needs it.
fn make_folder(plan: &mut Plan, claim: &Claim, class: &StorageClass, node: &Meta) {
    let wishes = [
        (claim.spec.volume_mode == VolumeMode::Block, "volumeMode: Block"),
        (claim.spec.data_source_ref.is_some(), "a dataSource"),
        (claim.spec.selector.is_some(), "a selector"),
    ];
    // No other node would do better, so this one stays selected.
    if let Some((_, wish)) = wishes.into_iter().find(|(is_made, _)| *is_made) {
        return plan.record(failure(claim, format!("{NODE_FOLDER} does not support {wish}")));
    }
    // By this name a second attempt cannot make a second volume.
    let name = format!("pvc-{}", claim.metadata.uid);
    plan.create(Kind::VOLUME, node_folder(&name, claim, class, node), "no volume serves the claim")
        .on_success(Event::normal(claim, "ProvisioningSucceeded", format!("Successfully provisioned volume {name}")))
        .on_failure(failure(claim, "cannot create its volume: ".into()));
}

fn node_folder(name: &str, claim: &Claim, class: &StorageClass, node: &Meta) -> Value {
    let here = json!({"key": HOSTNAME, "operator": "In", "values": [node.label(HOSTNAME).unwrap_or(&node.name)]});
    json!({
        "metadata": {
            "name": name,
            "labels": {HOME: node.name},
            "annotations": {PROVISIONED_BY: NODE_FOLDER},
            "finalizers": [NODE_FOLDER],
        },
        "spec": {
            "accessModes": claim.spec.access_modes,
            "capacity": {"storage": claim.size()},
            "claimRef": claim.as_holder(),
            "local": {"path": format!("{VOLUMES_FOLDER}/{name}")},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
            "persistentVolumeReclaimPolicy": class.reclaim_policy,
            "storageClassName": class.metadata.name,
        },
    })
}

fn failure(claim: &Claim, why: String) -> Event {
    Event::warning(claim, "ProvisioningFailed", why)
}
