//! A whole cluster for each test: API server, controllers and, if you like, real containers.
//!
//! ```no_run
//! use skiff_testkit::k8s_openapi::api::core::v1::Pod;
//! use skiff_testkit::{Cluster, condition};
//!
//! # async fn test() -> skiff_testkit::Result<()> {
//! let cluster = Cluster::simulated(2).await?;
//! cluster.apply("{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: web, image: web}]}}").await?;
//! let pod: Pod = cluster.wait("web", condition("Ready")).await?;
//! cluster.stop_node(&pod.spec.unwrap().node_name.unwrap()).await?;
//! # Ok(()) }
//! ```
//!
//! The kit runs the `skiff` program from the `PATH`, or else the words in `$SKIFF`. Real nodes need root, which
//! `SKIFF="sudo skiff"` gives to the cluster and not to the test.
//!
//! A cluster is destroyed when it is dropped, and destroys itself if the test's process is killed.

mod explain;
mod faults;
mod program;
mod wait;

use std::ffi::OsStr;
use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

pub use k8s_openapi;
pub use kube;
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::program::Program;
pub use crate::wait::{Object, condition};

pub struct Cluster {
    program: Program,
    client: kube::Client,
    patience: Duration,
}

impl Cluster {
    /// With real containers on this many nodes, which can pull images.
    pub async fn start(nodes: usize) -> Result<Self> {
        Self::with_options(["--nodes", &nodes.to_string()]).await
    }

    /// With nodes that only pretend to run pods. It needs no root.
    pub async fn simulated(nodes: usize) -> Result<Self> {
        Self::with_options(["--runtime", "sim", "--nodes", &nodes.to_string()]).await
    }

    /// With any options of `skiff up`, such as `["-f", "cluster.yaml"]` or `["--loops-off", "deployment"]`.
    pub async fn with_options(options: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(1);
        let process = std::process::id().to_string();
        let program = Program::for_cluster(format!("test-{process}-{}", COUNT.fetch_add(1, Ordering::Relaxed)));
        let mut up = program.command(["up", "--bound-to", &process]);
        up.args(options);
        Program::finish(up, b"").await?;

        let kubeconfig = Kubeconfig::from_yaml(&program.run(["kubeconfig"]).await?)?;
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        // It is on the loopback, whatever HTTPS_PROXY says.
        config.proxy_url = None;
        Ok(Self { program, client: config.try_into()?, patience: Duration::from_secs(60) })
    }

    /// How long a wait may take. It is 60 seconds at first.
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// The administrator's.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// The text of the administrator's kubeconfig, for programs that the test starts.
    pub async fn kubeconfig(&self) -> Result<String> {
        self.skiff(["kubeconfig"]).await
    }

    /// Creates or updates the objects in YAML or JSON. A definition may come just before objects of its kind.
    pub async fn apply(&self, manifests: &str) -> Result<()> {
        Program::finish(self.program.command(["apply", "--force-conflicts", "-f", "-"]), manifests.as_bytes())
            .await
            .map(drop)
    }

    /// The same for a file, or for the files in a folder.
    pub async fn apply_path(&self, path: impl AsRef<Path>) -> Result<()> {
        self.skiff(["apply".as_ref(), "--force-conflicts".as_ref(), "-f".as_ref(), path.as_ref().as_os_str()])
            .await
            .map(drop)
    }

    /// Takes an archive's path, or a name in Docker or Podman. Gives the names that pods must use.
    pub async fn load_image(&self, image: impl AsRef<OsStr>) -> Result<Vec<String>> {
        let names = self.skiff(["image".as_ref(), "load".as_ref(), "--".as_ref(), image.as_ref()]).await?;
        Ok(names.lines().map(str::to_owned).collect())
    }

    /// Runs any command of `skiff` on this cluster, and gives its output.
    pub async fn skiff(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String> {
        self.program.run(words).await
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// It reads the same from `unwrap` as from `{}`, so that a failed test shows whole lines.
pub struct Error(String);

impl std::error::Error for Error {}

macro_rules! convert {
    ($($cause:ty),*) => {$(
        impl From<$cause> for Error {
            fn from(cause: $cause) -> Self {
                Self(cause.to_string())
            }
        }
    )*};
}
convert!(kube::Error, kube::config::KubeconfigError, std::io::Error);

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
