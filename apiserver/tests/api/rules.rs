//! Small rules of single kinds, with the answers that Kubernetes gives.

use serde_json::{Value, json};

use crate::client::*;

const RANGES: &str = "/api/v1/namespaces/default/limitranges";
const QUOTAS: &str = "/api/v1/namespaces/default/resourcequotas";
const SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const DEVICE_CLASSES: &str = "/apis/resource.k8s.io/v1/deviceclasses";

fn of(spec: Value) -> Value {
    with(named("a"), json!({"spec": spec}))
}

fn device_class(test: &str) -> Value {
    of(json!({"selectors": [{"cel": {"expression": test}}]}))
}

#[tokio::test]
async fn a_bad_field_is_named() {
    let api = Api::start().await;
    let policy = json!({"paramKind": {"apiVersion": "v1", "kind": "a b"}, "validations": [{"expression": "true"}],
        "matchConstraints": {"resourceRules": [{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}]}});
    let limit = json!({"type": "PersistentVolumeClaim", "max": {"storage": "1Gi", "size": "1Gi"}});
    let owner = json!({"apiVersion": "a/b/c", "kind": "A", "name": "a", "uid": "a"});
    for (path, object, field) in [
        (POLICIES, of(policy), "spec.paramKind.kind"),
        (RANGES, of(json!({"limits": [limit]})), "spec.limits[0].max[size]"),
        (QUOTAS, of(json!({"hard": {"example.com/gpu": "0.5"}})), "spec.hard[example.com/gpu]"),
        (DEVICE_CLASSES, device_class("gadget.driver == 'a'"), "spec.selectors[0].cel.expression"),
        (MAPS, json!({"metadata": {"name": "a", "ownerReferences": [owner]}}), "metadata.ownerReferences.apiVersion"),
    ] {
        assert_eq!(api.post(path, object).await.invalid_fields(), [field]);
    }
}

#[tokio::test]
async fn a_device_is_selected_by_its_attributes_and_capacity() {
    for test in [
        "cel.bind(it, device.attributes['a.example'], it.version.isGreaterThan(semver('1.0.0')))",
        "device.capacity['a.example'].memory.compareTo(quantity('1Gi')) >= 0",
    ] {
        Api::start().await.create(DEVICE_CLASSES, device_class(test)).await;
    }
}

#[tokio::test]
async fn the_status_of_a_quota_is_checked() {
    let api = Api::start().await;
    api.create(QUOTAS, named("a")).await;
    let reply = api.merge(&format!("{QUOTAS}/a/status"), json!({"status": {"used": {"pods": "-1"}}})).await;
    assert_eq!(reply.invalid_fields(), ["status.used[pods]"]);
}

#[tokio::test]
async fn a_local_api_service_is_available_from_its_create_on() {
    let spec = json!({"group": "a.example", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1});
    let made = Api::start().await.create(SERVICES, with(named("v1.a.example"), json!({"spec": spec}))).await;
    let available = &made["status"]["conditions"][0];
    assert_eq!([&available["status"], &available["reason"]], ["True", "Local"]);
}

#[tokio::test]
async fn a_limit_range_needs_no_name() {
    let made = Api::start().await.create(RANGES, json!({})).await;
    assert_eq!(made["metadata"]["name"], made["metadata"]["uid"]);
}

#[tokio::test]
async fn a_negative_grace_period_becomes_one_second() {
    let hasty = with(pod("a"), json!({"spec": {"terminationGracePeriodSeconds": -1}}));
    assert_eq!(Api::start().await.create(PODS, hasty).await["spec"]["terminationGracePeriodSeconds"], 1);
}
