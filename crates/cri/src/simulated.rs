//! A runtime that runs nothing, keeps its books in memory, and tells time by the clock that it is given.
//!
//! A container runs until it is stopped if its pod's restart policy is `Always`. Any other exits with 0 after one
//! second, so Jobs finish. The pod annotations below change that. Every command succeeds. Every image is present,
//! except that none can be pulled from a registry under `.invalid`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedSender};
use futures::stream::BoxStream;
use ipnet::Ipv4Net;
use parking_lot::Mutex;
use skiff_model::Clock;

use crate::api::{
    AuthConfig, ContainerConfig, ContainerResources, ContainerState, ContainerStatus, ExecSyncResponse, Image,
    LinuxContainerResources, PodSandboxConfig, PodSandboxNetworkStatus, PodSandboxState, PodSandboxStatus,
};
use crate::{Change, Container, Error, Inspection, PodId, RESTART_POLICY_ANNOTATION, Result, Runtime, Session, Stats};

/// The agent reads this one, since it may change while the pod runs.
pub const READY_ANNOTATION: &str = "sim.skiff.dev/ready";
const START_SECONDS_ANNOTATION: &str = "sim.skiff.dev/start-seconds";
const RUN_SECONDS_ANNOTATION: &str = "sim.skiff.dev/run-seconds";
const EXIT_CODE_ANNOTATION: &str = "sim.skiff.dev/exit-code";
const KILLED: i32 = 137;

#[derive(Clone)]
pub struct Simulated {
    clock: Clock,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
struct Books {
    /// By the pod's UID. Every ID starts with that UID and a slash, and so leads here.
    pods: BTreeMap<String, Inspection>,
    free_addresses: BTreeSet<Ipv4Addr>,
    last_id: u64,
    listeners: Vec<UnboundedSender<Change>>,
}

impl Simulated {
    /// A runtime that gives its pods addresses from `subnet`.
    pub fn new(clock: Clock, subnet: Ipv4Net) -> Self {
        // The first address would be the gateway's.
        let books = Books { free_addresses: subnet.hosts().skip(1).collect(), ..Default::default() };
        Self { clock, books: Arc::new(Mutex::new(books)) }
    }

    fn now(&self) -> i64 {
        self.clock.now().as_nanosecond() as i64
    }

    fn exit(&self, id: &str, code: i32) {
        let mut books = self.books.lock();
        let Some(container) = books.container(id).filter(|it| it.status.state() == ContainerState::ContainerRunning)
        else {
            return;
        };
        container.status.set_state(ContainerState::ContainerExited);
        container.status.finished_at = self.now();
        container.status.exit_code = code;
        container.status.reason = if code == 0 { "Completed" } else { "Error" }.into();
        if let Some(pod) = PodId::from_labels(&container.status.labels) {
            books.listeners.retain(|listener| listener.unbounded_send(Change::Exited(pod.clone())).is_ok());
        }
    }
}

#[async_trait]
impl Runtime for Simulated {
    fn name(&self) -> &'static str {
        "simulated"
    }

    async fn version(&self) -> Result<String> {
        Ok(env!("CARGO_PKG_VERSION").into())
    }

    fn changes(&self) -> BoxStream<'static, Change> {
        let (sender, receiver) = mpsc::unbounded();
        self.books.lock().listeners.push(sender);
        receiver.boxed()
    }

    async fn pods(&self) -> Result<Vec<PodId>> {
        let books = self.books.lock();
        Ok(books.pods.values().flat_map(|pod| &pod.sandboxes).filter_map(|it| PodId::from_labels(&it.labels)).collect())
    }

    async fn inspect(&self, pod_uid: &str) -> Result<Inspection> {
        Ok(self.books.lock().pods.get(pod_uid).cloned().unwrap_or_default())
    }

    async fn find_image(&self, name: &str) -> Result<Option<Image>> {
        let missing = name.split_once('/').is_some_and(|(registry, _)| registry.ends_with(".invalid"));
        Ok((!missing).then(|| Image { id: name.into(), ..Default::default() }))
    }

    async fn unused_images(&self) -> Result<Vec<Image>> {
        Ok(vec![])
    }

    async fn remove_image(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn pull_image(&self, name: &str, _: Option<AuthConfig>) -> Result<String> {
        self.find_image(name)
            .await?
            .map(|image| image.id)
            .ok_or_else(|| Error::Refused(format!("no registry has {name:?}")))
    }

    async fn run_sandbox(&self, config: PodSandboxConfig, _handler: &str) -> Result<String> {
        if let Some(delay) = seconds(&config.annotations, START_SECONDS_ANNOTATION)? {
            tokio::time::sleep(delay).await;
        }
        let mut books = self.books.lock();
        let uid = config.metadata.as_ref().map(|metadata| metadata.uid.clone()).unwrap_or_default();
        let address = books.free_addresses.pop_first().ok_or(Error::Refused("the node has no address left".into()))?;
        let id = books.new_id(&uid);
        books.pods.entry(uid).or_default().sandboxes.push(PodSandboxStatus {
            id: id.clone(),
            metadata: config.metadata,
            state: PodSandboxState::SandboxReady.into(),
            created_at: self.now(),
            network: Some(PodSandboxNetworkStatus { ip: address.to_string(), ..Default::default() }),
            labels: config.labels,
            annotations: config.annotations,
            ..Default::default()
        });
        Ok(id)
    }

    async fn stop_sandbox(&self, id: &str) -> Result<()> {
        for container in self.inspect(pod_of(id)).await?.containers.iter().filter(|it| it.sandbox == id) {
            self.exit(&container.status.id, KILLED);
        }
        let mut books = self.books.lock();
        let address = books.sandbox(id).and_then(|sandbox| {
            sandbox.set_state(PodSandboxState::SandboxNotready);
            sandbox.network.take()?.ip.parse::<Ipv4Addr>().ok()
        });
        books.free_addresses.extend(address);
        Ok(())
    }

    async fn remove_sandbox(&self, id: &str) -> Result<()> {
        self.stop_sandbox(id).await?;
        let mut books = self.books.lock();
        if let Some(pod) = books.pods.get_mut(pod_of(id)) {
            pod.containers.retain(|container| container.sandbox != id);
            pod.sandboxes.retain(|sandbox| sandbox.id != id);
            if pod.sandboxes.is_empty() {
                books.pods.remove(pod_of(id));
            }
        }
        Ok(())
    }

    async fn create_container(&self, sandbox: &str, _: PodSandboxConfig, config: ContainerConfig) -> Result<String> {
        let mut books = self.books.lock();
        let id = books.new_id(pod_of(sandbox));
        let status = ContainerStatus {
            id: id.clone(),
            metadata: config.metadata,
            state: ContainerState::ContainerCreated.into(),
            created_at: self.now(),
            image_ref: config.image.as_ref().map(|image| image.image.clone()).unwrap_or_default(),
            image: config.image,
            resources: config.linux.map(|linux| ContainerResources { linux: linux.resources, windows: None }),
            labels: config.labels,
            annotations: config.annotations,
            ..Default::default()
        };
        let pod = books.pods.get_mut(pod_of(sandbox)).ok_or_else(|| not_found(sandbox))?;
        pod.containers.push(Container { sandbox: sandbox.into(), status });
        Ok(id)
    }

    async fn start_container(&self, id: &str) -> Result<()> {
        let mut books = self.books.lock();
        let sandbox = books.container(id).ok_or_else(|| not_found(id))?.sandbox.clone();
        let fate = fate(books.sandbox(&sandbox).ok_or_else(|| not_found(&sandbox))?)?;
        let container = books.container(id).ok_or_else(|| not_found(id))?;
        container.status.set_state(ContainerState::ContainerRunning);
        container.status.started_at = self.now();
        if let Some((lifetime, code)) = fate {
            let (runtime, id) = (self.clone(), id.to_owned());
            tokio::spawn(async move {
                tokio::time::sleep(lifetime).await;
                runtime.exit(&id, code);
            });
        }
        Ok(())
    }

    async fn run_command(&self, _id: &str, _command: Vec<String>, _seconds: i64) -> Result<ExecSyncResponse> {
        Ok(ExecSyncResponse::default())
    }

    async fn resize_container(&self, id: &str, resources: LinuxContainerResources) -> Result<()> {
        let mut books = self.books.lock();
        let container = books.container(id).ok_or_else(|| not_found(id))?;
        container.status.resources = Some(ContainerResources { linux: Some(resources), windows: None });
        Ok(())
    }

    async fn stop_container(&self, id: &str, _grace_seconds: i64) -> Result<()> {
        self.exit(id, 0);
        Ok(())
    }

    async fn remove_container(&self, id: &str) -> Result<()> {
        if let Some(pod) = self.books.lock().pods.get_mut(pod_of(id)) {
            pod.containers.retain(|container| container.status.id != id);
        }
        Ok(())
    }

    async fn reopen_log(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn open_session(&self, _: Session) -> Result<String> {
        Err(Error::Refused("the pod is simulated: nothing runs in it".into()))
    }

    async fn stats(&self) -> Result<Vec<Stats>> {
        let idle = |Container { status, .. }: &Container| {
            Some(Stats {
                id: status.id.clone(),
                name: status.metadata.as_ref()?.name.clone(),
                pod: PodId::from_labels(&status.labels)?,
                is_running: status.state() == ContainerState::ContainerRunning,
                cpu_nanoseconds: 0,
                memory_bytes: 0,
                disk_bytes: 0,
            })
        };
        Ok(self.books.lock().pods.values().flat_map(|pod| &pod.containers).filter_map(idle).collect())
    }
}

/// After how long, and with which code, the sandbox's containers exit by themselves, if they do.
fn fate(sandbox: &PodSandboxStatus) -> Result<Option<(Duration, i32)>> {
    let annotations = &sandbox.annotations;
    annotation(annotations, READY_ANNOTATION, "true or false", |text| text.parse::<bool>().ok())?;
    let seconds = seconds(annotations, RUN_SECONDS_ANNOTATION)?;
    let code = annotation(annotations, EXIT_CODE_ANNOTATION, "from 0 to 255", |text| text.parse::<u8>().ok())?;
    let is_server = sandbox.annotations.get(RESTART_POLICY_ANNOTATION).is_none_or(|policy| policy == "Always");
    let exits = !is_server || seconds.is_some() || code.is_some();
    Ok(exits.then(|| (seconds.unwrap_or(Duration::from_secs(1)), code.unwrap_or(0).into())))
}

fn seconds(all: &HashMap<String, String>, key: &str) -> Result<Option<Duration>> {
    annotation(all, key, "a number of seconds, such as 30 or 0.5", |text| {
        Duration::try_from_secs_f64(text.parse().ok()?).ok()
    })
}

fn annotation<T>(
    all: &HashMap<String, String>,
    key: &str,
    rule: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let invalid = || Error::Refused(format!("the annotation {key} must be {rule}"));
    all.get(key).map(|text| parse(text).ok_or_else(invalid)).transpose()
}

impl Books {
    fn new_id(&mut self, pod_uid: &str) -> String {
        self.last_id += 1;
        format!("{pod_uid}/{}", self.last_id)
    }

    fn sandbox(&mut self, id: &str) -> Option<&mut PodSandboxStatus> {
        self.pods.get_mut(pod_of(id))?.sandboxes.iter_mut().find(|sandbox| sandbox.id == id)
    }

    fn container(&mut self, id: &str) -> Option<&mut Container> {
        self.pods.get_mut(pod_of(id))?.containers.iter_mut().find(|container| container.status.id == id)
    }
}

fn pod_of(id: &str) -> &str {
    id.rsplit_once('/').map_or(id, |(pod_uid, _)| pod_uid)
}

fn not_found(id: &str) -> Error {
    Error::Refused(format!("{id} does not exist"))
}

#[cfg(test)]
mod tests;
