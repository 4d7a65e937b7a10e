//! Claims and volumes, from binding to reclaiming.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use skiff_model::Kind;
use skiff_sim::{Role, World};
use tokio::time::sleep;

use crate::{distinct, template};

#[test]
fn claims_that_race_for_too_few_volumes_share_none_however_often_the_controllers_crash() {
    for seed in 0..3 {
        World::simulate(seed, 0, async |world| {
            for number in 0..8 {
                let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}});
                world.create(&Kind::VOLUME, &format!("disk-{number}"), spec).await;
            }
            for number in 0..10 {
                let mut spec = claim();
                spec["storageClassName"] = "".into();
                world.create(&Kind::CLAIM, &format!("data-{number}"), spec).await;
                for _ in 0..world.random.u64() % 30 {
                    tokio::task::yield_now().await;
                }
                world.restart(Role::Controllers);
            }
            let volumes = world.until(&Kind::VOLUME, |all| distinct(all, "/status/phase") == ["Bound"]).await;
            let mut claims = world.list(&Kind::CLAIM).await;
            claims.retain(|claim| claim["status"]["phase"] == "Bound");
            assert_eq!(distinct(&claims, "/spec/volumeName").len(), 8);
            assert_eq!(distinct(&claims, "/metadata/uid"), distinct(&volumes, "/spec/claimRef/uid"));
        });
    }
}

#[test]
fn a_claim_gets_a_volume_with_its_first_pod_and_is_kept_while_a_pod_uses_it() {
    World::simulate(1, 2, async |world| {
        world.create(&Kind::CLAIM, "data", claim()).await;
        world.until(&Kind::EVENT, |events| distinct(events, "/reason").contains(&"WaitForFirstConsumer")).await;
        for name in ["first", "second"] {
            world.create(&Kind::POD, name, mounting(json!({"persistentVolumeClaim": {"claimName": "data"}}))).await;
        }
        let pods = world.until(&Kind::POD, |pods| distinct(pods, "/status/phase") == ["Running"]).await;
        let volumes = world.list(&Kind::VOLUME).await;
        assert_eq!(distinct(&pods, "/spec/nodeName"), distinct(&volumes, "/metadata/labels/skiff.dev~1node"));

        world.write(Method::DELETE, &Kind::CLAIM, "data", json!({})).await;
        for (pod, left) in [("first", 1), ("second", 0)] {
            world.write(Method::DELETE, &Kind::POD, pod, json!({})).await;
            sleep(Duration::from_secs(40)).await;
            assert_eq!((world.list(&Kind::CLAIM).await.len(), world.list(&Kind::VOLUME).await.len()), (left, left));
        }
    });
}

#[test]
fn an_ephemeral_volume_goes_with_its_pod() {
    for policy in ["Background", "Foreground"] {
        World::simulate(1, 1, async |world| {
            world
                .create(&Kind::POD, "web", mounting(json!({"ephemeral": {"volumeClaimTemplate": {"spec": claim()}}})))
                .await;
            world.until(&Kind::POD, |pods| distinct(pods, "/status/phase") == ["Running"]).await;
            assert_eq!(distinct(&world.list(&Kind::VOLUME).await, "/spec/claimRef/name"), ["web-v"]);
            world.write(Method::DELETE, &Kind::POD, "web", json!({"propagationPolicy": policy})).await;
            world.until(&Kind::VOLUME, <[Value]>::is_empty).await;
            world.until(&Kind::POD, <[Value]>::is_empty).await;
        });
    }
}

fn claim() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

fn mounting(mut volume: Value) -> Value {
    let mut spec = template("web:1")["spec"].take();
    volume["name"] = "v".into();
    spec["volumes"] = json!([volume]);
    spec["containers"][0]["volumeMounts"] = json!([{"name": "v", "mountPath": "/v"}]);
    spec
}
