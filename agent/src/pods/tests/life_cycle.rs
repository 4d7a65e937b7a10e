//! Init containers, sidecars, hooks, probes and deadlines.

use super::*;

fn with_init() -> Scene {
    let proxy = json!({"name": "proxy", "image": "web:1", "restartPolicy": "Always", "startupProbe": {"exec": {}}});
    pod().spec(json!({"initContainers": [{"name": "setup", "image": "web:1"}, proxy]}))
}

fn up() -> Findings {
    Findings { is_hooked: true, is_started: true, is_ready: true, complaint: None }
}

#[test]
fn an_init_container_must_finish_and_a_sidecar_start_before_the_next_one_begins() {
    assert_eq!(with_init().sandbox().work(0), ["create setup"]);
    let setting_up = with_init().sandbox().running().of("setup");
    assert!(setting_up.work(0).is_empty());
    assert_eq!(setting_up.condition("Initialized"), "False ContainersNotInitialized");
    assert_eq!(setting_up.waiting(0)["reason"], "PodInitializing");

    let set_up = || with_init().sandbox().exited(0).of("setup");
    assert_eq!(set_up().work(0), ["create proxy"]);
    assert_eq!(set_up().running().of("proxy").work(0), ["watch over proxy"]);
    assert!(set_up().running().of("proxy").found(up()).work(0).contains(&"create web".into()));
}

#[test]
fn a_failed_init_container_is_tried_again_or_fails_the_pod() {
    let failed = |policy| with_init().restarting(policy).sandbox().exited(1).of("setup");
    assert_eq!(failed("Always").work(0), ["create setup"]);
    assert_eq!(failed("Never").status(0)["phase"], "Failed");
}

#[test]
fn a_new_sandbox_runs_the_init_containers_again() {
    let scene = with_init().sandbox().exited(0).of("setup").exited(255).of("web").sandbox_stopped().sandbox();
    assert_eq!(scene.work(0), ["create setup"]);
}

#[test]
fn a_sidecar_is_restarted_whatever_the_policy_and_does_not_keep_a_finished_pod_alive() {
    let set_up = || with_init().restarting("Never").sandbox().exited(0).of("setup");
    assert_eq!(set_up().exited(0).of("proxy").running().of("web").work(0), ["create proxy"]);
    assert_eq!(set_up().running().of("proxy").exited(0).of("web").work(0), ["stop proxy within 30s"]);
    assert_eq!(set_up().exited(137).of("proxy").exited(0).of("web").status(0)["phase"], "Succeeded");
}

#[test]
fn a_sidecar_stops_after_the_containers_that_it_serves() {
    let scene = with_init().sandbox().running().of("proxy").running().of("web").deleted(30);
    let waits_for = |task: Task| if let Work::Stop(stop) = task.work { stop.after } else { panic!("{task:?}") };
    assert_eq!(Vec::from_iter(scene.tasks(0).into_iter().map(waits_for)), [vec!["c1"], vec![]]);
}

#[test]
fn a_post_start_hook_holds_back_the_containers_after_it() {
    let hooked = json!({"name": "web", "image": "web:1", "lifecycle": {"postStart": {"exec": {}}}});
    let scene = || pod().spec(json!({"containers": [hooked, {"name": "next", "image": "web:1"}]})).sandbox().running();
    assert_eq!(scene().work(0), ["watch over web"]);
    assert_eq!(scene().found(up()).work(0), ["create next"]);
}

#[test]
fn readiness_comes_from_the_probe_and_outlives_the_agent() {
    let probed = || pod().web(json!({"readinessProbe": {"exec": {}}})).sandbox().running();
    assert_eq!(probed().condition("Ready"), "False ContainersNotReady");
    assert_eq!(probed().found(up()).condition("Ready"), "True");
    let restarted = Scene { efforts: Efforts::default(), ..probed().found(up()).reported() };
    assert_eq!(restarted.status(0), Value::Null);
}

#[test]
fn a_container_that_fails_its_probe_is_stopped_and_has_failed_even_if_it_exits_cleanly() {
    let dead = || Findings { complaint: Some(Complaint { message: "dead".into(), grace_seconds: Some(3) }), ..up() };
    assert_eq!(pod().sandbox().running().found(dead()).work(0), ["stop web within 3s"]);
    assert_eq!(pod().restarting("OnFailure").sandbox().exited(0).found(dead()).work(0), ["create web"]);
}

#[test]
fn a_readiness_gate_keeps_a_pod_with_ready_containers_unready() {
    let gated = || pod().spec(json!({"readinessGates": [{"conditionType": "a.b/c"}]})).sandbox().running();
    assert_eq!(gated().condition("Ready"), "False ReadinessGatesNotReady");
    let opened = gated().with(json!({"status": {"conditions": [{"type": "a.b/c", "status": "True"}]}}));
    assert_eq!(opened.condition("Ready"), "True");
}

#[test]
fn past_its_deadline_a_pod_is_stopped_and_fails() {
    let limited =
        || pod().spec(json!({"activeDeadlineSeconds": 5})).with(json!({"status": {"startTime": at(NOW)}})).sandbox();
    assert_eq!(limited().running().plan(0).look_again, Some(at(NOW + 5)));
    assert_eq!(limited().running().work(5), ["stop web within 30s"]);
    let status = limited().exited(0).status(5);
    assert_eq!([&status["phase"], &status["reason"]], ["Failed", "DeadlineExceeded"]);
}

#[test]
fn an_ephemeral_container_runs_once_among_the_processes_of_its_target() {
    let debug = json!({"ephemeralContainers": [{"name": "debug", "image": "web:1", "targetContainerName": "web"}]});
    let scene = || pod().spec(debug.clone()).sandbox().running();
    let security = scene().creation().container.linux.clone().unwrap().security_context.unwrap();
    assert_eq!(security.namespace_options.unwrap().target_id, "c0");
    assert!(scene().exited(1).of("debug").work(0).is_empty());
}
