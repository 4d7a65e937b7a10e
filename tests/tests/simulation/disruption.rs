//! Evictions, taints and lost nodes.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use skiff_model::{Key, Kind};
use skiff_sim::{Role, World};
use tokio::time::sleep;

use crate::{count_live_and_ready, deployment, distinct, rolled_out, template};

#[test]
fn evicting_every_pod_again_and_again_never_takes_more_than_the_budget() {
    World::simulate(1, 2, async |world| {
        world.create(&Kind::DEPLOYMENT, "web", deployment(8)).await;
        let budget = json!({"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": "25%"});
        world.create(&Kind::DISRUPTION_BUDGET, "web", budget).await;
        rolled_out(world, 1).await;
        let counts = count_live_and_ready(world);
        counts.try_iter().for_each(drop);

        let first = world.list(&Kind::POD).await;
        let mut left = distinct(&first, "/metadata/name");
        for _ in 0..20 {
            let granted = futures::future::join_all(left.iter().map(|pod| evict(world, pod))).await;
            left = left.into_iter().zip(granted).filter_map(|(pod, is_gone)| (!is_gone).then_some(pod)).collect();
            world.restart(Role::Controllers);
            sleep(Duration::from_secs(1)).await;
        }
        assert_eq!((left.len(), counts.try_iter().map(|(_, ready)| ready).min()), (0, Some(6)));
    });
}

#[test]
fn a_pod_stays_under_a_taint_for_its_seconds_and_for_good_if_the_taint_goes_first() {
    World::simulate(1, 1, async |world| {
        for (name, seconds) in [("brief", 10), ("patient", 60)] {
            let mut spec = template("web:1")["spec"].take();
            spec["tolerations"] =
                json!([{"key": "repair", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]);
            world.create(&Kind::POD, name, spec).await;
        }
        sleep(Duration::from_secs(100)).await;
        let taint = json!([{"key": "repair", "effect": "NoExecute"}]);
        for (taints, seconds, left) in [(&taint, 8, 2), (&Value::Null, 100, 2), (&taint, 50, 1), (&Value::Null, 100, 1)]
        {
            world.write(Method::PATCH, &Kind::NODE, "node-1", json!({"spec": {"taints": taints}})).await;
            sleep(Duration::from_secs(seconds)).await;
            assert_eq!(world.list(&Kind::POD).await.len(), left);
        }
    });
}

#[test]
fn nothing_is_evicted_while_every_node_is_lost_nor_as_they_return() {
    World::simulate(1, 3, async |world| {
        world.until(&Kind::NODE, |nodes| nodes.len() == 3).await;
        let mut spec = deployment(3);
        let at_once = json!({"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0});
        spec["template"]["spec"]["tolerations"] = json!([at_once]);
        world.create(&Kind::DEPLOYMENT, "web", spec).await;
        sleep(Duration::from_secs(100)).await;
        let nodes_with_live_pods = |world: &World| {
            let live = world.pods().all().into_iter().filter(|pod| pod.is_live());
            live.filter_map(|pod| pod.spec.node_name.clone()).collect::<std::collections::BTreeSet<_>>()
        };

        for node in 1..=3 {
            world.cut_power(node);
            sleep(Duration::from_secs(4)).await;
        }
        sleep(Duration::from_secs(1000)).await;
        for node in 1..=2 {
            world.restart(Role::Agent(node));
            sleep(Duration::from_secs(20)).await;
        }
        assert_eq!(nodes_with_live_pods(world).len(), 3);

        sleep(Duration::from_secs(20)).await;
        assert_eq!(Vec::from_iter(nodes_with_live_pods(world)), ["node-1", "node-2"]);
    });
}

/// Whether the eviction was granted.
async fn evict(world: &World, pod: &str) -> bool {
    let path = Kind::POD.path(&Key::new("default", pod)) + "/eviction";
    world.request(Method::POST, &path, &json!({})).await.is_ok()
}
