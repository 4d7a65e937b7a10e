//! What the autoscaler decides. It allows 1 to 20 pods, each of which requests 100m of CPU and should use half.

use serde_json::Value;
use skiff_model::{Kind, Reference};

use super::*;
use crate::fixtures::*;

fn unmeasured() -> Draft {
    let main = json!({"name": "main", "resources": {"requests": {"cpu": "100m"}}});
    pod("p").ready().with(json!({"spec": {"containers": [main]}, "status": {"startTime": ago(610)}}))
}

fn using(milli: usize) -> Draft {
    let main = json!({"name": "main", "usage": {"cpu": format!("{milli}m"), "memory": "30Mi"}});
    unmeasured().with(json!({"usage": {"timestamp": NOON, "window": "15s", "containers": [main]}}))
}

fn cpu() -> Value {
    json!({"type": "Resource", "resource": {"name": "cpu", "target": {"averageUtilization": 50}}})
}

/// Has run for a while. Each pass sees as many replicas as it is given pods.
struct Story {
    spec: Value,
    memory: Memory,
    now: Timestamp,
}

impl Story {
    fn new(spec: Value) -> Self {
        let mut memory = Memory::default();
        memory.add(Note::Recommended { replicas: 1, current: 1 }, ago(1000));
        Self { spec, memory, now: NOON }
    }

    /// The new number of replicas, and the status.
    fn pass(&mut self, pods: impl IntoIterator<Item = Draft>) -> (usize, Value) {
        let pods: Vec<Sample> = build(pods).into_iter().filter_map(Arc::into_inner).collect();
        let usual = json!({"minReplicas": 1, "maxReplicas": 20, "metrics": [cpu()]});
        let (reference, mut replicas) = (Reference::named(Kind::DEPLOYMENT, Key::new("test", "web")), pods.len());
        let observed = Observed {
            scaler: workload(usual).with(json!({"spec": self.spec})).build(),
            target: Ok(Target { reference, replicas, selector: String::new() }),
            pods: Ok(pods),
            memory: self.memory.clone(),
            last_failure: None,
            period_seconds: 15,
        };
        let plan = Autoscalers::compare(&observed, self.now);
        let status = plan.status_of("web").clone();
        for step in plan.steps {
            match step.action {
                Action::Local(Remember { note, time, .. }) => self.memory.add(note, time),
                Action::Patch { subresource: Some("scale"), patch, .. } => {
                    replicas = patch["spec"]["replicas"].as_u64().unwrap() as usize;
                }
                _ => {}
            }
        }
        self.now = plan.look_again.unwrap();
        (replicas, status)
    }

    /// The replicas after each pass, with each of the `loads` shared evenly among the pods.
    fn under<const N: usize>(&mut self, mut replicas: usize, loads: [usize; N]) -> [usize; N] {
        loads.map(|load| {
            replicas = self.pass(vec![using(load / replicas); replicas]).0;
            replicas
        })
    }
}

fn replicas(pods: impl IntoIterator<Item = Draft>) -> usize {
    Story::new(json!({})).pass(pods).0
}

#[test]
fn replicas_follow_the_load_once_it_is_past_the_tolerance() {
    assert_eq!([25, 46, 54, 56, 100].map(|milli| replicas(vec![using(milli); 4])), [2, 4, 4, 5, 8]);
}

#[test]
fn a_pod_without_a_reading_argues_against_any_change() {
    assert_eq!(replicas([using(90), unmeasured()]), 2);
    assert_eq!(replicas([using(5), using(5), using(5), unmeasured()]), 3);
}

#[test]
fn the_cpu_that_a_pod_burns_as_it_starts_does_not_count() {
    let fresh = using(900).ready_since(ago(5)).with(json!({"status": {"startTime": ago(10)}}));
    assert_eq!(replicas([using(50), fresh]), 2);
}

#[test]
fn a_load_that_comes_and_goes_within_the_window_causes_no_oscillation() {
    let mut story = Story::new(json!({}));
    assert_eq!(story.under(2, [200, 20, 200, 20, 200]), [4; 5]);
    assert_eq!(story.under(4, [20; 20])[18..], [4, 1]);
}

#[test]
fn a_restarted_controller_waits_a_whole_window_before_it_scales_down() {
    let mut story = Story { memory: Memory::default(), ..Story::new(json!({})) };
    assert_eq!(story.under(4, [20; 21])[19..], [4, 1]);
}

#[test]
fn policies_limit_the_change_in_each_period() {
    assert_eq!(Story::new(json!({})).under(1, [5000; 4]), [5, 10, 20, 20]);
    let policy = |unit, value| json!({"type": unit, "value": value, "periodSeconds": 30});
    let down = |choice| {
        let rules = json!({"selectPolicy": choice, "policies": [policy("Pods", 1), policy("Percent", 50)]});
        Story::new(json!({"behavior": {"scaleDown": rules}})).under(9, [0; 3])
    };
    assert_eq!(["Max", "Min", "Disabled"].map(down), [[4, 4, 2], [8, 8, 7], [9, 9, 9]]);
}

#[test]
fn the_metric_that_asks_for_most_wins() {
    let memory = json!({"name": "memory", "container": "main", "target": {"averageValue": "10Mi"}});
    let metrics = json!([cpu(), {"type": "ContainerResource", "containerResource": memory}]);
    let (replicas, status) = Story::new(json!({"metrics": metrics})).pass([using(100)]);
    assert_eq!((replicas, &status["currentMetrics"][0]["resource"]["current"]["averageUtilization"]), (3, &json!(100)));
}

#[test]
fn while_a_metric_is_unknown_it_scales_only_up_and_says_why() {
    let with = |milli| Story::new(json!({"metrics": [cpu(), {"type": "External"}]})).pass([using(milli), using(milli)]);
    let (replicas, status) = with(1);
    assert_eq!((with(100).0, replicas), (4, 2));
    assert_eq!(condition(&status, ACTIVE)["reason"], "FailedGetExternalMetric");
}

#[test]
fn a_target_outside_the_range_is_brought_into_it_unless_it_is_at_zero() {
    assert_eq!([replicas(vec![unmeasured(); 25]), replicas([])], [20, 0]);
}
