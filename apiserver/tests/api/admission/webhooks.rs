use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::*;
use crate::client::*;

const MUTATING: &str = "mutatingwebhookconfigurations";
const VALIDATING: &str = "validatingwebhookconfigurations";

type Requests = Arc<Mutex<Vec<Value>>>;

/// A webhook for all creates of `resource`, unless `settings` say otherwise. Its response may set `delay`, in seconds.
async fn hook(api: &Api, (role, name): (&str, &str), settings: Value, respond: fn(&Value) -> Value) -> Requests {
    let (requests, host) = (Requests::default(), format!("{name}.hooks.test"));
    let seen = requests.clone();
    let answer = async move |body: Bytes| {
        let review: Value = serde_json::from_slice(&body).unwrap();
        seen.lock().push(review["request"].clone());
        let response = with(json!({"uid": review["request"]["uid"], "allowed": true}), respond(&review["request"]));
        tokio::time::sleep(Duration::from_secs(response["delay"].as_u64().unwrap_or(0))).await;
        with(review, json!({"request": null, "response": response})).to_string()
    };
    api.server.plug_in(&host, Router::new().fallback(answer));
    let webhook = json!({"name": host, "clientConfig": {"url": format!("https://{host}/")}, "sideEffects": "None",
        "admissionReviewVersions": ["v1"], "rules": rule(&["CREATE"], &["*"])});
    let configuration = with(named(name), json!({"webhooks": [with(webhook, settings)]}));
    api.create(&format!("{REGISTRATION}/{role}"), configuration).await;
    requests
}

fn allow(_: &Value) -> Value {
    json!({})
}

fn deny(_: &Value) -> Value {
    json!({"allowed": false, "status": {"code": 403, "message": "not today"}, "warnings": ["try tomorrow"]})
}

fn add(path: &str, value: Value) -> Value {
    let patch = json!([{"op": "add", "path": path, "value": value}]).to_string();
    json!({"patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)})
}

fn each(requests: &Requests, pointer: &str) -> Value {
    requests.lock().iter().map(|request| request.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[tokio::test]
async fn a_denial_reaches_the_client_with_its_code_and_warnings_and_nothing_is_stored() {
    let api = Api::start().await;
    hook(&api, (VALIDATING, "a"), json!({}), deny).await;
    let reply = api.post(MAPS, named("map")).await;
    assert_eq!(refusal(&reply), (403, r#"admission webhook "a.hooks.test" denied the request: not today"#));
    assert_eq!(warnings(&reply), ["try tomorrow"]);
    assert_eq!(api.get(&format!("{MAPS}/map")).await.code, 404);
}

#[tokio::test]
async fn a_webhook_sees_built_in_admission_and_what_it_injects_gets_defaults_and_a_token() {
    let api = Api::start().await;
    let inject = |_: &Value| add("/spec/containers/-", json!({"name": "proxy", "image": "proxy:1", "unknown": 1}));
    let requests = hook(&api, (MUTATING, "a"), json!({}), inject).await;
    let pod = api.create(PODS, pod("web")).await;

    let seen = &requests.lock()[0]["object"]["spec"];
    assert_eq!((&seen["serviceAccountName"], &seen["priority"]), (&json!("default"), &json!(0)));
    assert_eq!(seen["tolerations"].as_array().unwrap().len(), 2);
    let [main, proxy] = [0, 1].map(|index| &pod["spec"]["containers"][index]);
    assert_eq!((&proxy["imagePullPolicy"], proxy.get("unknown")), (&json!("IfNotPresent"), None));
    assert_eq!(proxy["volumeMounts"], main["volumeMounts"]);
    assert_eq!(pod["spec"]["volumes"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn only_a_webhook_that_asks_for_it_is_called_again_and_only_after_a_later_change() {
    let api = Api::start().await;
    let again = json!({"reinvocationPolicy": "IfNeeded"});
    let all = [
        hook(&api, (MUTATING, "a"), again.clone(), allow).await,
        hook(&api, (MUTATING, "b"), json!({}), allow).await,
        hook(&api, (MUTATING, "c"), again, |_| add("/data", json!({"by": "c"}))).await,
    ];
    api.create(MAPS, named("map")).await;
    assert_eq!(all.map(|it| each(&it, "/object/data/by")), [json!([null, "c"]), json!([null]), json!([null])]);
}

#[tokio::test]
async fn every_sort_of_write_is_shown_as_what_it_is() {
    let api = Api::start().await;
    api.create(DEPLOYMENTS, deployment("web")).await;
    let requests = hook(&api, (VALIDATING, "a"), json!({"rules": rule(&["*"], &["*/*"])}), allow).await;
    let web = format!("{PODS}/web");
    api.create(PODS, pod("web")).await;
    api.merge(&format!("{web}/status?dryRun=All"), json!({"status": {"message": "hi"}})).await;
    api.merge(&format!("{DEPLOYMENTS}/web/scale"), json!({"spec": {"replicas": 3}})).await;
    api.get(&format!("{web}/exec?command=ls&command=-l&stdout=true")).await;
    api.get(&format!("{web}/log")).await;
    api.post(&format!("{web}/binding"), json!({"target": {"name": "node-1"}})).await;
    api.post(&format!("{web}/eviction"), named("web")).await;
    api.delete(PODS).await;

    let operations = json!(["CREATE", "UPDATE", "UPDATE", "CONNECT", "CREATE", "CREATE", "DELETE"]);
    assert_eq!(each(&requests, "/operation"), operations);
    assert_eq!(each(&requests, "/subResource"), json!([null, "status", "scale", "exec", "binding", "eviction", null]));
    let kinds = json!(["Pod", "Pod", "Scale", "PodExecOptions", "Binding", "Eviction", "Pod"]);
    assert_eq!(each(&requests, "/kind/kind"), kinds);
    let [create, status, scale, exec, .., delete] = &requests.lock()[..] else { panic!("too few requests") };
    assert_eq!((&create["dryRun"], &status["dryRun"]), (&json!(false), &json!(true)));
    assert_eq!(version(&status["object"]), version(&status["oldObject"]));
    assert_eq!([&scale["oldObject"]["spec"]["replicas"], &scale["object"]["spec"]["replicas"]], [1, 3]);
    assert_eq!(exec["object"]["command"], json!(["ls", "-l"]));
    assert_eq!((&delete["object"], &delete["oldObject"]["metadata"]["name"]), (&Value::Null, &json!("web")));
}

#[tokio::test]
async fn a_patch_reaches_only_what_the_request_could() {
    let api = Api::start().await;
    api.create(DEPLOYMENTS, deployment("web")).await;
    let rules = json!({"rules": rule(&["UPDATE"], &["*/scale", "*/status"])});
    hook(&api, (MUTATING, "a"), rules, |_| add("/spec/replicas", json!(7))).await;
    let status = api.merge(&format!("{DEPLOYMENTS}/web/status"), json!({"status": {"replicas": 1}})).await;
    let scale = api.merge(&format!("{DEPLOYMENTS}/web/scale"), json!({"spec": {"replicas": 2}})).await;
    assert_eq!([&status.json["spec"]["replicas"], &scale.json["spec"]["replicas"]], [1, 7]);

    hook(&api, (MUTATING, "b"), json!({}), |_| add("/metadata/namespace", json!("kube-system"))).await;
    assert_eq!(api.post(MAPS, named("map")).await.code, 400);
}

#[tokio::test]
async fn selectors_and_conditions_narrow_the_rules() {
    let api = Api::start().await;
    let settings = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
        "objectSelector": {"matchLabels": {"checked": "yes"}},
        "matchConditions": [{"name": "a", "expression": "object.metadata.name != 'spared'"}],
    });
    hook(&api, (VALIDATING, "a"), settings, deny).await;
    let map = |name| with(named(name), json!({"metadata": {"labels": {"checked": "yes"}}}));
    assert_eq!(api.post(MAPS, map("caught")).await.code, 403);
    api.create(MAPS, map("spared")).await;
    api.create(MAPS, named("unlabelled")).await;
    api.create("/api/v1/namespaces/kube-system/configmaps", map("elsewhere")).await;
}

#[tokio::test]
async fn a_webhook_gets_the_version_that_it_names_unless_it_wants_an_exact_match() {
    let api = Api::start().await;
    let mut rules = rule(&["CREATE"], &["horizontalpodautoscalers"]);
    rules[0]["apiVersions"] = json!(["v1"]);
    let exact = hook(&api, (MUTATING, "a"), json!({"rules": rules, "matchPolicy": "Exact"}), allow).await;
    let settings = json!({"rules": rules, "admissionReviewVersions": ["v2", "v1beta1"]});
    hook(&api, (MUTATING, "b"), settings, |_| add("/spec/targetCPUUtilizationPercentage", json!(42))).await;
    let spec =
        json!({"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}});
    let path = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers";
    let made = api.create(path, with(named("a"), json!({"spec": spec}))).await;
    assert_eq!(made["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"], 42);
    assert!(exact.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn slow_webhooks_wait_side_by_side_fail_by_their_policy_and_hold_up_nothing_else() {
    let api = Api::start().await;
    let slow = |_: &Value| json!({"delay": 60, "allowed": false});
    let settings = json!({"timeoutSeconds": 5, "failurePolicy": "Ignore", "rules": rule(&["CREATE"], &["configmaps"])});
    hook(&api, (VALIDATING, "a"), settings.clone(), slow).await;
    hook(&api, (VALIDATING, "b"), settings, slow).await;
    api.create("/api/v1/namespaces", named("doomed")).await;

    let start = Instant::now();
    let meanwhile = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(api.delete("/api/v1/namespaces/doomed").await.code, 200);
        start.elapsed().as_secs()
    };
    let too_late = api.post("/api/v1/namespaces/doomed/configmaps", named("map"));
    let (_, too_late, deleted_after) = tokio::join!(api.create(MAPS, named("map")), too_late, meanwhile);
    assert_eq!((deleted_after, start.elapsed().as_secs(), too_late.code), (1, 5, 403));

    hook(&api, (MUTATING, "c"), json!({}), slow).await;
    let failed = api.post(PODS, pod("web")).await;
    assert!(matches!(refusal(&failed), (500, why) if why.ends_with("context deadline exceeded")), "{}", failed.json);
}

#[tokio::test]
async fn a_broken_webhook_refuses_everything_but_its_own_removal() {
    let api = Api::start().await;
    hook(&api, (MUTATING, "a"), json!({"rules": rule(&["*"], &["*/*"])}), |_| json!({"uid": "wrong"})).await;
    assert!(refusal(&api.post(MAPS, named("map")).await).1.contains("expected response.uid"));
    assert_eq!(api.delete(&format!("{REGISTRATION}/{MUTATING}/a")).await.code, 200);
    api.create(MAPS, named("map")).await;
}

#[tokio::test]
async fn a_bad_configuration_is_refused_with_its_paths() {
    let webhook = json!({"name": "a", "clientConfig": {"url": "http://hooks.test"}, "timeoutSeconds": 31,
        "admissionReviewVersions": ["v1"], "matchConditions": [{"name": "a", "expression": "params.a"}]});
    let configuration = with(named("a"), json!({"webhooks": [webhook]}));
    let reply = Api::start().await.post(&format!("{REGISTRATION}/{VALIDATING}"), configuration).await;
    let fields = ["name", "clientConfig.url", "matchConditions[0].expression", "sideEffects", "timeoutSeconds"];
    assert_eq!(reply.invalid_fields(), fields.map(|field| format!("webhooks[0].{field}")));
}
