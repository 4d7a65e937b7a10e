//! Services' addresses and node ports, each of which is given out once.

use serde_json::{Value, json};
use skiff_apiserver::Store;
use skiff_store::Key;

use crate::client::*;

const SERVICES: &str = "/api/v1/namespaces/default/services";

fn service(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": with(json!({"ports": [{"port": 80}]}), spec)})
}

fn on_node_port(name: &str, port: u16) -> Value {
    service(name, json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": port}]}))
}

#[tokio::test]
async fn the_api_server_has_the_first_address() {
    assert_eq!(
        Api::start().await.get(&format!("{SERVICES}/kubernetes")).await.json["spec"]["clusterIPs"],
        json!(["10.96.0.1"])
    );
}

#[tokio::test]
async fn the_api_servers_service_comes_back_when_it_is_deleted() {
    let (api, path) = (Api::start().await, format!("{SERVICES}/kubernetes"));
    for doomed in [&path, SERVICES] {
        let before = api.get(&path).await.json;
        assert_eq!(api.delete(doomed).await.code, 200);
        let after = api.get(&path).await.json;
        assert_eq!(after["spec"], before["spec"]);
        assert_ne!(after["metadata"]["uid"], before["metadata"]["uid"]);
    }
}

#[tokio::test]
async fn a_server_starts_whatever_was_done_to_its_service() {
    let (store, path) = (Store::volatile(), format!("{SERVICES}/kubernetes"));
    let moved = json!({"spec": {"ports": [{"name": "https", "port": 444}]}});
    assert_eq!(Api::on(store.clone()).await.merge(&path, moved).await.code, 200);
    assert_eq!(Api::on(store).await.get(&path).await.json["spec"]["ports"][0]["port"], 443);
}

#[tokio::test]
async fn a_value_that_is_taken_or_out_of_range_is_refused_and_takes_nothing() {
    let api = Api::start().await;
    api.create(SERVICES, on_node_port("first", 30_001)).await;
    let fixed = |port| with(on_node_port("b", port), json!({"spec": {"clusterIP": "10.96.0.9"}}));
    for (service, field, why) in [
        (service("b", json!({"clusterIP": "10.96.0.1"})), "spec.clusterIPs", "already allocated"),
        (service("b", json!({"clusterIP": "10.9.0.1"})), "spec.clusterIPs", "10.96.0.1-10.96.255.254"),
        (service("b", json!({"externalIPs": ["10.96.0.10"]})), "spec.externalIPs", "among those of Services"),
        (fixed(30_001), "spec.ports[0].nodePort", "already allocated"),
        (fixed(80), "spec.ports[0].nodePort", "30000-32767"),
    ] {
        let reply = api.post(SERVICES, service).await;
        assert_eq!(reply.invalid_fields(), [field]);
        assert!(reply.json["message"].as_str().unwrap().contains(why), "{}", reply.json);
    }
    api.create(SERVICES, fixed(30_002)).await;
}

#[tokio::test]
async fn values_stay_through_an_update_and_are_free_once_given_up() {
    let (api, path) = (Api::start().await, format!("{SERVICES}/a"));
    let first = api.create(SERVICES, on_node_port("a", 30_001)).await;
    assert_eq!(api.put(&path, &service("a", json!({"type": "NodePort"}))).await.json["spec"], first["spec"]);
    assert_eq!(
        api.merge(&path, json!({"spec": {"clusterIP": "10.96.0.7"}})).await.invalid_fields(),
        ["spec.clusterIPs[0]"]
    );

    assert_eq!(
        api.merge(&path, json!({"spec": {"type": "ClusterIP"}})).await.json["spec"]["ports"][0].get("nodePort"),
        None
    );
    api.create(SERVICES, on_node_port("b", 30_001)).await;
    api.delete(&path).await;
    api.create(SERVICES, service("c", json!({"clusterIP": first["spec"]["clusterIP"]}))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn of_many_that_ask_for_one_port_one_gets_it() {
    let folder = tempfile::tempdir().unwrap();
    let api = Api::on(Store::open(folder.path()).unwrap()).await;
    let replies =
        futures::future::join_all((0..20).map(|n| api.post(SERVICES, on_node_port(&format!("s{n}"), 30_001)))).await;
    assert_eq!(replies.iter().filter(|reply| reply.code == 201).count(), 1);
}

#[tokio::test]
async fn after_a_crash_a_claim_holds_only_if_its_service_was_stored() {
    let store = Store::volatile();
    let before = Api::on(store.clone()).await;
    before.create(SERVICES, on_node_port("kept", 30_001)).await;
    before.create(SERVICES, on_node_port("lost", 30_002)).await;
    let lost = store.get(&Key::new("services", "default", "lost")).unwrap();
    store.remove(lost.key.clone(), lost.revision).await.unwrap();

    let after = Api::on(store).await;
    assert_eq!(after.post(SERVICES, on_node_port("a", 30_001)).await.code, 422);
    assert_eq!(after.post(SERVICES, on_node_port("a", 30_002)).await.code, 201);
}
