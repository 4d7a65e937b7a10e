//! Disruption budgets, and the evictions that spend them.

use serde_json::{Value, json};

use crate::client::*;

const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

/// With the budget `all` over every pod, counted as if it needed 2 healthy pods and had `healthy`.
async fn guarded(healthy: i64) -> Api {
    let api = Api::start().await;
    api.create(BUDGETS, with(named("all"), json!({"spec": {"selector": {}, "minAvailable": 2}}))).await;
    let status = json!({"observedGeneration": 1, "desiredHealthy": 2, "currentHealthy": healthy, "disruptionsAllowed": (healthy - 2).max(0)});
    api.merge(&format!("{BUDGETS}/all/status"), json!({"status": status})).await;
    api
}

async fn run(api: &Api, name: &str, ready: &str) {
    api.create(PODS, with(pod(name), json!({"spec": {"nodeName": "a"}}))).await;
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
    api.merge(&format!("{PODS}/{name}/status"), json!({"status": status})).await;
}

async fn evict(api: &Api, name: &str, eviction: Value) -> Reply {
    api.post(&format!("{PODS}/{name}/eviction"), eviction).await
}

async fn budget(api: &Api) -> Value {
    api.get(&format!("{BUDGETS}/all")).await.json["status"].take()
}

#[tokio::test(flavor = "multi_thread")]
async fn evictions_that_come_together_spend_no_more_than_the_budget() {
    let api = guarded(5).await;
    let mut evictions = Vec::new();
    for name in (0..20).map(|number| format!("pod-{number}")) {
        run(&api, &name, "True").await;
        let api = api.clone();
        evictions.push(async move { evict(&api, &name, json!({})).await.code });
    }
    let mut codes = tokio::task::JoinSet::from_iter(evictions).join_all().await;
    codes.sort();
    assert_eq!(codes, [&[201; 3][..], &[429; 17]].concat());
    let status = budget(&api).await;
    assert_eq!((status["disruptedPods"].as_object().unwrap().len(), &status["disruptionsAllowed"]), (3, &json!(0)));
    assert_eq!(status["conditions"][0]["reason"], "InsufficientPods");
}

#[tokio::test]
async fn an_evicted_pod_is_deleted_with_the_evictions_options_and_says_why() {
    let api = guarded(3).await;
    run(&api, "web", "True").await;
    assert_eq!(evict(&api, "web", json!({"deleteOptions": {"dryRun": ["All"]}})).await.code, 201);
    assert_eq!(evict(&api, "web", json!({"deleteOptions": {"preconditions": {"uid": "other"}}})).await.code, 409);
    assert_eq!(budget(&api).await["disruptionsAllowed"], 1);

    let eviction = json!({"apiVersion": "policy/v1beta1", "deleteOptions": {"gracePeriodSeconds": 7}});
    assert_eq!(evict(&api, "web", eviction).await.code, 201);
    let pod = api.get(&format!("{PODS}/web")).await.json;
    assert_eq!(pod["metadata"]["deletionGracePeriodSeconds"], 7);
    assert_eq!(pod["status"]["conditions"][1]["reason"], "EvictionByEvictionAPI");
}

#[tokio::test]
async fn a_budget_that_was_edited_refuses_until_it_is_counted_again() {
    let api = guarded(3).await;
    run(&api, "web", "True").await;
    api.merge(&format!("{BUDGETS}/all"), json!({"spec": {"minAvailable": 3}})).await;
    let refusal = evict(&api, "web", json!({})).await;
    assert_eq!((refusal.code, &refusal.json["details"]["retryAfterSeconds"]), (429, &json!(10)));
}

#[tokio::test]
async fn a_pod_that_is_not_ready_may_go_if_the_budget_is_met_or_its_policy_allows() {
    for (healthy, policy, code) in [(2, None, 201), (1, None, 429), (1, Some("AlwaysAllow"), 201)] {
        let api = guarded(healthy).await;
        run(&api, "web", "False").await;
        api.merge(&format!("{BUDGETS}/all"), json!({"spec": {"unhealthyPodEvictionPolicy": policy}})).await;
        assert_eq!(evict(&api, "web", json!({})).await.code, code);
    }
}

#[tokio::test]
async fn a_running_pod_with_two_budgets_cannot_be_evicted_and_a_pending_one_can() {
    let api = guarded(9).await;
    api.create(BUDGETS, with(named("second"), json!({"spec": {"selector": {}}}))).await;
    run(&api, "running", "True").await;
    api.create(PODS, pod("pending")).await;
    assert_eq!(
        [evict(&api, "running", json!({})).await.code, evict(&api, "pending", json!({})).await.code],
        [500, 201]
    );
}

#[tokio::test]
async fn a_budget_has_one_sound_bound() {
    let spec = json!({"spec": {"minAvailable": -1, "maxUnavailable": "200%"}});
    let refusal = Api::start().await.post(BUDGETS, with(named("bad"), spec)).await;
    assert_eq!(refusal.invalid_fields(), ["spec", "spec.minAvailable", "spec.maxUnavailable"]);
}

#[tokio::test]
async fn a_pod_can_be_made_critical_from_the_start() {
    let critical = with(pod("vital"), json!({"spec": {"priorityClassName": "system-node-critical"}}));
    assert_eq!(Api::start().await.create(PODS, critical).await["spec"]["priority"], 2_000_001_000);
}
