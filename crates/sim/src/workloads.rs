//! The scenario for skiff's own loops: every sort of workload, while users scale, update and delete them.

mod goals;
mod rules;

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use skiff_model::Kind;

use crate::truth::{is_deleting, name, uid};
use crate::{Goal, Rule, Scenario, World};

const SURGE: usize = 1;

pub struct Workloads;

impl Scenario for Workloads {
    const KINDS: &[Kind] = &[
        Kind::POD,
        Kind::DEPLOYMENT,
        Kind::REPLICA_SET,
        Kind::STATEFUL_SET,
        Kind::DAEMON_SET,
        Kind::JOB,
        Kind::ENDPOINT_SLICE,
        Kind::CONFIG_MAP,
    ];
    const RULES: &[Rule] = rules::ALL;
    const GOALS: &[Goal] = goals::ALL;

    async fn set_up(&self, world: &mut World) {
        world.create(&Kind::SERVICE, "web", json!({"selector": {"app": "web"}, "ports": [{"port": 80}]})).await;
        create(world, &Kind::DEPLOYMENT).await;
    }

    async fn meddle(&self, world: &World) {
        let kinds = [Kind::DEPLOYMENT, Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::DAEMON_SET, Kind::JOB];
        let kind = &kinds[world.below(kinds.len())];
        let Some(name) = world.any(kind, |_| true) else { return create(world, kind).await };
        let patch = async |spec| world.write_if_there(Method::PATCH, kind, &name, json!({"spec": spec})).await;
        match world.below(8) {
            0 => {
                let policy = ["Background", "Foreground"][world.below(2)];
                world.write_if_there(Method::DELETE, kind, &name, json!({"propagationPolicy": policy})).await;
            }
            1..3 if *kind != Kind::JOB => patch(json!({"template": template(kind, world.below(3))})).await,
            3..6 if matches!(&*kind.name, "Deployment" | "StatefulSet") => {
                patch(json!({"replicas": world.below(5)})).await;
                // A change of mind meets the loops while they are still at work.
                for _ in 0..world.below(6) {
                    tokio::time::sleep(Duration::from_millis(world.below([100, 3000][world.below(2)]) as u64)).await;
                    patch(json!({"replicas": world.below(5)})).await;
                    reappraise_pods(world).await;
                }
            }
            _ if let Some(pod) = world.any(&Kind::POD, |pod| !is_deleting(pod)) => {
                world.write_if_there(Method::DELETE, &Kind::POD, &pod, json!({})).await;
            }
            _ => {}
        }
    }
}

/// Changes which pod a ReplicaSet would delete first.
async fn reappraise_pods(world: &World) {
    for _ in 0..world.below(4) {
        let cost = json!({"controller.kubernetes.io/pod-deletion-cost": format!("-{}", 1 + world.below(1000))});
        if let Some(pod) = world.any(&Kind::POD, |pod| pod["metadata"]["labels"]["app"] == "web") {
            world.write_if_there(Method::PATCH, &Kind::POD, &pod, json!({"metadata": {"annotations": cost}})).await;
        }
        tokio::time::sleep(Duration::from_millis(world.below(300) as u64)).await;
    }
}

async fn create(world: &World, kind: &Kind) {
    let mut spec = match &*kind.name {
        "Deployment" => json!({"replicas": 3, "strategy": {"rollingUpdate": {"maxSurge": SURGE}}}),
        "StatefulSet" => json!({"replicas": 2}),
        "Job" => json!({"completions": 3, "parallelism": 2, "backoffLimit": 100}),
        _ => json!({}),
    };
    spec["template"] = template(kind, 0);
    if *kind != Kind::JOB {
        spec["selector"] = json!({"matchLabels": {"app": app(kind)}});
    }
    world.create(kind, app(kind), spec).await;

    // The garbage collector may hear of this dependent before it hears of the owner.
    let owner = world.truth().all(kind).next().cloned().unwrap_or_default();
    let owners = [json!({"apiVersion": kind.api_version, "kind": kind.name, "name": name(&owner), "uid": uid(&owner)})];
    let settings = json!({"metadata": {"generateName": format!("{}-", app(kind)), "ownerReferences": owners}});
    world.request(Method::POST, &Kind::CONFIG_MAP.collection_path("default"), &settings).await.expect("it is valid");
}

fn app(kind: &Kind) -> &'static str {
    match &*kind.name {
        "Deployment" => "web",
        "StatefulSet" => "db",
        "Job" => "sums",
        _ => "probe",
    }
}

/// Four pods fill a node, so that the scheduler is short of room whenever one is lost.
fn template(kind: &Kind, version: usize) -> Value {
    let requests = json!({"cpu": if *kind == Kind::DAEMON_SET { "0" } else { "2" }});
    let main =
        json!({"name": "main", "image": format!("{}:{version}", app(kind)), "resources": {"requests": requests}});
    let impatience = ["not-ready", "unreachable"].map(|state| {
        let key = format!("node.kubernetes.io/{state}");
        json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 10})
    });
    let policy = if *kind == Kind::JOB { "Never" } else { "Always" };
    json!({
        "metadata": {"labels": {"app": app(kind)}},
        "spec": {"containers": [main], "tolerations": impatience, "restartPolicy": policy},
    })
}
