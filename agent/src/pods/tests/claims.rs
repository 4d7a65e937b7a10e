//! Volumes that claims stand behind.

use skiff_model::storage::BIND_COMPLETED;

use super::*;
use crate::pods::claims::Binding;

/// A pod that mounts the claim `data`, which is bound to a local volume with these changes.
fn mounting(change: Value) -> Scene {
    let claim = json!({"metadata": {"namespace": "shop", "name": "data", "annotations": {BIND_COMPLETED: "yes"}},
        "spec": {"volumeName": "disk"}});
    let mut spec = json!({"local": {"path": "/disk"}, "claimRef": {"namespace": "shop", "name": "data"}});
    json_patch::merge(&mut spec, &change);
    let (claim, volume) =
        (serde_json::from_value(claim).unwrap(), serde_json::from_value(json!({"spec": spec})).unwrap());
    let mut scene = pod()
        .spec(json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}))
        .web(json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]}));
    scene.objects.claims.insert("data".into(), Binding { claim, volume });
    scene.objects.node = Some(node());
    scene
}

#[test]
fn a_container_waits_for_a_volume_that_is_its_claims_and_that_the_node_can_mount() {
    assert_eq!(mounting(json!({})).sandbox().work(0), ["create web"]);
    let elsewhere = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "far", "operator": "Exists"}]}]});
    for (change, why) in [
        (json!({"claimRef": {"name": "other"}}), "is not bound"),
        (json!({"nodeAffinity": {"required": elsewhere}}), "node affinity"),
        (json!({"local": null, "nfs": {}}), "only local and hostPath"),
        (json!({"volumeMode": "Block"}), "Block"),
    ] {
        let scene = mounting(change).sandbox();
        assert!(scene.work(0).is_empty() && scene.plan(0).events[0].message.contains(why), "{why}");
    }
}
