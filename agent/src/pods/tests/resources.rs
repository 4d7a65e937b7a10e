//! Requests, limits and resizing.

use super::resize::Allowance;
use super::*;

fn cpus(amount: &str) -> Value {
    json!({"resources": {"requests": {"cpu": amount}, "limits": {"cpu": amount}}})
}

impl Scene {
    /// The newest run has what the spec now asks.
    fn fully_granted(mut self) -> Self {
        let asked = serde_json::from_value(self.pod["spec"]["containers"][0]["resources"].clone()).unwrap();
        let held = ContainerResources { linux: Some(Allowance::of(&asked).into()), windows: None };
        self.held.containers.last_mut().unwrap().status.resources = Some(held);
        self
    }
}

fn with_two_cpus() -> Scene {
    pod().web(cpus("2")).sandbox().running().fully_granted().reported()
}

#[test]
fn a_container_starts_only_in_a_limited_pod() {
    let created = pod().bare_sandbox().run(ContainerState::ContainerCreated, 0, 0, 0);
    assert_eq!(created.work(0), ["limit the pod"]);
    assert_eq!(created.installed().work(0), ["start web"]);
}

#[test]
fn a_pod_grows_before_its_container_and_shrinks_after_it() {
    let growing = with_two_cpus().web(cpus("3"));
    assert_eq!(growing.work(0), ["limit the pod"]);
    assert_eq!(growing.condition("PodResizeInProgress"), "True");
    assert_eq!(growing.installed().work(0), ["resize web"]);

    let shrinking = with_two_cpus().web(json!({"resources": {"limits": {"cpu": "1"}}}));
    assert_eq!(shrinking.work(0), ["resize web"]);
    assert_eq!(shrinking.fully_granted().work(0), ["limit the pod"]);
}

#[test]
fn a_resize_policy_can_ask_for_a_restart() {
    let policy = json!({"resizePolicy": [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]});
    assert_eq!(with_two_cpus().web(policy).web(cpus("3")).installed().work(0), ["stop web within 30s"]);
}

#[test]
fn a_resize_that_does_not_fit_changes_nothing_and_says_so() {
    for (scene, condition) in [
        (with_two_cpus().web(cpus("9")), "True Infeasible"),
        (with_two_cpus().web(cpus("3")).beside(pod().web(cpus("6"))), "True Deferred"),
    ] {
        assert!(scene.work(0).is_empty());
        assert_eq!(scene.condition("PodResizePending"), condition);
    }
}

#[test]
fn a_new_pod_for_which_there_is_no_room_is_refused() {
    let asking = |amount| pod().web(cpus(amount)).beside(pod().web(cpus("6")));
    assert_eq!(asking("2").work(0), ["run a sandbox"]);
    assert!(asking("3").work(0).is_empty());
    let status = asking("3").status(0);
    let message =
        "Pod was rejected: Node didn't have enough resource: cpu, requested: 3000, used: 6000, capacity: 8000";
    assert_eq!([&status["phase"], &status["reason"], &status["message"]], ["Failed", "OutOfcpu", message]);
    assert_eq!(pod().web(json!({"resources": {"requests": {"memory": "33Gi"}}})).status(0)["reason"], "OutOfmemory");
}

#[test]
fn a_new_pod_is_refused_if_it_selects_another_node_or_wants_what_another_pod_has() {
    let selecting = |disk| pod().spec(json!({"nodeSelector": {"disk": disk}}));
    let on_port = |port| pod().web(json!({"ports": [{"containerPort": 80, "hostPort": port}]}));
    let with_gpu = || pod().web(json!({"resources": {"requests": {"example.com/gpu": "1"}}}));
    for (welcome, refused, reason) in [
        (selecting("ssd"), selecting("tape"), "NodeAffinity"),
        (on_port(80).beside(on_port(81)), on_port(80).beside(on_port(80)), "NodePorts"),
        (with_gpu(), with_gpu().beside(with_gpu()), "OutOfexample.com/gpu"),
    ] {
        assert_eq!(welcome.work(0), ["run a sandbox"]);
        assert_eq!([&refused.status(0)["phase"], &refused.status(0)["reason"]], ["Failed", reason]);
    }
}

#[test]
fn a_node_under_pressure_refuses_new_pods_but_for_those_that_cannot_be_the_cause() {
    let is_refused = |scene, resource| Scene { pressures: vec![resource], ..scene }.work(0).is_empty();
    let tolerant = || pod().spec(json!({"tolerations": [{"operator": "Exists"}]}));
    assert!(is_refused(pod(), Resource::Memory) && is_refused(tolerant().web(cpus("1")), Resource::Disk));
    assert!(!is_refused(pod().web(cpus("1")), Resource::Memory) && !is_refused(tolerant(), Resource::Memory));
    assert!(!is_refused(pod().spec(json!({"priority": 2_000_000_000})), Resource::Disk));
}

#[test]
fn the_class_of_service_decides_who_is_killed_first() {
    let score =
        |resources| pod().web(json!({"resources": resources})).sandbox().creation().container.linux.clone().unwrap();
    let amounts = json!({"cpu": "1", "memory": "8Gi"});
    let classes = [json!({}), json!({"requests": amounts}), json!({"requests": amounts, "limits": amounts})];
    assert_eq!(classes.map(|class| score(class).resources.unwrap().oom_score_adj), [1000, 750, -997]);
}
