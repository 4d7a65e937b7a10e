//! Scenes to decide about. The claims are in the files below.

mod claims;
mod configuration;
mod life_cycle;
mod resources;
mod runs;

use futures::future::AbortHandle;
use serde_json::{Value, json};
use skiff_control::Action;
use skiff_cri::api::*;
use skiff_cri::{Error, Inspection};

use super::efforts::{Slot, Underway};
use super::history::{CRASHES_ANNOTATION, IMAGE_ANNOTATION};
use super::objects::Sort;
use super::probes::{Complaint, Findings};
use super::work::{Stop, Work};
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
    objects: Objects,
    neighbours: Vec<Arc<Pod>>,
    pressures: Vec<Resource>,
}

fn pod() -> Scene {
    let metadata = json!({"namespace": "shop", "name": "pod", "uid": "u"});
    let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "web", "image": "web:1"}]}});
    Scene {
        pod,
        held: Inspection::default(),
        efforts: Efforts::default(),
        objects: Objects::default(),
        neighbours: vec![],
        pressures: vec![],
    }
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

    fn spec(self, change: Value) -> Self {
        self.with(json!({"spec": change}))
    }

    fn web(mut self, change: Value) -> Self {
        json_patch::merge(&mut self.pod["spec"]["containers"][0], &change);
        self
    }

    fn given(mut self, sort: Sort, name: &str, key: &str, value: &str) -> Self {
        self.objects.data.entry((sort, name.into())).or_default().insert(key.into(), value.to_owned().into());
        self
    }

    fn beside(mut self, other: Scene) -> Self {
        let other = other.with(json!({"metadata": {"name": "other", "uid": "o"}}));
        self.neighbours.push(serde_json::from_value(other.pod).unwrap());
        self
    }

    /// After the volumes and the cgroup that it wants now have been installed.
    fn installed(mut self) -> Self {
        for task in self.tasks(0).into_iter().filter(|task| matches!(task.work, Work::Install(_))) {
            self.efforts.slots.entry(task.slot).or_default().finish(task.work, Ok(()), at(NOW));
        }
        self
    }

    /// The newest run is of this container.
    fn of(mut self, container: &str) -> Self {
        let status = &mut self.held.containers.last_mut().unwrap().status;
        status.metadata = Some(ContainerMetadata { name: container.into(), attempt: 0 });
        status.annotations.insert(CRASHES_ANNOTATION.into(), "0".into());
        self
    }

    /// What is known of the newest run.
    fn found(mut self, findings: Findings) -> Self {
        let status = &self.held.containers.last().unwrap().status;
        let slot = Slot::Vigil(status.metadata.clone().unwrap().name);
        self.efforts.slots.entry(slot).or_default().findings = Some((status.id.clone(), findings));
        self
    }

    fn sandbox(self) -> Self {
        self.bare_sandbox().installed()
    }

    fn bare_sandbox(mut self) -> Self {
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
        self.efforts.slots.entry(slot).or_default().underway =
            Some(Underway { work, since: at(NOW), abort: AbortHandle::new_pair().0 });
        self
    }

    fn pulled(mut self, image: &str, outcome: Result<(), Error>) -> Self {
        self.efforts.slots.entry(web()).or_default().finish(pull(image), outcome, at(NOW));
        self
    }

    /// After the status that the agent would write now has been stored.
    fn reported(self) -> Self {
        let status = self.status(0);
        self.with(json!({"status": status}))
    }

    fn plan(&self, later: i64) -> Plan<Task> {
        let pod: Option<Arc<Pod>> = serde_json::from_value(self.pod.clone()).unwrap();
        let mut history = History::new("test", self.held.clone(), pod.as_ref().map(|pod| &pod.status));
        let machine = Arc::new(Machine::simulated("node", "10.0.1.0/24".parse().unwrap()));
        pod.iter().for_each(|pod| probes::recall(pod, &self.efforts, &machine, &mut history));
        let observed = Observed {
            node_counts_as_lost: false,
            id: PodId { namespace: "shop".into(), name: "pod".into(), uid: "u".into() },
            history,
            neighbours: pod.as_ref().map(|pod| Neighbours::of(pod, || self.neighbours.clone())).unwrap_or_default(),
            arrival: (self.held.sandboxes.is_empty() && self.pod["status"]["startTime"].is_null()).then(|| Arrival {
                residents: self.neighbours.clone(),
                pressures: self.pressures.clone(),
                node: Some(node()),
            }),
            pod,
            images: ["web:1", "web:2"].map(|name| (name.into(), Image::default())).into(),
            efforts: self.efforts.clone(),
            objects: Some(self.objects.clone()),
            has_fixtures: false,
            machine,
        };
        Pods::compare(&observed, at(NOW + later))
    }

    fn tasks(&self, later: i64) -> Vec<Task> {
        let local = |action| if let Action::Local(task) = action { Some(task) } else { None };
        self.plan(later).steps.into_iter().filter_map(|step| local(step.action)).collect()
    }

    fn work(&self, later: i64) -> Vec<String> {
        self.tasks(later).iter().map(|task| format!("{task:?}")).collect()
    }

    fn creation(&self) -> Arc<config::Creation> {
        self.tasks(0)
            .into_iter()
            .find_map(|task| if let Work::Create(it) = task.work { Some(it) } else { None })
            .unwrap()
    }

    /// Its status and its reason.
    fn condition(&self, name: &str) -> String {
        let conditions: skiff_model::Conditions = serde_json::from_value(self.status(1)["conditions"].clone()).unwrap();
        conditions.get(name).map(|it| format!("{:?} {}", it.status, it.reason).trim().into()).unwrap_or_default()
    }

    fn status(&self, later: i64) -> Value {
        self.plan(later).status_of("pod").clone()
    }

    fn waiting(&self, later: i64) -> Value {
        self.status(later)["containerStatuses"][0]["state"]["waiting"].clone()
    }
}

/// It has the label `disk=ssd` and one `example.com/gpu`.
fn node() -> Arc<Node> {
    let node = json!({"metadata": {"labels": {"disk": "ssd"}}, "status": {"capacity": {"example.com/gpu": "1"}}});
    serde_json::from_value(node).unwrap()
}

fn pull(image: &str) -> Work {
    Work::Pull { image: image.into(), credentials: vec![] }
}

fn web() -> Slot {
    Slot::Container("web".into())
}
