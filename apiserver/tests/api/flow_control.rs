//! Priority and fairness. A list holds its seat until its body is read, so one that is left unread stands for slow work.

use axum::response::Response;
use futures::FutureExt;
use serde_json::json;
use tokio::task::JoinHandle;

use crate::client::*;
use crate::identities::grant;

const FLOW: &str = "/apis/flowcontrol.apiserver.k8s.io/v1";

/// Sorts the group `slow` into a level with one seat, in which each user may have three requests waiting.
async fn with_narrow_level() -> Api {
    let api = Api::start().await;
    let response = json!({"type": "Queue", "queuing": {"queues": 8, "handSize": 1, "queueLengthLimit": 3}});
    let limited = json!({"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": response});
    let huge = json!({"nominalConcurrencyShares": 400, "limitResponse": {"type": "Reject"}});
    for (name, limited) in [("narrow", limited), ("huge", huge)] {
        let level = with(named(name), json!({"spec": {"type": "Limited", "limited": limited}}));
        api.create(&format!("{FLOW}/prioritylevelconfigurations"), level).await;
    }
    let reach = json!({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]});
    let spec = json!({"priorityLevelConfiguration": {"name": "narrow"}, "distinguisherMethod": {"type": "ByUser"},
        "rules": [{"subjects": [{"kind": "Group", "group": {"name": "slow"}}], "resourceRules": [reach]}]});
    api.create(&format!("{FLOW}/flowschemas"), with(named("slow"), json!({"spec": spec}))).await;
    for user in ["greedy", "modest"] {
        grant(&api, user, json!({"verbs": ["list"], "apiGroups": [""], "resources": ["pods"]})).await;
    }
    api
}

async fn start_list(api: &Api, user: &str) -> JoinHandle<Response> {
    let client = api.as_user(user, &["slow"]);
    let list = tokio::spawn(async move { client.open("GET", PODS, &[], "".into()).await });
    tokio::task::yield_now().await;
    list
}

#[tokio::test(start_paused = true)]
async fn a_flood_fills_its_own_queue_and_holds_up_neither_a_node_nor_a_neighbour_for_long() {
    let api = with_narrow_level().await;
    let seated = start_list(&api, "greedy").await.await.unwrap();
    let mut flood = Vec::new();
    for _ in 0..3 {
        flood.push(start_list(&api, "greedy").await);
    }
    let refused = api.as_user("greedy", &["slow"]).get(PODS).await;
    assert_eq!((refused.code, refused.headers["retry-after"].to_str().unwrap()), (429, "1"));

    let node = api.as_user("system:node:one", &["system:nodes"]);
    let heartbeat = node.post("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases", named("one"));
    assert_eq!(heartbeat.now_or_never().unwrap().code, 201);

    let modest = start_list(&api, "modest").await;
    drop(seated);
    drop(flood.remove(0).await);
    let answer = modest.await.unwrap();
    assert_eq!((answer.status().as_u16(), flood.iter().any(JoinHandle::is_finished)), (200, false));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_waits_too_long_is_refused_and_costs_no_seat() {
    let api = with_narrow_level().await;
    let seated = start_list(&api, "greedy").await.await.unwrap();
    assert_eq!(api.as_user("modest", &["slow"]).get(PODS).await.code, 429);
    drop(seated);
    assert_eq!(api.as_user("modest", &["slow"]).get(PODS).await.code, 200);
}

#[tokio::test]
async fn the_schemas_that_sort_everyone_can_be_neither_changed_nor_deleted() {
    let (api, path) = (Api::start().await, format!("{FLOW}/flowschemas/exempt"));
    assert_eq!(api.merge(&path, json!({"spec": {"matchingPrecedence": 4}})).await.invalid_fields(), ["spec"]);
    assert_eq!(api.delete(&path).await.code, 403);
}
