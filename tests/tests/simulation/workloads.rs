//! StatefulSets, CronJobs and Jobs at work, and the bounds that every rollout keeps.

use std::sync::mpsc;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use skiff_model::{Kind, Random, Timestamp};
use skiff_sim::{Role, World};
use tokio::time::sleep;

use crate::{count_live_and_ready, distinct, set_image, template};

fn workload(more: Value) -> Value {
    let mut spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template("web:1")});
    json_patch::merge(&mut spec, &more);
    spec
}

/// Its pods exit with `code` after a second.
fn job(code: u8, more: Value) -> Value {
    let annotations = json!({"sim.skiff.dev/exit-code": code.to_string()});
    let mut spec = workload(json!({"selector": null, "template": {"metadata": {"annotations": annotations}}}));
    spec["template"]["spec"]["restartPolicy"] = "Never".into();
    json_patch::merge(&mut spec, &more);
    spec
}

/// Virtual time stands still while anything has work, so only yielding can land a crash between two writes.
async fn crash_in_a_moment(world: &mut World) {
    for _ in 0..world.random.u64() % 30 {
        tokio::task::yield_now().await;
    }
    world.restart(Role::Controllers);
}

async fn settled(world: &World, count: usize, image: &str) {
    let is_done = |pod: &Value| {
        pod["spec"]["containers"][0]["image"] == image
            && pod["status"]["phase"] == "Running"
            && pod["metadata"]["deletionTimestamp"].is_null()
    };
    world.until(&Kind::POD, |pods| pods.len() == count && pods.iter().all(is_done)).await;
}

/// Rolls a workload of `size` pods on twice, the second time in mid-rollout, while the controllers crash. Returns the
/// most pods that were live, and the fewest that were ready.
async fn extremes(world: &mut World, kind: &Kind, spec: Value, size: usize) -> (usize, usize) {
    world.create(kind, "web", workload(spec)).await;
    settled(world, size, "web:1").await;
    sleep(Duration::from_secs(5)).await;
    let counts: mpsc::Receiver<_> = count_live_and_ready(world);
    for image in ["web:2", "web:3"] {
        set_image(world, kind, image).await;
        sleep(Duration::from_secs(world.random.u64() % 5)).await;
        crash_in_a_moment(world).await;
    }
    settled(world, size, "web:3").await;
    counts.try_iter().fold((0, size), |(most, fewest), (live, ready)| (most.max(live), fewest.min(ready)))
}

#[test]
fn no_rollout_passes_its_surge_or_unavailability_bounds() {
    for seed in 0..18 {
        let random = Random::seeded(seed);
        let pick = |least: u64, most: u64| (least + random.u64() % (most - least + 1)) as usize;
        let (size, limit) = (pick(2, 6), pick(1, 2));
        let (surge, unavailable) = if pick(0, 1) == 0 { (limit, 0) } else { (0, limit) };
        let rolling = |surge: usize| json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        let (kind, mut spec, surge, unavailable) = match seed % 3 {
            0 => {
                let surge = surge + pick(0, 1);
                (Kind::DEPLOYMENT, json!({"replicas": size, "strategy": rolling(surge)}), surge, unavailable)
            }
            1 => (Kind::DAEMON_SET, json!({"updateStrategy": rolling(surge)}), surge, unavailable),
            _ => {
                let policy = ["OrderedReady", "Parallel"][pick(0, 1)];
                (Kind::STATEFUL_SET, json!({"replicas": size, "podManagementPolicy": policy}), 0, 1)
            }
        };
        spec["minReadySeconds"] = pick(0, 3).into();
        let case = format!("seed {seed}: {size} pods of {} {spec}", kind.name);
        let (most, fewest) = World::simulate(seed, size, async |world| extremes(world, &kind, spec, size).await);
        assert!(most <= size + surge && fewest + unavailable >= size, "{case}: {most} live, {fewest} ready");
    }
}

#[test]
fn a_refused_template_shows_replica_failure_and_is_tried_ever_more_slowly() {
    for kind in [Kind::DEPLOYMENT, Kind::REPLICA_SET, Kind::REPLICATION_CONTROLLER] {
        World::simulate(1, 1, async |world| {
            let mut spec = workload(json!({"replicas": 50, "template": {"spec": {"serviceAccountName": "robot"}}}));
            if kind == Kind::REPLICATION_CONTROLLER {
                spec["selector"] = json!({"app": "web"});
            }
            world.create(&kind, "web", spec).await;
            let is_failing = |all: &[Value]| all[0]["status"]["conditions"].to_string().contains("ReplicaFailure");
            world.until(&kind, is_failing).await;
            sleep(Duration::from_secs(120)).await;
            let failures =
                world.runtime(Role::Controllers).panel().passes().iter().filter(|pass| pass.error.is_some()).count();
            assert!((10..30).contains(&failures), "{failures} tries of a {}", kind.name);
            world.create(&Kind::SERVICE_ACCOUNT, "robot", Value::Null).await;
            world.until(&kind, |all| !is_failing(all)).await;
        });
    }
}

#[test]
fn a_stateful_sets_claims_go_only_when_its_retention_policy_says_so() {
    for (scaled, deleted, left) in
        [("Retain", "Retain", [3, 3]), ("Delete", "Retain", [1, 1]), ("Retain", "Delete", [3, 0])]
    {
        World::simulate(1, 1, async |world| {
            let size = json!({"requests": {"storage": "1Gi"}});
            let claim =
                json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": size}});
            let spec = json!({
                "replicas": 3,
                "podManagementPolicy": "Parallel",
                "volumeClaimTemplates": [claim],
                "persistentVolumeClaimRetentionPolicy": {"whenScaled": scaled, "whenDeleted": deleted},
            });
            world.create(&Kind::STATEFUL_SET, "web", workload(spec)).await;
            world.until(&Kind::POD, |pods| pods.len() == 3).await;
            let claims_after = async |method, body| {
                world.write(method, &Kind::STATEFUL_SET, "web", body).await;
                sleep(Duration::from_secs(60)).await;
                world.list(&Kind::CLAIM).await.len()
            };
            let after_scaling = claims_after(Method::PATCH, json!({"spec": {"replicas": 1}})).await;
            assert_eq!([after_scaling, claims_after(Method::DELETE, json!({})).await], left);
        });
    }
}

#[test]
fn no_run_of_a_cron_job_is_lost_or_doubled_when_the_controllers_crash() {
    World::simulate(1, 1, async |world| {
        // With no history, only the status can tell that a run was made.
        let template = json!({"spec": job(0, json!({}))});
        let spec = json!({"schedule": "* * * * *", "successfulJobsHistoryLimit": 0, "jobTemplate": template});
        world.create(&Kind::CRON_JOB, "tick", spec).await;
        let (sender, made) = mpsc::channel();
        world.pods().on_change(move |change| {
            let new = change.new.iter().filter(|_| change.old.is_none());
            new.for_each(|pod| _ = sender.send(pod.metadata.label("job-name").unwrap().to_owned()));
        });
        let first = world.clock.now().as_second() / 60 + 1;
        for minute in first..first + 20 {
            let time = Timestamp::from_second(minute * 60 + minute % 2).unwrap();
            sleep(world.clock.now().duration_until(time).unsigned_abs()).await;
            crash_in_a_moment(world).await;
        }
        sleep(Duration::from_secs(30)).await;
        assert_eq!(Vec::from_iter(made.try_iter()), Vec::from_iter((first..first + 20).map(|it| format!("tick-{it}"))));
    });
}

#[test]
fn each_index_is_tried_as_often_as_it_may_however_often_the_controllers_crash() {
    for (seed, code, tries, done) in [(1, 0, 1, "completedIndexes"), (2, 1, 3, "failedIndexes")] {
        World::simulate(seed, 1, async |world| {
            let spec =
                json!({"completionMode": "Indexed", "completions": 5, "parallelism": 2, "backoffLimitPerIndex": 2});
            world.create(&Kind::JOB, "sums", job(code, spec)).await;
            for _ in 0..20 {
                sleep(Duration::from_secs(1)).await;
                crash_in_a_moment(world).await;
            }
            let jobs = world.until(&Kind::JOB, |jobs| jobs[0]["status"]["conditions"][1].is_object()).await;
            let (status, pods) = (&jobs[0]["status"], world.list(&Kind::POD).await);
            let counted = &status[if code == 0 { "succeeded" } else { "failed" }];
            assert_eq!((&status[done], counted, pods.len()), (&json!("0-4"), &json!(5 * tries), 5 * tries));
        });
    }
}

#[test]
fn a_finished_job_goes_with_its_pods_when_its_time_to_live_is_over() {
    World::simulate(1, 1, async |world| {
        world.create(&Kind::JOB, "sums", job(0, json!({"ttlSecondsAfterFinished": 100}))).await;
        sleep(Duration::from_secs(99)).await;
        assert_eq!(distinct(&world.list(&Kind::POD).await, "/status/phase"), ["Succeeded"]);
        sleep(Duration::from_secs(5)).await;
        assert_eq!((world.list(&Kind::JOB).await.len(), world.list(&Kind::POD).await.len()), (0, 0));
    });
}
