//! Whole clusters on virtual time. A seed decides everything, so a failure repeats.

mod disruption;
mod scheduling;
mod storage;
mod workloads;

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use skiff_model::Kind;
use skiff_sim::link::Weather;
use skiff_sim::{Role, World};
use tokio::time::sleep;

#[test]
fn a_rollout_stays_within_its_limits_and_ends_on_the_new_version() {
    World::simulate(1, 3, async |world| {
        world.create(&Kind::DEPLOYMENT, "web", deployment(6)).await;
        rolled_out(world, 1).await;
        let counts = count_live_and_ready(world);
        let start = world.clock.now();

        set_image(world, &Kind::DEPLOYMENT, "web:2").await;
        rolled_out(world, 2).await;

        let (live, ready): (Vec<_>, Vec<_>) = counts.try_iter().unzip();
        assert_eq!((live.iter().max(), ready.iter().min()), (Some(&7), Some(&5)));
        assert!(start.duration_until(world.clock.now()).as_secs() >= 3 * 30, "each pod waits for minReadySeconds");
        let pods = world.until(&Kind::POD, |pods| pods.len() == 6).await;
        assert_eq!(distinct(&pods, "/spec/containers/0/image"), ["web:2"]);
        assert_eq!(distinct(&pods, "/spec/nodeName").len(), 3);
    });
}

#[test]
fn a_seed_repeats_every_pass_and_every_object() {
    let story = |seed| {
        World::simulate(seed, 3, async |world| {
            world.create(&Kind::DEPLOYMENT, "web", deployment(3)).await;
            set_image(world, &Kind::DEPLOYMENT, "web:2").await;
            rolled_out(world, 2).await;
            (
                world.runtime(Role::Controllers).panel().passes(),
                world.list(&Kind::POD).await,
                world.list(&Kind::EVENT).await,
            )
        })
    };
    let first = story(7);
    assert!(first == story(7) && first != story(8));
}

#[test]
fn a_settled_cluster_writes_nothing_to_its_workloads_and_forgets_its_events() {
    World::simulate(1, 1, async |world| {
        world.create(&Kind::DEPLOYMENT, "web", deployment(2)).await;
        rolled_out(world, 1).await;
        let workloads = async || (world.list(&Kind::DEPLOYMENT).await, world.list(&Kind::POD).await);
        let before = workloads().await;
        assert!(!world.list(&Kind::EVENT).await.is_empty());
        sleep(Duration::from_secs(3700)).await;
        assert_eq!(workloads().await, before);
        assert_eq!(world.list(&Kind::EVENT).await, [] as [Value; 0]);
    });
}

#[test]
fn a_node_takes_exactly_as_many_of_the_pods_that_name_it_as_it_has_room_for() {
    World::simulate(1, 1, async |world| {
        let spec = json!({"nodeName": "node-1", "containers": [{"name": "main", "image": "web:1"}]});
        let names: Vec<_> = (0..115).map(|number| format!("pod-{number}")).collect();
        let create = async |name| world.create(&Kind::POD, name, spec.clone()).await;
        futures::future::join_all(names.iter().map(String::as_str).map(create)).await;
        let pods = world.until(&Kind::POD, |pods| pods.iter().all(|pod| pod["status"]["phase"] != "Pending")).await;
        assert_eq!(pods.iter().filter(|pod| pod["status"]["reason"] == "OutOfpods").count(), 5);
    });
}

#[test]
fn pods_that_a_node_keeps_refusing_are_replaced_slowly() {
    World::simulate(1, 1, async |world| {
        let mut spec = deployment(1);
        spec["template"]["spec"]["nodeName"] = "node-1".into();
        spec["template"]["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "9"}});
        world.create(&Kind::DEPLOYMENT, "web", spec).await;
        sleep(Duration::from_secs(21)).await;
        assert!((2..=12).contains(&world.list(&Kind::POD).await.len()));
    });
}

#[test]
fn a_mounted_token_is_replaced_before_it_expires() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("pods")).unwrap();
    World::simulate(1, 0, async |world| {
        world.add_node_with_files(Some(folder.path().join("pods")));
        let sources = json!([{"serviceAccountToken": {"path": "token", "expirationSeconds": 600}}]);
        let main = json!({"name": "main", "image": "web:1", "volumeMounts": [{"name": "v", "mountPath": "/v"}]});
        let spec = json!({"containers": [main], "volumes": [{"name": "v", "projected": {"sources": sources}}]});
        world.create(&Kind::POD, "web", spec).await;
        let uid = distinct(&world.list(&Kind::POD).await, "/metadata/uid").concat();
        let mut tokens = Vec::new();
        for _ in 0..25 {
            sleep(Duration::from_secs(50)).await;
            let token = std::fs::read_to_string(folder.path().join(format!("pods.memory/{uid}/v/token"))).unwrap();
            assert!(accepts_token(world, &token).await);
            tokens.push(token);
        }
        tokens.dedup();
        assert_eq!(tokens.len(), 3);
        assert!(!accepts_token(world, &tokens[0]).await);
    });
}

#[test]
fn a_job_runs_and_counts_each_pod_once_however_often_the_controllers_crash() {
    for seed in 0..4 {
        World::simulate(seed, 2, async |world| {
            let mut template = template("sum:1");
            template["spec"]["restartPolicy"] = json!("Never");
            let counts = count_live_and_ready(world);
            world.create(&Kind::JOB, "sums", json!({"completions": 8, "parallelism": 2, "template": template})).await;
            // Virtual time stands still while anything has work, so only yielding can land a crash between two writes.
            for _ in 0..6 {
                sleep(Duration::from_secs(1)).await;
                for _ in 0..world.random.u64() % 30 {
                    tokio::task::yield_now().await;
                }
                world.restart(Role::Controllers);
            }
            let jobs = world.until(&Kind::JOB, |jobs| jobs[0]["status"]["completionTime"].is_string()).await;
            assert_eq!((&jobs[0]["status"]["succeeded"], world.list(&Kind::POD).await.len()), (&json!(8), 8));
            assert_eq!(counts.try_iter().map(|(live, _)| live).max(), Some(2));
        });
    }
}

#[test]
fn a_create_whose_answer_is_lost_makes_one_pod() {
    World::simulate(1, 1, async |world| {
        world.set_weather(Role::Controllers, Weather { lost_replies: 33, ..Weather::default() });
        let counts = count_live_and_ready(world);
        world.create(&Kind::DEPLOYMENT, "web", deployment(20)).await;
        rolled_out(world, 1).await;
        assert_eq!(counts.try_iter().map(|(live, _)| live).max(), Some(20));
    });
}

#[test]
fn a_delete_whose_answer_is_lost_costs_no_second_pod() {
    for seed in 0..12 {
        World::simulate(seed, 1, async |world| {
            world.create(&Kind::DEPLOYMENT, "web", deployment(2)).await;
            rolled_out(world, 1).await;
            let weather = Weather { lost_replies: 50, stalls: 100, stall_millis: 2000, ..Weather::default() };
            world.set_weather(Role::Controllers, weather);
            let (pods, counts) = (world.list(&Kind::POD).await, count_live_and_ready(world));
            world.write(Method::PATCH, &Kind::DEPLOYMENT, "web", json!({"spec": {"replicas": 1}})).await;
            // News that is still on its way when the loop decides, and that changes which pod it values least.
            for cost in 0..40 {
                let patch = json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": (-cost).to_string()}}});
                let name = pods[cost as usize % 2]["metadata"]["name"].as_str().unwrap();
                world.write_if_there(Method::PATCH, &Kind::POD, name, patch).await;
                sleep(Duration::from_millis(200)).await;
            }
            rolled_out(world, 2).await;
            assert_eq!(counts.try_iter().map(|(live, _)| live).min(), Some(1), "seed {seed}");
        });
    }
}

#[test]
fn a_namespace_gets_a_default_account_and_is_emptied_before_it_goes() {
    World::simulate(1, 1, async |world| {
        world.create(&Kind::NAMESPACE, "shop", json!({})).await;
        world.create_in("shop", &Kind::DEPLOYMENT, "web", deployment(2)).await;
        rolled_out(world, 1).await;
        assert!(distinct(&world.list(&Kind::SERVICE_ACCOUNT).await, "/metadata/namespace").contains(&"shop"));
        world.write(Method::DELETE, &Kind::NAMESPACE, "shop", json!({})).await;
        world.until(&Kind::NAMESPACE, |all| !distinct(all, "/metadata/name").contains(&"shop")).await;
        for kind in [Kind::DEPLOYMENT, Kind::POD, Kind::EVENT, Kind::SERVICE_ACCOUNT] {
            assert!(!distinct(&world.list(&kind).await, "/metadata/namespace").contains(&"shop"), "{}", kind.plural);
        }
    });
}

#[test]
fn the_pods_of_a_lost_node_are_replaced_elsewhere_and_go_with_the_node() {
    World::simulate(1, 2, async |world| {
        world.until(&Kind::NODE, |nodes| nodes.len() == 2).await;
        world.create(&Kind::DEPLOYMENT, "web", deployment(4)).await;
        rolled_out(world, 1).await;
        world.cut_power(1);
        world.until(&Kind::DEPLOYMENT, |all| all[0]["status"]["availableReplicas"] == 2).await;
        rolled_out(world, 1).await;
        world.write(Method::DELETE, &Kind::NODE, "node-1", json!({})).await;
        let pods = world.until(&Kind::POD, |pods| pods.len() == 4).await;
        assert_eq!(distinct(&pods, "/spec/nodeName"), ["node-2"]);
    });
}

#[test]
fn a_daemon_set_reaches_a_node_that_joins_later_and_updates_on_all() {
    World::simulate(1, 2, async |world| {
        let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template("web:1")});
        world.create(&Kind::DAEMON_SET, "web", spec).await;
        world.until(&Kind::DAEMON_SET, |all| all[0]["status"]["numberReady"] == 2).await;
        world.add_node();
        set_image(world, &Kind::DAEMON_SET, "web:2").await;
        world.until(&Kind::DAEMON_SET, |all| all[0]["status"]["updatedNumberScheduled"] == 3).await;
        let pods = world.until(&Kind::POD, |pods| distinct(pods, "/status/phase") == ["Running"]).await;
        assert_eq!((pods.len(), distinct(&pods, "/spec/nodeName").len()), (3, 3));
    });
}

#[test]
fn a_pod_that_fits_nowhere_starts_when_a_node_joins() {
    World::simulate(1, 0, async |world| {
        world.create(&Kind::POD, "lone", template("web:1")["spec"].take()).await;
        world.until(&Kind::EVENT, |events| distinct(events, "/reason") == ["FailedScheduling"]).await;
        world.add_node();
        world.until(&Kind::POD, |pods| pods[0]["status"]["phase"] == "Running").await;
    });
}

#[test]
fn a_deleted_owner_takes_its_dependents_along_unless_told_to_orphan_them() {
    for (policy, pods_left) in [("Background", 0), ("Foreground", 0), ("Orphan", 2)] {
        World::simulate(1, 1, async |world| {
            world.create(&Kind::DEPLOYMENT, "web", deployment(2)).await;
            rolled_out(world, 1).await;
            world.write(Method::DELETE, &Kind::DEPLOYMENT, "web", json!({"propagationPolicy": policy})).await;
            sleep(Duration::from_secs(60)).await;
            assert_eq!((world.list(&Kind::DEPLOYMENT).await.len(), world.list(&Kind::POD).await.len()), (0, pods_left));
        });
    }
}

async fn accepts_token(world: &World, token: &str) -> bool {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
    let head = http::Request::post("/apis/authentication.k8s.io/v1/tokenreviews");
    let answer = world.api().send(head.header("content-type", "application/json"), review.to_string().into()).await;
    serde_json::from_slice::<Value>(answer.unwrap().body()).unwrap()["status"]["authenticated"] == true
}

fn deployment(replicas: usize) -> Value {
    json!({
        "replicas": replicas,
        "minReadySeconds": 30,
        "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}},
        "selector": {"matchLabels": {"app": "web"}},
        "template": template("web:1"),
    })
}

fn template(image: &str) -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main", "image": image}]}})
}

async fn set_image(world: &World, kind: &Kind, image: &str) {
    world.write(Method::PATCH, kind, "web", json!({"spec": {"template": template(image)}})).await;
}

/// Waits for what `kubectl rollout status` waits for.
async fn rolled_out(world: &World, generation: i64) {
    let is_done = |all: &[Value]| {
        let (wanted, status) = (&all[0]["spec"]["replicas"], &all[0]["status"]);
        status["observedGeneration"] == generation
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == *wanted)
    };
    world.until(&Kind::DEPLOYMENT, is_done).await;
}

/// From now on, after each change to a pod, how many pods are live and how many of those are ready.
fn count_live_and_ready(world: &World) -> mpsc::Receiver<(usize, usize)> {
    let (pods, (sender, counts)) = (world.pods(), mpsc::channel());
    world.pods().on_change(move |_| {
        let live: Vec<_> = pods.all().into_iter().filter(|pod| pod.is_live()).collect();
        _ = sender.send((live.len(), live.iter().filter(|pod| pod.is_ready()).count()));
    });
    counts
}

fn distinct<'a>(objects: &'a [Value], pointer: &str) -> Vec<&'a str> {
    let values: BTreeSet<_> = objects.iter().filter_map(|object| object.pointer(pointer)?.as_str()).collect();
    values.into_iter().collect()
}
