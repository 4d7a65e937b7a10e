//! What an agent asks of a container runtime, with two answers: containerd, and a simulation.

mod containerd;
mod pod_id;
mod simulated;

use async_trait::async_trait;
use futures::stream::BoxStream;

pub use containerd::Containerd;
pub use k8s_cri::v1 as api;
pub use pod_id::PodId;
pub use simulated::{READY_ANNOTATION, Simulated};

use api::{ContainerConfig, ContainerStatus, PodSandboxConfig, PodSandboxStatus};

/// This machine's processor, as images and nodes name it.
pub const ARCHITECTURE: &str = cfg_select! {
    target_arch = "x86_64" => "amd64",
    target_arch = "aarch64" => "arm64",
    _ => std::env::consts::ARCH,
};
/// The annotation of a sandbox that holds its pod's restart policy.
pub const RESTART_POLICY_ANNOTATION: &str = "skiff.dev/restart-policy";

/// The part of the Container Runtime Interface that skiff uses. Stopping or removing what is gone succeeds.
#[async_trait]
pub trait Runtime: Send + Sync {
    /// What comes before `://` in a container's ID, as the API shows it.
    fn name(&self) -> &'static str;
    /// Fails unless pods can be started.
    async fn version(&self) -> Result<String>;
    /// What happens from now on without being asked for. The stream ends when the runtime goes away.
    fn changes(&self) -> BoxStream<'static, Change>;

    /// The pod of every sandbox, running or not.
    async fn pods(&self) -> Result<Vec<PodId>>;
    async fn inspect(&self, pod_uid: &str) -> Result<Inspection>;

    async fn find_image(&self, name: &str) -> Result<Option<api::Image>>;
    /// Those from which no container, running or not, was made.
    async fn unused_images(&self) -> Result<Vec<api::Image>>;
    async fn remove_image(&self, id: &str) -> Result<()>;
    async fn pull_image(&self, name: &str, auth: Option<api::AuthConfig>) -> Result<String>;

    /// `handler` is that of a RuntimeClass, or empty.
    async fn run_sandbox(&self, config: PodSandboxConfig, handler: &str) -> Result<String>;
    /// Kills the sandbox's containers and gives up its address.
    async fn stop_sandbox(&self, id: &str) -> Result<()>;
    /// Removes the sandbox's containers too.
    async fn remove_sandbox(&self, id: &str) -> Result<()>;

    async fn create_container(&self, sandbox: &str, pod: PodSandboxConfig, config: ContainerConfig) -> Result<String>;
    async fn start_container(&self, id: &str) -> Result<()>;
    /// Runs a command in a container to its end, or kills it after `seconds` and fails.
    async fn run_command(&self, id: &str, command: Vec<String>, seconds: i64) -> Result<api::ExecSyncResponse>;
    async fn resize_container(&self, id: &str, resources: api::LinuxContainerResources) -> Result<()>;
    /// Asks the container to stop, and kills it after `grace_seconds`.
    async fn stop_container(&self, id: &str, grace_seconds: i64) -> Result<()>;
    async fn remove_container(&self, id: &str) -> Result<()>;

    /// Has a running container's output go to a new file, after the old one was moved.
    async fn reopen_log(&self, id: &str) -> Result<()>;
    /// A URL on the node's loopback, to which one client can connect once.
    async fn open_session(&self, session: Session) -> Result<String>;
    /// Of every container, running or not.
    async fn stats(&self) -> Result<Vec<Stats>>;
}

/// All that the runtime holds of one pod, in no particular order.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    pub sandboxes: Vec<PodSandboxStatus>,
    pub containers: Vec<Container>,
}

#[derive(Clone, Debug)]
pub struct Container {
    pub sandbox: String,
    pub status: ContainerStatus,
}

pub enum Session {
    Exec(api::ExecRequest),
    Attach(api::AttachRequest),
    PortForward(api::PortForwardRequest),
}

/// What one container uses.
#[derive(Clone, Debug)]
pub struct Stats {
    pub id: String,
    pub name: String,
    pub pod: PodId,
    pub is_running: bool,
    /// Since it started.
    pub cpu_nanoseconds: u64,
    /// The working set.
    pub memory_bytes: u64,
    /// What it has written to its own root file system.
    pub disk_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// A container or the sandbox of this pod ended, and `inspect` already shows it.
    Exited(PodId),
    /// An image was added or replaced.
    Images,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The runtime did not answer, which says nothing about the request.
    #[error("the container runtime is unavailable: {0}")]
    Unavailable(String),
    #[error("{0}")]
    Refused(String),
}

pub type Result<T> = std::result::Result<T, Error>;
