use futures::future::AbortHandle;
use serde_json::{Value, json};
use skiff_control::Action;
use skiff_cri::api::*;
use skiff_cri::{Error, Inspection};

use super::history::{CRASHES_ANNOTATION, IMAGE_ANNOTATION};
use super::work::{Slot, Underway, Work};
use super::*;

const NOW: i64 = 1000;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// A pod with the one container `web`, whose image `web:1` is on the node, and what the runtime holds of it.
struct Scene {
    pod: Value,
    held: Inspection,
    efforts: Efforts,
}

fn pod() -> Scene {
    let metadata = json!({"namespace": "shop", "name": "pod", "uid": "u"});
    let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "web", "image": "web:1"}]}});
    Scene { pod, held: Inspection::default(), efforts: Efforts::default() }
}

impl Scene {
    fn with(mut self, change: Value) -> Self {
        json_patch::merge(&mut self.pod, &change);
        self
    }

    fn restarting(self, policy: &str) -> Self {
        self.with(json!({"spec": {"restartPolicy": policy}}))
    }

    fn image(self, image: &str, policy: &str) -> Self {
        self.with(json!({"spec": {"containers": [{"name": "web", "image": image, "imagePullPolicy": policy}]}}))
    }

    fn deleted(self, grace: i64) -> Self {
        self.with(json!({"metadata": {"deletionTimestamp": at(NOW + grace), "deletionGracePeriodSeconds": grace}}))
    }

    fn sandbox(mut self) -> Self {
        let attempt = self.held.sandboxes.len() as u32;
        self.held.sandboxes.push(PodSandboxStatus {
            id: format!("s{attempt}"),
            metadata: Some(PodSandboxMetadata { attempt, ..Default::default() }),
            network: Some(PodSandboxNetworkStatus { ip: "10.0.1.2".into(), ..Default::default() }),
            ..Default::default()
        });
        self
    }

    fn sandbox_stopped(mut self) -> Self {
        let sandbox = self.held.sandboxes.last_mut().unwrap();
        sandbox.set_state(PodSandboxState::SandboxNotready);
        sandbox.network = None;
        self
    }

    /// Adds a run that follows a crash of each earlier one.
    fn run(mut self, state: ContainerState, exit_code: i32, started: i64, finished: i64) -> Self {
        let attempt = self.held.containers.len() as u32;
        let annotations = [(IMAGE_ANNOTATION.into(), "web:1".into()), (CRASHES_ANNOTATION.into(), attempt.to_string())];
        let status = ContainerStatus {
            id: format!("c{attempt}"),
            metadata: Some(ContainerMetadata { name: "web".into(), attempt }),
            state: state.into(),
            exit_code,
            started_at: started * 1_000_000_000,
            finished_at: finished * 1_000_000_000,
            annotations: annotations.into(),
            ..Default::default()
        };
        self.held
            .containers
            .push(skiff_cri::Container { sandbox: self.held.sandboxes.last().unwrap().id.clone(), status });
        self
    }

    fn running(self) -> Self {
        self.run(ContainerState::ContainerRunning, 0, NOW - 1, 0)
    }

    fn exited(self, code: i32) -> Self {
        self.run(ContainerState::ContainerExited, code, NOW - 1, NOW)
    }

    fn underway(mut self, slot: Slot, work: Work) -> Self {
        self.efforts.0.entry(slot).or_default().underway =
            Some(Underway { work, since: at(NOW), abort: AbortHandle::new_pair().0 });
        self
    }

    fn pulled(mut self, image: &str, outcome: Result<(), Error>) -> Self {
        self.efforts.0.entry(web()).or_default().finish(Work::Pull(image.into()), outcome, at(NOW));
        self
    }

    /// After the status that the agent would write now has been stored.
    fn reported(self) -> Self {
        let status = self.status(0);
        self.with(json!({"status": status}))
    }

    fn plan(&self, later: i64) -> Plan<Task> {
        let pod: Option<Arc<Pod>> = serde_json::from_value(self.pod.clone()).unwrap();
        let observed = Observed {
            id: PodId { namespace: "shop".into(), name: "pod".into(), uid: "u".into() },
            history: History::new("test", self.held.clone(), pod.as_ref().map(|pod| &pod.status)),
            pod,
            images: ["web:1".into(), "web:2".into()].into(),
            efforts: self.efforts.clone(),
            verdict: None,
            machine: Arc::new(Machine::simulated("node", "10.0.1.0/24".parse().unwrap())),
        };
        Pods::compare(&observed, at(NOW + later))
    }

    fn work(&self, later: i64) -> Vec<String> {
        let local =
            |action: &Action<Task>| if let Action::Local(task) = action { Some(format!("{task:?}")) } else { None };
        self.plan(later).actions().filter_map(local).collect()
    }

    fn status(&self, later: i64) -> Value {
        self.plan(later).status_of("pod").clone()
    }

    fn waiting(&self, later: i64) -> Value {
        self.status(later)["containerStatuses"][0]["state"]["waiting"].clone()
    }
}

fn web() -> Slot {
    Slot::Container("web".into())
}

#[test]
fn a_new_pod_gets_a_sandbox_then_a_container_and_only_then_a_status() {
    let created = pod().sandbox().run(ContainerState::ContainerCreated, 0, 0, 0);
    for (scene, work) in [(pod(), "run a sandbox"), (pod().sandbox(), "create web"), (created, "start web")] {
        assert_eq!(scene.work(0), [work]);
        assert_eq!(scene.status(0), Value::Null);
    }
    let status = pod().sandbox().running().status(0);
    assert_eq!((&status["phase"], &status["podIP"]), (&json!("Running"), &json!("10.0.1.2")));
    assert_eq!(status["containerStatuses"][0]["ready"], true);
}

#[test]
fn a_running_pod_is_adopted_as_it_is() {
    assert!(pod().sandbox().running().reported().plan(100).steps.is_empty());
}

#[test]
fn slow_work_is_reported_and_not_asked_for_twice() {
    let pulling = pod().image("far:1", "IfNotPresent").sandbox().underway(web(), Work::Pull("far:1".into()));
    assert!(pulling.work(1).is_empty());
    assert_eq!(pulling.waiting(1)["reason"], "ContainerCreating");
}

#[test]
fn the_pull_policy_decides_whether_to_pull() {
    let next = |image, policy| pod().image(image, policy).sandbox();
    assert_eq!(next("far:1", "IfNotPresent").work(0), ["pull far:1"]);
    assert_eq!(next("web:1", "Always").work(0), ["pull web:1"]);
    assert_eq!(next("web:1", "Always").pulled("web:1", Ok(())).work(0), ["create web"]);
    assert_eq!(next("far:1", "Never").waiting(0)["reason"], "ErrImageNeverPull");
}

#[test]
fn a_failed_pull_shows_its_error_then_backs_off_and_a_corrected_image_does_not_wait() {
    let failed =
        || pod().image("far:1", "IfNotPresent").sandbox().pulled("far:1", Err(Error::Refused("not found".into())));
    assert_eq!(failed().waiting(0), json!({"reason": "ErrImagePull", "message": "not found"}));
    assert_eq!(failed().waiting(5)["reason"], "ImagePullBackOff");
    assert!(failed().work(9).is_empty());
    assert_eq!(failed().work(10), ["pull far:1"]);
    assert_eq!(failed().image("near:1", "IfNotPresent").work(0), ["pull near:1"]);
}

#[test]
fn the_restart_policy_decides_what_an_exit_means() {
    for (policy, code, phase, work) in [
        ("Always", 0, "Running", "create web"),
        ("OnFailure", 1, "Running", "create web"),
        ("OnFailure", 0, "Succeeded", "stop the sandbox s0"),
        ("Never", 1, "Failed", "stop the sandbox s0"),
    ] {
        let scene = pod().restarting(policy).sandbox().exited(code);
        assert_eq!(scene.status(0)["phase"], phase, "{policy} {code}");
        assert_eq!(scene.work(0), [work], "{policy} {code}");
    }
}

#[test]
fn a_second_crash_waits_ten_seconds_and_shows_the_last_exit() {
    let crashing = pod().sandbox().exited(1).exited(3);
    let message = "back-off 10s restarting failed container=web pod=pod_shop(u)";
    assert_eq!(crashing.waiting(0), json!({"reason": "CrashLoopBackOff", "message": message}));
    let status = &crashing.status(0)["containerStatuses"][0];
    assert_eq!((&status["restartCount"], &status["lastState"]["terminated"]["exitCode"]), (&json!(1), &json!(3)));
    assert_eq!(crashing.plan(0).look_again, Some(at(NOW + 10)));
    assert_eq!(crashing.work(10), ["create web"]);
    assert!(crashing.reported().plan(1).events.is_empty());
}

#[test]
fn the_back_off_stops_at_five_minutes_and_old_runs_are_removed() {
    let crashing = (0..40).fold(pod().sandbox(), |scene, _| scene.exited(1));
    assert_eq!(crashing.plan(0).look_again, Some(at(NOW + 300)));
    assert_eq!(crashing.work(0), ["remove the container c37"]);
}

#[test]
fn a_long_run_or_a_new_sandbox_ends_the_back_off() {
    assert_eq!(
        pod().sandbox().exited(1).run(ContainerState::ContainerExited, 1, NOW - 600, NOW).work(0),
        ["create web"]
    );
    assert_eq!(pod().sandbox().exited(1).exited(255).sandbox_stopped().sandbox().work(0), ["create web"]);
}

#[test]
fn a_new_image_replaces_the_container_whatever_the_restart_policy() {
    let changed = || pod().restarting("Never").image("web:2", "IfNotPresent").sandbox();
    assert_eq!(changed().running().work(0), ["stop web within 30s"]);
    assert_eq!(changed().exited(143).work(0), ["create web"]);
}

#[test]
fn after_a_power_cut_servers_start_again_and_finished_pods_do_not() {
    let server = pod().sandbox().exited(255).sandbox_stopped();
    assert_eq!(server.work(0), ["run a sandbox"]);
    assert!(pod().restarting("OnFailure").sandbox().exited(0).sandbox_stopped().work(0).is_empty());
}

#[test]
fn a_container_that_the_runtime_forgot_counts_as_killed_and_keeps_its_count() {
    let forgotten =
        |policy| Scene { held: Inspection::default(), ..pod().restarting(policy).sandbox().running().reported() };
    assert!(forgotten("Never").work(0).is_empty());
    assert_eq!(forgotten("Never").status(0)["phase"], "Failed");

    let plan = forgotten("Always").sandbox().plan(0);
    let Action::Local(Task { work: Work::Create(creation), .. }) = &plan.steps[0].action else { panic!("{plan:?}") };
    assert_eq!(creation.container.metadata.as_ref().unwrap().attempt, 1);
}

#[test]
fn a_deleted_pod_goes_only_after_its_containers_and_its_sandbox() {
    let deleted = || pod().deleted(7).sandbox();
    for (scene, work) in [(deleted().running(), "stop web within 7s"), (deleted().exited(0), "stop the sandbox s0")] {
        assert_eq!(scene.work(0), [work]);
        assert!(scene.plan(0).deletions().is_empty());
    }
    let stopped = deleted().exited(0).sandbox_stopped();
    assert_eq!(stopped.status(0)["phase"], "Succeeded");
    assert_eq!(stopped.plan(0).deletions(), ["pod"]);
}

#[test]
fn deletion_waits_for_a_start_that_is_under_way_but_not_for_a_pull() {
    let deleted = |work| pod().deleted(30).sandbox().underway(web(), work);
    assert!(deleted(Work::Start("c0".into())).work(0).is_empty());
    assert_eq!(deleted(Work::Pull("far:1".into())).work(0), ["stop the sandbox s0"]);
}

#[test]
fn a_shorter_grace_period_overtakes_a_stop() {
    let stopping = |grace| {
        pod().deleted(grace).sandbox().running().underway(web(), Work::Stop { id: "c0".into(), grace_seconds: 30 })
    };
    assert!(stopping(30).work(0).is_empty());
    assert_eq!(stopping(1).work(0), ["stop web within 1s"]);
}

#[test]
fn what_belongs_to_no_pod_is_stopped_and_removed() {
    let orphan = || pod().with(Value::Null).sandbox();
    assert_eq!(orphan().running().work(0), ["stop web within 2s"]);
    assert_eq!(orphan().exited(0).sandbox_stopped().work(0), ["remove the sandbox s0"]);
}

#[test]
fn a_pod_that_needs_what_skiff_lacks_is_held_and_told_why() {
    let held = pod().with(json!({"spec": {"hostUsers": false}}));
    assert!(held.work(0).is_empty());
    assert_eq!(held.waiting(0)["message"], "skiff does not support spec.hostUsers");
    assert_eq!(held.plan(0).events[0].message, "Error: skiff does not support spec.hostUsers");
}
