//! The process that starts all others of a cluster, and starts again any that ends.
//!
//! It holds the API server's sockets, so a client that calls during a restart waits instead of being refused.

mod hub;
mod node;
mod relay;

use std::convert::Infallible;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use command_fds::{CommandFdExt, FdMapping};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, select_all};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use self::hub::Hub;
use crate::cluster::{METRICS, SETTINGS};
use crate::processes::{self, Role, SKIFF};
use crate::settings::Settings;
use crate::stop::stop_the_rest;
use crate::user::User;

const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A process that ran for this long was not failing to start, so its next pause is short again.
const STEADY: Duration = Duration::from_secs(5);
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];

#[derive(clap::Args, Debug)]
pub struct Options {
    id: String,
}

/// Starts in the cluster's folder, with the API server's loopback socket as standard input. Runs until SIGTERM.
pub fn main(Options { id }: Options) -> Result<()> {
    rustix::process::setsid().context("only `skiff up` can start a supervisor")?;
    // Files that a node makes get the modes that their makers ask for, whatever the user's habit.
    rustix::process::umask(0o022.into());
    // Our allocator turns huge pages off, and containers would inherit that.
    rustix::thread::disable_transparent_huge_pages(false)?;
    let supervisor = Supervisor { id, settings: Settings::read(Path::new(SETTINGS))? };
    crate::block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            Err(error) = supervisor.run() => report(&format!("{error:#}")),
            _ = terminate.recv() => {}
        }
        stop_the_rest(&supervisor.id, User::current()).await
    })
}

struct Supervisor {
    id: String,
    settings: Settings,
}

impl Supervisor {
    async fn run(&self) -> Result<Infallible> {
        let hub = if self.settings.has_real_nodes() { Some(Hub::build(self).await?) } else { None };
        let mut listeners = vec![std::io::stdin().as_fd().try_clone_to_owned()?];
        if let Some(hub) = &hub {
            listeners.push(hub.listen(self.settings.server_for_nodes())?);
            listeners.push(hub.listen((self.settings.subnets().api_service(), 443).into())?);
        }

        let balancers =
            hub.as_ref().map(|_| format!("--load-balancer-addresses={}", self.settings.subnets().load_balancers()));
        let for_controllers: Vec<_> = ["--pki-dir", "pki"].into_iter().chain(balancers.as_deref()).collect();
        let mut duties: Vec<LocalBoxFuture<Infallible>> = vec![self.apiserver(&listeners).boxed_local()];
        if let Some(hub) = &hub {
            let mut survivors = processes::find(&self.id, User::current().uid)?;
            for node in self.settings.each_node() {
                let init = Role::new(Some(&node.name), processes::INIT);
                let survivor = survivors.extract_if(.., |process| process.role == init).next();
                duties.push(self.real_node(hub, node, survivor).boxed_local());
            }
            duties.push(self.gateway(hub).boxed_local());
            duties.extend(self.settings.uplink.then(|| self.uplink(hub).boxed_local()));
        } else if self.settings.nodes > 0 {
            duties.push(self.simulated_nodes().boxed_local());
        }
        duties.push(self.control_loops("scheduler", &[]).boxed_local());
        duties.push(self.control_loops("controller-manager", &for_controllers).boxed_local());
        Ok(select_all(duties).await.0)
    }

    async fn apiserver(&self, listeners: &[OwnedFd]) -> Infallible {
        let role = Role::new(None, "apiserver");
        keep_running(&role, || {
            let inherit =
                |(listener, child_fd): (&OwnedFd, _)| Ok(FdMapping { parent_fd: listener.try_clone()?, child_fd });
            let mut command = self.skiff(&role)?;
            command.args(["--data-dir", "store", "--pki-dir", "pki", "--metrics-dir", METRICS]);
            command.args(self.settings.subnets.map(|subnets| format!("--service-addresses={}", subnets.services())));
            command.args(
                self.settings.has_real_nodes().then(|| format!("--advertise={}", self.settings.server_for_nodes())),
            );
            if !self.settings.audit_policy.is_empty() {
                command.args(["--audit-policy", "audit-policy.yaml", "--audit-log", "logs/audit.log"]);
            }
            command.fd_mappings(listeners.iter().zip(3..).map(inherit).collect::<Result<_>>()?)?;
            Ok(command.env("LISTEN_FDS", listeners.len().to_string()).env_remove("LISTEN_PID").spawn()?)
        })
        .await
    }

    async fn control_loops(&self, component: &str, options: &[&str]) -> Infallible {
        let role = Role::new(None, component);
        let kubeconfig = format!("pki/{component}.kubeconfig");
        keep_running(&role, || Ok(self.skiff(&role)?.args(["--kubeconfig", &kubeconfig]).args(options).spawn()?)).await
    }

    /// A command that runs one of skiff's own components, which never talk through a proxy.
    fn skiff(&self, role: &Role) -> Result<Command> {
        let mut command = self.command(role, SKIFF)?;
        for variable in PROXY_VARIABLES {
            command.env_remove(variable);
        }
        // An agent has a port, and serves its metrics there.
        command.envs(role.node.is_none().then(|| ("SKIFF_METRICS_SOCKET", format!("{METRICS}/{}", role.component))));
        command.arg(&role.component);

        Ok(command)
    }

    fn command(&self, role: &Role, program: impl AsRef<Path>) -> Result<Command> {
        role.command(&self.id, Path::new("."), program)
    }
}

async fn keep_running(role: &Role, start: impl Fn() -> Result<Child>) -> Infallible {
    keep_trying(role, async || Err(ended(role, start()?.wait().await?))).await
}

/// Reports each failure of `attempt`, and tries again after a pause that grows while it fails at once.
async fn keep_trying(role: &Role, mut attempt: impl AsyncFnMut() -> Result<Infallible>) -> Infallible {
    let mut pause = SHORTEST_PAUSE;
    loop {
        let started = Instant::now();
        let Err(error) = attempt().await;
        report(&format!("{role} failed: {error:#}"));
        pause = if started.elapsed() > STEADY { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
        tokio::time::sleep(pause).await;
    }
}

/// How a process ended, with its last words.
fn ended(role: &Role, how: impl std::fmt::Display) -> anyhow::Error {
    let log = read_end(&role.log()).unwrap_or_default();
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let last_words: String = lines[lines.len().saturating_sub(6)..].iter().flat_map(|line| ["\n  | ", line]).collect();
    anyhow!("{how}{last_words}")
}

fn read_end(path: &Path) -> std::io::Result<String> {
    let file = std::fs::File::open(path)?;
    let mut end = [0; 2048];
    let offset = file.metadata()?.len().saturating_sub(end.len() as u64);
    let length = std::os::unix::fs::FileExt::read_at(&file, &mut end, offset)?;
    Ok(String::from_utf8_lossy(&end[..length]).into_owned())
}

/// Tells the log, and `up` too if it is still there to hear.
fn report(failure: &str) {
    let _ = writeln!(std::io::stderr(), "{:.3} {failure}", jiff::Timestamp::now());
    let _ = writeln!(std::io::stdout(), "{}", serde_json::Value::from(failure));
}
