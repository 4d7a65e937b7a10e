//! One container, from its first pull to its removal.

use super::*;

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
    let pulling = pod().image("far:1", "IfNotPresent").sandbox().underway(web(), pull("far:1"));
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

    let creation = forgotten("Always").sandbox().creation();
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
    assert_eq!(deleted(pull("far:1")).work(0), ["stop the sandbox s0"]);
}

#[test]
fn a_shorter_grace_period_overtakes_a_stop() {
    let stopping = |grace| {
        pod()
            .deleted(grace)
            .sandbox()
            .running()
            .underway(web(), Work::Stop(Stop { id: "c0".into(), grace_seconds: 30, ..Stop::default() }))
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
