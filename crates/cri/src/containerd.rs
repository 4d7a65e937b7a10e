//! The CRI v1 client, over containerd's Unix socket.

mod events;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use futures::stream::BoxStream;
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Response, Status};

use crate::api::image_service_client::ImageServiceClient;
use crate::api::runtime_service_client::RuntimeServiceClient;
use crate::api::*;
use crate::{Change, Error, Inspection, PodId, Result, Runtime, Session, Stats};

/// How long a call may take, apart from a pull and from a container's own grace period.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);
/// The most that containerd sends by default.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Containerd {
    channel: Channel,
}

impl Containerd {
    /// Connects at the first call, and again at the first call after containerd restarts.
    pub fn at(socket: PathBuf) -> Self {
        let connect = tower::service_fn(move |_| {
            let socket = socket.clone();
            async { UnixStream::connect(socket).await.map(TokioIo::new) }
        });
        Self { channel: Endpoint::from_static("http://containerd").connect_with_connector_lazy(connect) }
    }

    fn runtime(&self) -> RuntimeServiceClient<Channel> {
        RuntimeServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    fn images(&self) -> ImageServiceClient<Channel> {
        ImageServiceClient::new(self.channel.clone())
    }

    async fn list_sandboxes(&self, filter: PodSandboxFilter) -> Result<Vec<PodSandbox>> {
        let request = timed(ListPodSandboxRequest { filter: Some(filter) });
        Ok(self.runtime().list_pod_sandbox(request).await?.into_inner().items)
    }

    async fn list_containers(&self, filter: ContainerFilter) -> Result<Vec<Container>> {
        let request = timed(ListContainersRequest { filter: Some(filter) });
        Ok(self.runtime().list_containers(request).await?.into_inner().containers)
    }

    async fn sandbox_status(&self, id: &str) -> Result<Option<PodSandboxStatus>> {
        let request = timed(PodSandboxStatusRequest { pod_sandbox_id: id.into(), verbose: false });
        Ok(if_found(self.runtime().pod_sandbox_status(request).await)?.and_then(|reply| reply.status))
    }

    async fn container_status(&self, id: &str) -> Result<Option<ContainerStatus>> {
        let request = timed(ContainerStatusRequest { container_id: id.into(), verbose: false });
        Ok(if_found(self.runtime().container_status(request).await)?.and_then(|reply| reply.status))
    }
}

#[async_trait]
impl Runtime for Containerd {
    fn name(&self) -> &'static str {
        "containerd"
    }

    async fn version(&self) -> Result<String> {
        let status = self.runtime().status(timed(StatusRequest::default())).await?.into_inner().status;
        let required = |condition: &RuntimeCondition| matches!(&*condition.r#type, "RuntimeReady" | "NetworkReady");
        if let Some(unmet) = status.unwrap_or_default().conditions.into_iter().filter(required).find(|c| !c.status) {
            return Err(Error::Unavailable(unmet.message));
        }
        let version = self.runtime().version(timed(VersionRequest::default())).await?.into_inner();
        Ok(version.runtime_version.trim_start_matches('v').into())
    }

    fn changes(&self) -> BoxStream<'static, Change> {
        events::subscribe(self.clone())
    }

    async fn pods(&self) -> Result<Vec<PodId>> {
        let sandboxes = self.list_sandboxes(PodSandboxFilter::default()).await?.into_iter();
        Ok(sandboxes.filter_map(|sandbox| PodId::from_labels(&sandbox.labels)).collect())
    }

    async fn inspect(&self, pod_uid: &str) -> Result<Inspection> {
        let of_pod = || HashMap::from([(PodId::UID_LABEL.to_owned(), pod_uid.to_owned())]);
        let sandboxes = async {
            let listed =
                self.list_sandboxes(PodSandboxFilter { label_selector: of_pod(), ..Default::default() }).await?;
            try_join_all(listed.iter().map(|sandbox| self.sandbox_status(&sandbox.id))).await
        };
        let containers = async {
            let listed =
                self.list_containers(ContainerFilter { label_selector: of_pod(), ..Default::default() }).await?;
            try_join_all(listed.into_iter().map(|container| async move {
                let status = self.container_status(&container.id).await?;
                Ok(status.map(|status| crate::Container { sandbox: container.pod_sandbox_id, status }))
            }))
            .await
        };
        let (sandboxes, containers) = tokio::try_join!(sandboxes, containers)?;
        Ok(Inspection {
            sandboxes: sandboxes.into_iter().flatten().collect(),
            containers: containers.into_iter().flatten().collect(),
        })
    }

    async fn find_image(&self, name: &str) -> Result<Option<Image>> {
        let request = timed(ImageStatusRequest { image: image(name), verbose: false });
        Ok(self.images().image_status(request).await?.into_inner().image)
    }

    async fn unused_images(&self) -> Result<Vec<Image>> {
        let mut images = self.images().list_images(timed(ListImagesRequest::default())).await?.into_inner().images;
        let containers = self.list_containers(ContainerFilter::default()).await?;
        let used: HashSet<_> = containers.into_iter().flat_map(|it| [it.image_ref, it.image_id]).collect();
        images.retain(|image| !used.contains(&image.id));
        Ok(images)
    }

    async fn remove_image(&self, id: &str) -> Result<()> {
        if_found(self.images().remove_image(timed(RemoveImageRequest { image: image(id) })).await).map(drop)
    }

    async fn pull_image(&self, name: &str, auth: Option<AuthConfig>) -> Result<String> {
        let request = PullImageRequest { image: image(name), auth, ..Default::default() };
        Ok(self.images().pull_image(request).await?.into_inner().image_ref)
    }

    async fn run_sandbox(&self, config: PodSandboxConfig, handler: &str) -> Result<String> {
        let request = timed(RunPodSandboxRequest { config: Some(config), runtime_handler: handler.into() });
        Ok(self.runtime().run_pod_sandbox(request).await?.into_inner().pod_sandbox_id)
    }

    async fn stop_sandbox(&self, id: &str) -> Result<()> {
        let request = timed(StopPodSandboxRequest { pod_sandbox_id: id.into() });
        if_found(self.runtime().stop_pod_sandbox(request).await).map(drop)
    }

    async fn remove_sandbox(&self, id: &str) -> Result<()> {
        let request = timed(RemovePodSandboxRequest { pod_sandbox_id: id.into() });
        if_found(self.runtime().remove_pod_sandbox(request).await).map(drop)
    }

    async fn create_container(&self, sandbox: &str, pod: PodSandboxConfig, config: ContainerConfig) -> Result<String> {
        let request =
            CreateContainerRequest { pod_sandbox_id: sandbox.into(), config: Some(config), sandbox_config: Some(pod) };
        Ok(self.runtime().create_container(timed(request)).await?.into_inner().container_id)
    }

    async fn start_container(&self, id: &str) -> Result<()> {
        self.runtime().start_container(timed(StartContainerRequest { container_id: id.into() })).await?;
        Ok(())
    }

    async fn run_command(&self, id: &str, cmd: Vec<String>, seconds: i64) -> Result<ExecSyncResponse> {
        let timeout = seconds.clamp(1, i32::MAX.into());
        let request = patient(ExecSyncRequest { container_id: id.into(), cmd, timeout }, timeout);
        Ok(self.runtime().exec_sync(request).await?.into_inner())
    }

    async fn resize_container(&self, id: &str, resources: LinuxContainerResources) -> Result<()> {
        let request =
            UpdateContainerResourcesRequest { container_id: id.into(), linux: Some(resources), ..Default::default() };
        self.runtime().update_container_resources(timed(request)).await?;
        Ok(())
    }

    async fn stop_container(&self, id: &str, grace_seconds: i64) -> Result<()> {
        // containerd counts the time-out in nanoseconds, which a larger number would overflow.
        let timeout = grace_seconds.clamp(0, i32::MAX.into());
        let request = patient(StopContainerRequest { container_id: id.into(), timeout }, timeout);
        if_found(self.runtime().stop_container(request).await).map(drop)
    }

    async fn remove_container(&self, id: &str) -> Result<()> {
        let request = timed(RemoveContainerRequest { container_id: id.into() });
        if_found(self.runtime().remove_container(request).await).map(drop)
    }

    async fn reopen_log(&self, id: &str) -> Result<()> {
        self.runtime().reopen_container_log(timed(ReopenContainerLogRequest { container_id: id.into() })).await?;
        Ok(())
    }

    async fn open_session(&self, session: Session) -> Result<String> {
        Ok(match session {
            Session::Exec(request) => self.runtime().exec(timed(request)).await?.into_inner().url,
            Session::Attach(request) => self.runtime().attach(timed(request)).await?.into_inner().url,
            Session::PortForward(request) => self.runtime().port_forward(timed(request)).await?.into_inner().url,
        })
    }

    async fn stats(&self) -> Result<Vec<Stats>> {
        let listed = self.runtime().list_container_stats(timed(ListContainerStatsRequest::default())).await?;
        let amount = |amount: Option<UInt64Value>| amount.map_or(0, |it| it.value);
        let stats = |ContainerStats { attributes, cpu, memory, writable_layer, .. }| {
            let ContainerAttributes { id, metadata, labels, .. } = attributes?;
            Some(Stats {
                id,
                name: metadata?.name,
                pod: PodId::from_labels(&labels)?,
                is_running: cpu.is_some(),
                cpu_nanoseconds: amount(cpu.and_then(|it| it.usage_core_nano_seconds)),
                memory_bytes: amount(memory.and_then(|it| it.working_set_bytes)),
                disk_bytes: amount(writable_layer.and_then(|it| it.used_bytes)),
            })
        };
        Ok(listed.into_inner().stats.into_iter().filter_map(stats).collect())
    }
}

fn timed<T>(message: T) -> Request<T> {
    patient(message, 0)
}

/// For a call that is itself allowed to wait for `seconds`.
fn patient<T>(message: T, seconds: i64) -> Request<T> {
    let mut request = Request::new(message);
    request.set_timeout(CALL_TIMEOUT + Duration::from_secs(seconds.unsigned_abs()));
    request
}

fn image(name: &str) -> Option<ImageSpec> {
    Some(ImageSpec { image: name.into(), ..Default::default() })
}

fn if_found<T>(reply: std::result::Result<Response<T>, Status>) -> Result<Option<T>> {
    match reply {
        Ok(reply) => Ok(Some(reply.into_inner())),
        Err(status) if status.code() == Code::NotFound => Ok(None),
        Err(status) => Err(status.into()),
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        // A status has a source only when tonic made it up for a broken connection.
        let unanswered = std::error::Error::source(&status).is_some();
        let message = status.message().to_owned();
        if unanswered || message == "server is not initialized yet" {
            Self::Unavailable(message)
        } else {
            Self::Refused(message)
        }
    }
}
