//! What becomes of a volume.

use skiff_model::storage::{HOME, VOLUMES_FOLDER};

use super::*;
use crate::fixtures::*;
use crate::storage::fixtures::*;

fn plan(volume: Draft, claim: Option<Draft>, has_home: bool) -> Plan {
    Reclaim::compare(&Observed { volume: volume.build(), claim: claim.map(Draft::build), has_home }, NOON)
}

/// A node folder that was bound to the claim `data`.
fn folder(policy: &str) -> Draft {
    let spec = json!({"local": {"path": format!("{VOLUMES_FOLDER}/v")}, "persistentVolumeReclaimPolicy": policy});
    let volume = kept(volume("v", "1Gi"), "data").label(HOME, "a").annotation(PROVISIONED_BY, NODE_FOLDER);
    volume.with(json!({"metadata": {"finalizers": [NODE_FOLDER, VOLUME_PROTECTION]}, "spec": spec})).phase("Bound")
}

#[test]
fn a_volume_is_released_once_its_claims_absence_is_confirmed_and_deleted_only_if_its_policy_says_so() {
    let releasing = plan(folder("Delete"), None, true);
    assert!(confirms_first(&releasing) && releasing.status_of("v")["phase"] == "Released");
    assert_eq!(plan(folder("Delete").phase("Released"), None, true).deletions(), ["v"]);
    assert!(plan(folder("Retain").phase("Released"), None, true).deletions().is_empty());
}

#[test]
fn a_volume_at_a_path_of_the_users_choosing_fails_and_is_not_deleted() {
    let forged = folder("Delete").with(json!({"spec": {"local": {"path": "/home"}}}));
    for volume in [forged, folder("Recycle")] {
        let plan = plan(volume.phase("Released"), None, true);
        assert!(plan.status_of("v")["phase"] == "Failed" && plan.deletions().is_empty());
    }
}

#[test]
fn a_deleted_volume_stays_while_it_is_bound() {
    assert!(plan(folder("Delete").deleting(), Some(naming(claim("1Gi"), "v")), true).steps.is_empty());
    let released = plan(folder("Delete").deleting().phase("Released"), None, true);
    assert_eq!(released.patches()[0].1["metadata"]["finalizers"], json!([NODE_FOLDER]));
}

#[test]
fn a_deleted_folder_waits_for_its_agent_unless_it_is_retained_or_its_node_is_gone() {
    let waits = |policy, has_home| {
        let volume =
            folder(policy).deleting().phase("Released").with(json!({"metadata": {"finalizers": [NODE_FOLDER]}}));
        plan(volume, None, has_home).patches().is_empty()
    };
    assert_eq!([waits("Delete", true), waits("Delete", false), waits("Retain", true)], [true, false, false]);
}

#[test]
fn a_reservation_is_undone_if_the_claim_got_another_volume() {
    let reserved = kept(volume("v", "1Gi"), "data").annotation(BOUND_BY_CONTROLLER, "yes");
    let plan = plan(reserved, Some(naming(claim("1Gi"), "other")), false);
    assert_eq!(plan.patches()[0].1["spec"], json!({"claimRef": null}));
}
