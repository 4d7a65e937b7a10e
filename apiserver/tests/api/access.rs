//! Service-account tokens, and what their bearers may do.

use std::time::Duration;

use serde_json::{Value, json};

use crate::client::*;

const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles";
const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings";

async fn token(api: &Api, spec: Value) -> String {
    api.post(ACCOUNTS, named("default")).await;
    api.create(&format!("{ACCOUNTS}/default/token"), json!({"spec": spec})).await["status"]["token"]
        .as_str()
        .unwrap()
        .into()
}

fn binding(kind: &str, role: &str) -> Value {
    let subjects = json!([{"kind": "ServiceAccount", "name": "default"}]);
    with(named(role), json!({"roleRef": {"kind": kind, "name": role}, "subjects": subjects}))
}

#[tokio::test]
async fn an_account_may_do_only_what_is_bound_to_it() {
    let api = Api::start().await;
    let bearer = api.with_token(&token(&api, json!({})).await);
    assert_eq!(bearer.get("/version").await.code, 200);
    let why = r#"pods is forbidden: User "system:serviceaccount:default:default" cannot list resource "pods" in API group "" in the namespace "default""#;
    assert_eq!(bearer.get(PODS).await.json["message"], why);

    api.create(BINDINGS, binding("ClusterRole", "system:aggregate-to-view")).await;
    assert_eq!(bearer.get(PODS).await.code, 200);
    for path in ["/api/v1/pods", "/api/v1/namespaces/kube-system/pods", "/api/v1/namespaces/default/secrets"] {
        assert_eq!(bearer.get(path).await.code, 403, "{path}");
    }
    assert_eq!(bearer.post(PODS, pod("a")).await.code, 403);
}

#[tokio::test]
async fn a_right_to_patch_one_object_reaches_no_other_and_creates_none() {
    let api = Api::start().await;
    let bearer = api.with_token(&token(&api, json!({})).await);
    let rule =
        json!({"verbs": ["patch", "list"], "apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["a"]});
    api.create(ROLES, with(named("one"), json!({"rules": [rule]}))).await;
    api.create(BINDINGS, binding("Role", "one")).await;
    let config = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    assert_eq!(bearer.patch("apply-patch+yaml", &format!("{MAPS}/a?fieldManager=m"), config).await.code, 403);
    assert_eq!(
        (bearer.get(MAPS).await.code, bearer.get(&format!("{MAPS}?fieldSelector=metadata.name=a")).await.code),
        (403, 200)
    );
}

#[tokio::test]
async fn nobody_grants_more_than_they_hold() {
    let api = Api::start().await;
    let bearer = api.with_token(&token(&api, json!({})).await);
    for part in ["system:aggregate-to-admin", "system:aggregate-to-view"] {
        api.create(BINDINGS, binding("ClusterRole", part)).await;
    }
    let role = |resource| {
        with(named("new"), json!({"rules": [{"verbs": ["get"], "apiGroups": [""], "resources": [resource]}]}))
    };
    assert_eq!((bearer.post(ROLES, role("*")).await.code, bearer.post(ROLES, role("pods")).await.code), (403, 201));
    assert_eq!(bearer.post(BINDINGS, binding("ClusterRole", "cluster-admin")).await.code, 403);
    assert_eq!(bearer.post(BINDINGS, binding("Role", "new")).await.code, 201);
}

#[tokio::test(start_paused = true)]
async fn a_token_ends_with_its_time_or_its_pod_and_is_good_for_its_audience_alone() {
    let api = Api::start().await;
    api.create(PODS, pod("a")).await;
    let bound = token(&api, json!({"boundObjectRef": {"kind": "Pod", "name": "a"}})).await;
    let short = token(&api, json!({"expirationSeconds": 600})).await;
    let foreign = token(&api, json!({"audiences": ["vault"]})).await;
    let codes = async || {
        let mut codes = Vec::new();
        for token in [&bound, &short, &foreign] {
            codes.push(api.with_token(token).get("/version").await.code);
        }
        codes
    };
    assert_eq!(codes().await, [200, 200, 401]);
    api.delete(&format!("{PODS}/a")).await;
    api.create(PODS, pod("a")).await;
    tokio::time::advance(Duration::from_secs(700)).await;
    assert_eq!(codes().await, [401, 401, 401]);

    let question = json!({"spec": {"token": foreign, "audiences": ["vault"]}});
    let review = api.create("/apis/authentication.k8s.io/v1/tokenreviews", question).await;
    assert_eq!(review["status"]["user"]["username"], "system:serviceaccount:default:default");
}
