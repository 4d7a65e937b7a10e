//! Random stories, in which bindings land late or fail, and pods and nodes come and go.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::ledger::Ledger;

const NODES: [&str; 4] = ["a1", "a2", "b1", "c1"];

#[derive(Clone, Debug)]
enum Step {
    Arrive {
        workload: usize,
    },
    Pass {
        pod: usize,
    },
    /// The oldest binding that is under way ends.
    Land {
        succeeds: bool,
    },
    Leave {
        pod: usize,
    },
    Rejoin {
        node: usize,
    },
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (0..6usize).prop_map(|workload| Step::Arrive { workload }),
        3 => any::<usize>().prop_map(|pod| Step::Pass { pod }),
        3 => prop::bool::weighted(0.8).prop_map(|succeeds| Step::Land { succeeds }),
        1 => any::<usize>().prop_map(|pod| Step::Leave { pod }),
        1 => (0..NODES.len()).prop_map(|node| Step::Rejoin { node }),
    ]
}

fn new_pod(name: &str, workload: usize) -> Arc<Pod> {
    let more = match workload {
        0 => json!({"affinity": {"podAntiAffinity": {REQUIRED: [term("1", "zone")]}}}),
        2 => json!({"containers": [{"ports": [{"hostPort": 80}]}]}),
        3 => json!({"schedulerName": "skiff-bin-packing"}),
        _ => json!({"priority": workload}),
    };
    pod(name, &workload.to_string(), with(cpu(&format!("{}m", 300 + 200 * workload)), more))
}

struct Story {
    ledger: Ledger,
    pods: BTreeMap<String, Arc<Pod>>,
    under_way: Vec<(String, Shape, String)>,
}

impl Story {
    fn take(&mut self, number: usize, step: Step) {
        let nth = |pod: usize| self.pods.values().nth(pod % self.pods.len().max(1)).cloned();
        match step {
            Step::Arrive { workload } => self.set(&number.to_string(), Some(new_pod(&number.to_string(), workload))),
            Step::Pass { pod } => nth(pod).into_iter().for_each(|pod| self.pass(&pod)),
            Step::Land { succeeds } if !self.under_way.is_empty() => {
                let (name, _, node) = self.under_way.remove(0);
                if let Some(mut pod) = self.pods.get(&name).cloned().filter(|_| succeeds) {
                    Arc::make_mut(&mut pod).spec.node_name = Some(node);
                    self.set(&name, Some(pod));
                }
            }
            Step::Land { .. } => {}
            Step::Leave { pod } => nth(pod).into_iter().for_each(|pod| self.set(&pod.metadata.name, None)),
            Step::Rejoin { node: index } => {
                let node = Some(Arc::new(node(NODES[index], json!({}))));
                self.ledger.node_changed(&Change { old: node.clone(), new: None });
                self.ledger.node_changed(&Change { old: None, new: node });
            }
        }
    }

    /// As in the runtime, a shape gets no pass while its own writes are under way.
    fn pass(&mut self, pod: &Pod) {
        let is_idle = |shape: &Shape| self.under_way.iter().all(|(_, busy, _)| busy != shape);
        let Some(shape) = Shape::of_waiting(pod).filter(is_idle) else { return };
        for action in schedule(&mut self.ledger, pod).actions() {
            match action {
                Action::Bind { pod, node } => {
                    self.under_way.push((pod.key.name.to_string(), shape.clone(), node.clone()))
                }
                Action::Delete { target, .. } => {
                    assert!(self.pods[&*target.key.name].spec.priority < pod.spec.priority);
                    self.set(&target.key.name, None);
                }
                _ => {}
            }
        }
    }

    fn set(&mut self, name: &str, new: Option<Arc<Pod>>) {
        let old = self.pods.remove(name);
        self.pods.extend(new.clone().map(|pod| (name.to_owned(), pod)));
        self.ledger.pod_changed(&Change { old, new });
    }

    fn check(&self) {
        let within = |place: &'static str| {
            self.pods
                .values()
                .filter(move |pod| pod.spec.node_name.as_ref().is_some_and(|node| node.starts_with(place)))
        };
        for node in NODES {
            assert!(within(node).map(|pod| pod.spec.requests.get("cpu").milli()).sum::<i64>() <= 2000);
            assert!(within(node).flat_map(|pod| &pod.spec.host_ports).count() <= 1);
            let zone_has = |workload| within(&node[..1]).any(|pod| pod.metadata.label("app") == Some(workload));
            assert!(!(zone_has("0") && zone_has("1")));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..<_>::default() })]

    #[test]
    fn no_node_is_ever_overcommitted_and_no_foes_meet(steps in prop::collection::vec(step(), 0..150)) {
        let mut story = Story { ledger: ledger(plain(&NODES.join(" ")), &[]), pods: <_>::default(), under_way: vec![] };
        for (number, step) in steps.into_iter().enumerate() {
            story.take(number, step);
            story.check();
        }
    }
}
