//! The rules for volumes, claims and classes.

use serde_json::{Value, json};
use skiff_apiserver::Store;
use skiff_model::storage::DEFAULT_CLASS;

use crate::client::*;

const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";

fn claim(name: &str, spec: Value) -> Value {
    let usual = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    with(named(name), json!({"spec": with(usual, spec)}))
}

fn volume(spec: Value) -> Value {
    let usual =
        json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}});
    with(named("disk"), json!({"spec": with(usual, spec)}))
}

#[tokio::test]
async fn a_new_claim_is_protected_and_gets_the_default_class_unless_it_asks_for_none() {
    let api = Api::start().await;
    let open = api.create(CLAIMS, claim("open", json!({}))).await;
    assert_eq!([&open["spec"]["storageClassName"], &open["status"]["phase"]], ["standard", "Pending"]);
    assert_eq!(open["metadata"]["finalizers"], json!(["kubernetes.io/pvc-protection"]));
    assert_eq!(
        api.create(CLAIMS, claim("none", json!({"storageClassName": ""}))).await["spec"]["storageClassName"],
        ""
    );
}

#[tokio::test]
async fn a_restart_does_not_take_the_default_from_the_users_own_class() {
    let store = Store::volatile();
    let api = Api::on(store.clone()).await;
    api.delete(&format!("{CLASSES}/standard")).await;
    let own =
        json!({"metadata": {"name": "zone", "annotations": {DEFAULT_CLASS: "true"}}, "provisioner": "example.com/x"});
    api.create(CLASSES, own).await;
    let api = Api::on(store).await;
    assert_eq!(api.get(CLASSES).await.names(), ["standard", "zone"]);
    assert_eq!(api.create(CLAIMS, claim("data", json!({}))).await["spec"]["storageClassName"], "zone");
}

#[tokio::test]
async fn a_bad_field_is_named() {
    let api = Api::start().await;
    let template = json!({"volumeClaimTemplate": claim("named", json!({}))});
    for (path, object, field) in [
        (CLAIMS, claim("a", json!({"accessModes": ["ReadWriteOncePod", "ReadOnlyMany"]})), "spec.accessModes"),
        (CLAIMS, claim("a", json!({"resources": {"requests": {"storage": "0"}}})), "spec.resources[storage]"),
        (CLAIMS, claim("a", json!({"resources": null})), "spec.resources[storage]"),
        (VOLUMES, volume(json!({"hostPath": null})), "spec"),
        (VOLUMES, volume(json!({"hostPath": {"path": "/a/../b"}})), "spec.hostPath.path"),
        (VOLUMES, volume(json!({"hostPath": null, "local": {"path": "/a"}})), "spec.nodeAffinity"),
        (CLASSES, named("a"), "provisioner"),
        (
            PODS,
            with(pod("a"), json!({"spec": {"volumes": [{"name": "v", "ephemeral": template}]}})),
            "spec.volumes[0].ephemeral.volumeClaimTemplate.metadata.name",
        ),
    ] {
        assert_eq!(api.post(path, object).await.invalid_fields(), [field]);
    }
}

#[tokio::test]
async fn a_claims_volume_is_set_once_and_neither_its_size_nor_a_volumes_path_can_change() {
    let (api, path) = (Api::start().await, format!("{CLAIMS}/data"));
    api.create(CLAIMS, claim("data", json!({}))).await;
    assert_eq!(api.merge(&path, json!({"spec": {"volumeName": "disk"}})).await.code, 200);
    api.merge(&format!("{path}/status"), json!({"status": {"phase": "Bound"}})).await;
    assert_eq!(api.merge(&path, json!({"spec": {"volumeName": "other"}})).await.invalid_fields(), ["spec"]);
    let resize = async |size| api.merge(&path, json!({"spec": {"resources": {"requests": {"storage": size}}}})).await;
    assert_eq!(resize("2Gi").await.code, 403);
    assert_eq!(resize("1Mi").await.invalid_fields(), ["spec.resources.requests.storage"]);

    api.create(VOLUMES, volume(json!({}))).await;
    let moved = api.merge(&format!("{VOLUMES}/disk"), json!({"spec": {"hostPath": {"path": "/"}}})).await;
    assert_eq!(moved.invalid_fields(), ["spec.persistentvolumesource"]);
}

#[tokio::test]
async fn what_skiff_does_not_do_is_stored_with_a_warning() {
    let api = Api::start().await;
    let foreign = json!({"hostPath": null, "nfs": {"server": "a", "path": "/"}, "volumeMode": "Block", "persistentVolumeReclaimPolicy": "Recycle"});
    assert_eq!(api.post(VOLUMES, volume(foreign)).await.warnings().len(), 3);
    let copy = claim("copy", json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "data"}}));
    assert!(api.post(CLAIMS, copy).await.warnings()[0].contains("dataSource"));
}
