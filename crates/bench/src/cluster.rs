//! A cluster under test: the commands that start and remove it, and the way to its API server.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde::Deserialize;
use tokio::signal::unix::{SignalKind, signal};

use crate::process::Process;

#[derive(clap::Args)]
pub struct Other {
    /// Its kubeconfig. With nothing else, the cluster is used as it runs, and only pods are measured
    #[arg(long = "other-kubeconfig", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// A shell command that makes it with $NODES nodes, and returns when they are Ready
    #[arg(long = "other-up", value_name = "COMMAND", requires_all = ["kubeconfig", "down"])]
    up: Option<String>,
    /// A shell command that removes it
    #[arg(long = "other-down", value_name = "COMMAND", requires = "up")]
    down: Option<String>,
    /// A shell command that stops its control plane, and keeps the data
    #[arg(long = "other-stop", value_name = "COMMAND", requires_all = ["up", "resume"])]
    stop: Option<String>,
    /// A shell command that starts it again, and returns when it is ready
    #[arg(long = "other-resume", value_name = "COMMAND", requires = "stop")]
    resume: Option<String>,
    /// A shell command that loads the image in $ARCHIVE onto its nodes
    #[arg(long = "other-load", value_name = "COMMAND", requires = "kubeconfig")]
    load: Option<String>,
    /// A shell command that prints "LABEL PID" for each process. A label ends in etcd, apiserver, scheduler,
    /// controllers, controller-manager, kubelet or proxy; others are left out
    #[arg(long = "other-pids", value_name = "COMMAND", requires = "up")]
    pids: Option<String>,
    /// The network namespace from which it is reached, such as /run/netns/NAME
    #[arg(long = "other-netns", value_name = "FILE", requires = "kubeconfig")]
    netns: Option<PathBuf>,
}

pub struct Cluster {
    pub name: &'static str,
    pub kubeconfig: PathBuf,
    up_and_down: Option<(String, String)>,
    stop_and_resume: Option<(String, String)>,
    load: Option<String>,
    listing: Option<Listing>,
    netns: Option<PathBuf>,
    environment: Vec<(&'static str, OsString)>,
}

enum Listing {
    SkiffStatus,
    Command(String),
}

impl Cluster {
    pub fn skiff(program: &Path, home: &Path) -> Self {
        let up =
            r#"exec "$SKIFF" up --offline --nodes "$NODES" --runtime "$RUNTIME" --kubeconfig "$SKIFF_HOME/kubeconfig""#;
        Self {
            name: "skiff",
            kubeconfig: home.join("kubeconfig"),
            up_and_down: Some((up.into(), r#""$SKIFF" destroy"#.into())),
            stop_and_resume: Some((r#""$SKIFF" down"#.into(), up.into())),
            load: Some(r#""$SKIFF" image load "$ARCHIVE""#.into()),
            listing: Some(Listing::SkiffStatus),
            netns: None,
            environment: vec![("SKIFF", program.into()), ("SKIFF_HOME", home.into())],
        }
    }

    pub fn other(Other { kubeconfig, up, down, stop, resume, load, pids, netns }: Other) -> Option<Self> {
        let (up_and_down, listing) = (up.zip(down), pids.map(Listing::Command));
        Some(Self {
            name: "the other cluster",
            kubeconfig: kubeconfig?,
            up_and_down,
            stop_and_resume: stop.zip(resume),
            load,
            listing,
            netns,
            environment: Vec::new(),
        })
    }

    /// Whether we make and remove it. If not, it is there already.
    pub fn is_ours_to_start(&self) -> bool {
        self.up_and_down.is_some()
    }

    pub fn is_skiff(&self) -> bool {
        matches!(self.listing, Some(Listing::SkiffStatus))
    }

    /// Makes the cluster, runs `work`, and removes the cluster whatever came of that.
    pub fn with_nodes(&self, nodes: usize, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.with(nodes, "containerd", work)
    }

    /// For skiff alone.
    pub fn with_simulated_nodes(&self, nodes: usize, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.with(nodes, "sim", work)
    }

    fn with(&self, nodes: usize, runtime: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
        ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
        let Some((up, down)) = &self.up_and_down else { return work() };
        self.shell(up, &[("NODES", nodes.to_string().into()), ("RUNTIME", runtime.into())])?;
        let outcome = work();
        outcome.and(self.shell(down, &[]).map(drop))
    }

    /// Stops a cluster without nodes and starts it again. Returns when the start began, if there is a way to do that.
    pub fn restart(&self) -> Result<Option<Instant>> {
        let Some((stop, resume)) = &self.stop_and_resume else { return Ok(None) };
        self.shell(stop, &[])?;
        let start = Instant::now();
        self.shell(resume, &[("NODES", "0".into()), ("RUNTIME", "containerd".into())])?;
        Ok(Some(start))
    }

    /// Runs a user's commands, with `$KUBECONFIG` set, and `$SKIFF` for skiff. Call it inside [`Self::reach`].
    pub fn run(&self, script: &str) -> Result<String> {
        self.shell(script, &[("KUBECONFIG", self.kubeconfig.clone().into())])
    }

    pub fn load(&self, archive: &Path) -> Result<()> {
        self.load.iter().try_for_each(|load| self.shell(load, &[("ARCHIVE", archive.into())]).map(drop))
    }

    /// Empty if there is no way to list them.
    pub fn processes(&self) -> Result<Vec<Process>> {
        let parse = |line: &str| {
            let (label, pid) = line.trim().rsplit_once(' ')?;
            Some(Process { label: label.trim().to_owned(), pid: pid.parse().ok()? })
        };
        match &self.listing {
            None => Ok(Vec::new()),
            Some(Listing::SkiffStatus) => Ok(self.skiff_status()?.map(|status| status.processes).unwrap_or_default()),
            Some(Listing::Command(command)) => {
                let output = self.shell(command, &[])?;
                let lines = output.lines().filter(|line| !line.trim().is_empty());
                lines.map(|line| parse(line).with_context(|| format!("expected LABEL PID, found {line:?}"))).collect()
            }
        }
    }

    /// None for the other cluster.
    pub fn skiff_status(&self) -> Result<Option<SkiffStatus>> {
        let Some(Listing::SkiffStatus) = self.listing else { return Ok(None) };
        Ok(Some(serde_json::from_str(&self.shell(r#""$SKIFF" status -o json"#, &[])?)?))
    }

    /// Runs `client` on a thread of its own, which can reach the API server.
    pub fn reach<T: Send>(&self, client: impl AsyncFnOnce() -> Result<T> + Send) -> Result<T> {
        let run = || {
            if let Some(path) = &self.netns {
                let namespace = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
                move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
            }
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(client())
        };
        std::thread::scope(|scope| scope.spawn(run).join()).map_err(|_| anyhow!("the client panicked"))?
    }

    fn shell(&self, script: &str, variables: &[(&'static str, OsString)]) -> Result<String> {
        let mut command = Command::new("sh");
        // In a group of its own, so that Ctrl-C does not leave a cluster half made.
        command
            .args(["-ec", script])
            .envs(self.environment.iter().chain(variables).cloned())
            .stdin(Stdio::null())
            .process_group(0);
        let output = command.output()?;
        ensure!(output.status.success(), "`{script}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

#[derive(Deserialize)]
pub struct SkiffStatus {
    pub id: String,
    pub processes: Vec<Process>,
}

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Makes Ctrl-C stop the run only when the cluster of the moment has been removed.
pub fn finish_cleanly_on_interrupt() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut interrupt = runtime.block_on(async { signal(SignalKind::interrupt()) })?;
    std::thread::spawn(move || {
        runtime.block_on(interrupt.recv());
        eprintln!("stopping after this step");
        INTERRUPTED.store(true, Ordering::Relaxed);
    });
    Ok(())
}
