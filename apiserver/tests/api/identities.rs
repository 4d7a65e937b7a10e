//! Impersonation, access reviews, and what a node may do.

use serde_json::{Value, json};

use crate::client::*;

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const NODES: &str = "/api/v1/nodes";

/// Gives `user` one rule in the whole cluster.
pub async fn grant(api: &Api, user: &str, rule: Value) {
    let role = json!({"metadata": {"generateName": "role-"}, "rules": [rule]});
    let name = api.create(&format!("{RBAC}/clusterroles"), role).await["metadata"]["name"].take();
    let binding = json!({"metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "User", "name": user}]});
    api.create(&format!("{RBAC}/clusterrolebindings"), binding).await;
}

#[tokio::test]
async fn a_refusal_is_the_same_whether_or_not_the_object_or_its_kind_exists() {
    let api = Api::start().await;
    api.create(SECRETS, named("real")).await;
    let stranger = api.as_user("bob", &[]);
    for path in
        [&format!("{SECRETS}/real"), &format!("{SECRETS}/none"), "/apis/no/v1/things", "/metrics", "//api//v1//nodes"]
    {
        assert_eq!(stranger.get(path).await.code, 403, "{path}");
    }
    assert_eq!(stranger.get("/metrics").await.json["message"], r#"forbidden: User "bob" cannot get path "/metrics""#);
    assert_eq!(stranger.get("/apis/apps/v1").await.code, 200);
}

#[tokio::test]
async fn a_right_ends_with_its_binding_at_once() {
    let api = Api::start().await;
    grant(&api, "bob", json!({"verbs": ["list"], "apiGroups": [""], "resources": ["pods"]})).await;
    assert_eq!(api.as_user("bob", &[]).get(PODS).await.code, 200);
    api.delete(&format!("{RBAC}/clusterrolebindings?labelSelector=!kubernetes.io/bootstrapping")).await;
    assert_eq!(api.as_user("bob", &[]).get(PODS).await.code, 403);
}

#[tokio::test]
async fn each_part_of_an_assumed_identity_needs_its_own_right() {
    let api = Api::start().await;
    grant(
        &api,
        "bob",
        json!({"verbs": ["impersonate"], "apiGroups": [""], "resources": ["users"], "resourceNames": ["eve"]}),
    )
    .await;
    let who_am_i = async |headers: &[(&str, &str)]| {
        api.as_user("bob", &["own"])
            .send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", headers, "{}")
            .await
    };
    let eve = ("impersonate-user", "eve");
    let answer = who_am_i(&[eve]).await.json;
    assert_eq!(answer["status"]["userInfo"], json!({"username": "eve", "groups": ["system:authenticated"]}));
    for more in [("impersonate-group", "system:masters"), ("impersonate-uid", "1"), ("impersonate-extra-a", "b")] {
        assert_eq!(who_am_i(&[eve, more]).await.code, 403, "{more:?}");
    }
    assert_eq!(who_am_i(&[("impersonate-user", "admin")]).await.code, 403);
    assert_eq!(who_am_i(&[("impersonate-group", "any")]).await.code, 400);
}

#[tokio::test]
async fn reviews_say_what_a_request_would_meet() {
    let (api, reviews) = (Api::start().await, "/apis/authorization.k8s.io/v1");
    grant(&api, "bob", json!({"verbs": ["get"], "apiGroups": ["apps"], "resources": ["*/scale"]})).await;
    for (subresource, allowed) in [("scale", true), ("", false)] {
        let asked = json!({"verb": "get", "group": "apps", "resource": "deployments", "subresource": subresource});
        let own = json!({"spec": {"resourceAttributes": asked}});
        let other = with(own.clone(), json!({"spec": {"user": "bob"}}));
        let own = api.as_user("bob", &[]).create(&format!("{reviews}/selfsubjectaccessreviews"), own).await;
        let other = api.create(&format!("{reviews}/subjectaccessreviews"), other).await;
        assert_eq!([&own["status"]["allowed"], &other["status"]["allowed"]], [allowed; 2]);
    }
    let question = json!({"spec": {"namespace": "default"}});
    let rules = api.as_user("bob", &[]).create(&format!("{reviews}/selfsubjectrulesreviews"), question).await;
    assert_eq!(rules["status"]["resourceRules"][0]["resources"], json!(["*/scale"]));
}

#[tokio::test]
async fn a_node_reads_only_the_secrets_of_its_own_pods_and_gets_only_their_tokens() {
    let api = Api::start().await;
    api.create("/api/v1/namespaces/default/serviceaccounts", named("default")).await;
    for node in ["one", "two"] {
        api.create(SECRETS, named(node)).await;
        let volumes = json!([{"name": "v", "secret": {"secretName": node}}]);
        api.create(PODS, with(pod(node), json!({"spec": {"nodeName": node, "volumes": volumes}}))).await;
    }
    let node = api.as_user("system:node:one", &["system:nodes"]);
    for (rest, code) in [("/one", 200), ("?fieldSelector=metadata.name=one", 200), ("/two", 403), ("", 403)] {
        assert_eq!(node.get(&format!("{SECRETS}{rest}")).await.code, code, "{rest}");
    }
    for (bound, code) in
        [(json!({"kind": "Pod", "name": "one"}), 201), (json!({"kind": "Pod", "name": "two"}), 403), (json!(null), 403)]
    {
        let request = json!({"spec": {"boundObjectRef": bound}});
        assert_eq!(node.post("/api/v1/namespaces/default/serviceaccounts/default/token", request).await.code, code);
    }
    assert_eq!(api.as_user("system:node:one", &[]).get(&format!("{SECRETS}/one")).await.code, 403);
}

#[tokio::test]
async fn a_node_writes_only_about_itself() {
    let api = Api::start().await;
    let node = api.as_user("system:node:one", &["system:nodes"]);
    assert_eq!([node.post(NODES, named("one")).await.code, node.post(NODES, named("two")).await.code], [201, 403]);
    let label = |key: &str| json!({"metadata": {"labels": {key: "x"}}});
    for (patch, code) in [
        (label("team"), 200),
        (label("topology.kubernetes.io/zone"), 200),
        (label("node-restriction.kubernetes.io/safe"), 403),
        (json!({"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}), 403),
    ] {
        assert_eq!(node.merge(&format!("{NODES}/one"), patch.clone()).await.code, code, "{patch}");
    }

    api.create(PODS, with(pod("theirs"), json!({"spec": {"nodeName": "two"}}))).await;
    assert_eq!(node.merge(&format!("{PODS}/theirs/status"), json!({"status": {"phase": "Failed"}})).await.code, 403);
    assert_eq!(node.delete(&format!("{PODS}/theirs")).await.code, 403);
    let own = with(pod("own"), json!({"spec": {"nodeName": "one"}}));
    let mirror = with(own.clone(), json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}}));
    let greedy = with(mirror.clone(), json!({"spec": {"imagePullSecrets": [{"name": "any"}]}}));
    for (pod, code) in [(own, 403), (greedy, 403), (mirror, 201)] {
        assert_eq!(node.post(PODS, pod).await.code, code);
    }
}
