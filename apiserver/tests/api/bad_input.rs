//! What the server refuses, and how it says why.

use axum::body::Body;
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::client::*;

#[tokio::test]
async fn no_path_answers_without_an_identity() {
    let service = Api::start().await.server.service();
    for path in ["/healthz", "/version", "/api", "/openapi/v2", PODS, "/nowhere"] {
        let request = http::Request::get(path).body(Body::empty()).unwrap();
        assert_eq!(service.clone().oneshot(request).await.unwrap().status(), 401, "{path}");
    }
}

#[tokio::test]
async fn a_malformed_body_is_refused_with_its_cause_and_changes_nothing() {
    let api = Api::start().await;
    for (body, code, cause) in [
        (r#"{"metadata": "#.into(), 400, "EOF while parsing"),
        ("[]".into(), 400, "expected an object, found a list"),
        ("[".repeat(10_000), 400, "recursion limit"),
        (r#"{"metadata": {"name": "a"}, "data": {"key": 1}}"#.into(), 400, "data[key]: expected a string, found 1"),
        (r#"{"kind": "Secret", "metadata": {"name": "a"}}"#.into(), 400, r#"the kind in the body is "Secret""#),
        (r#"{"metadata": {"name": "a", "namespace": "other"}}"#.into(), 400, "namespace of the provided object"),
        (r#"{"metadata": {"name": "a/b"}}"#.into(), 422, "metadata.name: Invalid value"),
        (" ".repeat((3 << 20) + 1), 413, "limit is 3145728"),
    ] {
        let reply = api.send("POST", MAPS, &[], body).await;
        assert!(reply.code == code && reply.json["message"].as_str().unwrap().contains(cause), "{}", reply.json);
    }
    assert_eq!(api.get(MAPS).await.names(), [""; 0]);
}

#[tokio::test]
async fn an_invalid_object_is_refused_with_the_path_of_each_fault() {
    let api = Api::start().await;
    let container = |patch| json!({"spec": {"containers": [with(pod("a")["spec"]["containers"][0].take(), patch)]}});
    for (patch, field) in [
        (json!({"spec": {"containers": null}}), "spec.containers"),
        (json!({"spec": {"restartPolicy": "Sometimes"}}), "spec.restartPolicy"),
        (json!({"spec": {"tolerations": [{"value": "a"}]}}), "spec.tolerations[0].operator"),
        (json!({"metadata": {"labels": {"a": "not a label"}}}), "metadata.labels"),
        (container(json!({"image": null})), "spec.containers[0].image"),
        (container(json!({"ports": [{"containerPort": 70000}]})), "spec.containers[0].ports[0].containerPort"),
        (
            container(json!({"volumeMounts": [{"name": "a", "mountPath": "/a"}]})),
            "spec.containers[0].volumeMounts[0].name",
        ),
        (
            container(json!({"resources": {"limits": {"cpu": 1}, "requests": {"cpu": 2}}})),
            "spec.containers[0].resources.requests",
        ),
    ] {
        assert_eq!(api.post(PODS, with(pod("a"), patch)).await.invalid_fields(), [field]);
    }
    let mismatched = with(deployment("a"), json!({"spec": {"selector": {"matchLabels": {"app": "b"}}}}));
    assert_eq!(api.post(DEPLOYMENTS, mismatched).await.invalid_fields(), ["spec.template.metadata.labels"]);
}

#[tokio::test]
async fn immutable_fields_stay_as_they_are() {
    let api = Api::start().await;
    let selector = json!({"spec": {"selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}});
    for (name, path, object, patch, field) in [
        ("a", PODS, pod("a"), json!({"spec": {"hostname": "b"}}), "spec"),
        ("b", PODS, pod("b"), json!({"metadata": {"uid": "b"}}), "metadata.uid"),
        (
            "c",
            PODS,
            pod("c"),
            json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}),
            "metadata.deletionTimestamp",
        ),
        ("d", DEPLOYMENTS, deployment("d"), selector, "spec.selector"),
        ("e", MAPS, with(named("e"), json!({"immutable": true})), json!({"data": {"a": "b"}}), "data"),
    ] {
        api.create(path, object).await;
        assert_eq!(api.merge(&format!("{path}/{name}"), patch).await.invalid_fields(), [field]);
    }
}

#[tokio::test]
async fn an_unknown_field_is_a_warning_an_error_or_nothing_as_the_client_asks() {
    let api = Api::start().await;
    let typo = |name| with(named(name), json!({"da\"ta\n": {}}));
    assert_eq!(api.post(MAPS, typo("a")).await.warnings(), [r#"299 - "unknown field \"da\\\"ta\\n\"""#]);
    assert_eq!(api.post(&format!("{MAPS}?fieldValidation=Strict"), typo("b")).await.code, 400);
    assert_eq!(api.post(&format!("{MAPS}?fieldValidation=Ignore"), typo("c")).await.warnings(), [""; 0]);
}

#[tokio::test]
async fn a_json_patch_cannot_grow_an_object_without_bound() {
    let api = Api::start().await;
    api.create(MAPS, named("a")).await;
    let doubling: Value =
        (0..60).map(|step| json!({"op": "copy", "from": "/metadata", "path": format!("/metadata/{step}")})).collect();
    assert_eq!(api.patch("json-patch+json", &format!("{MAPS}/a"), doubling).await.code, 413);
}

/// Every part of a valid request is replaced, in turn, by a value of each other type.
#[tokio::test]
async fn no_wrong_type_anywhere_makes_the_server_fail() {
    fn pointers(value: &Value, at: String) -> Vec<String> {
        let fields = value.as_object().into_iter().flatten().map(|(name, inner)| (name.clone(), inner));
        let items = value.as_array().into_iter().flatten().enumerate().map(|(index, inner)| (index.to_string(), inner));
        let inside = fields.chain(items).flat_map(|(step, inner)| pointers(inner, format!("{at}/{step}")));
        inside.chain([at.clone()]).collect()
    }
    let (api, valid) = (Api::start().await, deployment("web"));
    api.create(DEPLOYMENTS, valid.clone()).await;
    for pointer in pointers(&valid, String::new()) {
        for wrong in [json!(null), json!(-1), json!(""), json!([null]), json!({})] {
            let mut object = valid.clone();
            *object.pointer_mut(&pointer).unwrap() = wrong;
            let mut codes = vec![api.post(&format!("{DEPLOYMENTS}?dryRun=All"), object.clone()).await.code];
            for part in ["", "/status", "/scale"] {
                let path = format!("{DEPLOYMENTS}/web{part}?dryRun=All&fieldManager=m");
                codes.push(api.put(&path, &object).await.code);
                for how in ["merge-patch+json", "strategic-merge-patch+json", "apply-patch+yaml"] {
                    codes.push(api.patch(how, &path, object.clone()).await.code);
                }
            }
            assert!(codes.iter().all(|code| *code < 500), "{object}: {codes:?}");
        }
    }
}

#[tokio::test]
async fn an_empty_key_is_refused() {
    let api = Api::start().await;
    for (plural, field) in [("configmaps", "data"), ("configmaps", "binaryData"), ("secrets", "data")] {
        let object = with(named("a"), json!({field: {"": "YQ=="}}));
        let refusal = api.post(&format!("/api/v1/namespaces/default/{plural}"), object).await;
        assert_eq!(refusal.invalid_fields(), [format!("{field}[]")]);
    }
}

#[tokio::test]
async fn yaml_may_use_an_anchor_often_but_may_not_multiply_by_them() {
    let api = Api::start().await;
    let send = async |rest: String| {
        let text = format!("metadata: {{name: &n0 a}}\n{rest}");
        api.send("POST", MAPS, &[("content-type", "application/yaml")], text).await
    };
    let doubling = (0..16).map(|n| format!("n{n}: &n{} [*n{n}, *n{n}]\n", n + 1)).collect();
    for (rest, cause) in [(doubling, "alias"), (format!("data: {}", "[".repeat(10_000)), "recursion limit")] {
        let reply = send(rest).await;
        assert!(reply.code == 400 && reply.json["message"].as_str().unwrap().contains(cause), "{}", reply.json);
    }
    let often: String = (0..500).map(|n| format!("  key{n}: *n0\n")).collect();
    assert_eq!(send(format!("data:\n{often}")).await.json["data"]["key499"], "a");
}
