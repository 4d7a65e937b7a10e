//! A waiting pod is tried again when, and only because, something has changed that could help it.

use http::Method;
use serde_json::{Value, json};
use skiff_model::Kind;
use skiff_sim::World;

use crate::distinct;

const PRIORITY_CLASS: Kind = Kind::cluster_wide("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses");

async fn run(world: &World, name: &str, cpu: &str, mut spec: Value) {
    spec["containers"] = json!([{"name": "main", "image": "web:1", "resources": {"requests": {"cpu": cpu}}}]);
    world.create(&Kind::POD, name, spec).await;
}

async fn label(world: &World, pod: &str, app: &str) {
    world.write(Method::PATCH, &Kind::POD, pod, json!({"metadata": {"labels": {"app": app}}})).await;
}

/// Waits until exactly these pods run, and all others have been refused.
async fn settles_on(world: &World, running: &[&str]) -> Vec<Value> {
    let is_settled = |pod: &Value| match running.iter().any(|name| pod["metadata"]["name"] == *name) {
        true => pod["status"]["phase"] == "Running",
        false => pod["status"]["conditions"][0]["reason"] == "Unschedulable",
    };
    world.until(&Kind::POD, |pods| pods.iter().all(is_settled)).await
}

/// All that a node has.
async fn all_cpu(world: &World) -> String {
    let nodes = world.until(&Kind::NODE, |nodes| !nodes.is_empty()).await;
    nodes[0]["status"]["allocatable"]["cpu"].as_str().unwrap().to_owned()
}

fn minding(side: &str, app: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "kubernetes.io/hostname"});
    json!({"affinity": {side: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

#[test]
fn a_pod_starts_when_a_friend_appears_or_a_foe_goes() {
    World::simulate(1, 1, async |world| {
        run(world, "other", "0", json!({})).await;
        label(world, "other", "foe").await;
        settles_on(world, &["other"]).await;
        run(world, "needy", "0", minding("podAffinity", "friend")).await;
        run(world, "shy", "0", minding("podAntiAffinity", "foe")).await;
        settles_on(world, &["other"]).await;
        label(world, "other", "friend").await;
        settles_on(world, &["other", "needy", "shy"]).await;
    });
}

#[test]
fn freed_room_goes_to_the_highest_priority_and_then_to_the_oldest() {
    World::simulate(1, 1, async |world| {
        let cpu = all_cpu(world).await;
        world
            .write(
                Method::POST,
                &PRIORITY_CLASS,
                "",
                json!({"metadata": {"name": "meek"}, "value": 9, "preemptionPolicy": "Never"}),
            )
            .await;
        for (name, class) in [("first", None), ("old", None), ("new", None), ("urgent", Some("meek"))] {
            run(world, name, &cpu, json!({"priorityClassName": class, "nodeSelector": {"kubernetes.io/os": "linux"}}))
                .await;
            label(world, name, name).await;
            settles_on(world, &["first"]).await;
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        }
        for turn in ["first", "urgent", "old", "new"].windows(2) {
            world.write(Method::DELETE, &Kind::POD, turn[0], json!({})).await;
            settles_on(world, &turn[1..]).await;
        }
    });
}

#[test]
fn a_critical_pod_takes_the_place_of_an_ordinary_one() {
    World::simulate(1, 1, async |world| {
        let cpu = all_cpu(world).await;
        run(world, "ordinary", &cpu, json!({})).await;
        settles_on(world, &["ordinary"]).await;
        run(world, "critical", &cpu, json!({"priorityClassName": "system-cluster-critical"})).await;
        assert_eq!(distinct(&settles_on(world, &["critical"]).await, "/metadata/name"), ["critical"]);
        assert!(distinct(&world.list(&Kind::EVENT).await, "/reason").contains(&"Preempted"));
    });
}
