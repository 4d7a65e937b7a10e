//! Keeps one node running: its namespaces, its containerd and its agent.

use std::convert::Infallible;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixDatagram;
use tokio::process::{Child, Command};

use super::hub::Hub;
use super::{PROXY_VARIABLES, Supervisor, ended, keep_running, keep_trying, relay};
use crate::namespaces::{NODE, in_new, in_node};
use crate::processes::{INIT, Process, Role};
use crate::settings::Node;
use crate::{cgroups, images, machine};

/// Where a node sees its `skiff` folder.
const FOLDER: &str = "/var/lib/skiff";
/// containerd says here that it is ready, as it would to systemd.
const NOTIFY_SOCKET: &str = "/run/containerd.notify";

impl Supervisor {
    pub(super) async fn simulated_nodes(&self) -> Infallible {
        let role = Role::new(None, "fleet");
        let options = [format!("--nodes={}", self.settings.nodes), format!("--server={}", self.settings.server())];
        keep_running(&role, || Ok(self.skiff(&role)?.args(&options).args(["--pki-dir", "pki"]).spawn()?)).await
    }

    /// `survivor` is the node's first process, if it outlived an earlier supervisor; its containers then run on.
    pub(super) async fn real_node(&self, hub: &Hub, node: Node, mut survivor: Option<Process>) -> Infallible {
        let role = Role::new(Some(&node.name), INIT);
        keep_trying(&role, async || {
            let init = match survivor.take() {
                Some(init) => init,
                None => self.boot(&role, &node).await?,
            };
            tokio::select! {
                biased;
                _ = init.exited() => Err(anyhow!("it was killed, and the node's containers with it")),
                Err(error) = self.run_node(hub, &node, &init) => {
                    survivor = Some(init);
                    Err(error)
                }
            }
        })
        .await
    }

    async fn boot(&self, role: &Role, node: &Node) -> Result<Process> {
        cgroups::remove(&self.cgroup(node))?;
        let mut command = self.skiff(role)?;
        command.args([&node.name, &self.settings.subnets().hub().addr().to_string()]);
        command.current_dir(node.folder()).stdout(Stdio::piped());
        let mut child = in_new(NODE, || Ok(command.spawn()?))?;
        drop(command);

        let init = child.id().and_then(|pid| Process::open(role.clone(), pid));
        let mut lines = BufReader::new(child.stdout.take().context("it has no output")?).lines();
        match (init, lines.next_line().await?) {
            (Some(init), Some(_)) => Ok(init),
            _ => Err(ended(role, child.wait().await?)),
        }
    }

    /// If this is dropped, containerd and the agent are killed, and containers are not.
    async fn run_node(&self, hub: &Hub, node: &Node, init: &Process) -> Result<Infallible> {
        hub.connect(node, init).await?;
        let _relays = relay::to_host_loopback(init, &self.settings)?;
        let _ = std::fs::remove_file(init.at(NOTIFY_SOCKET));
        let notify = UnixDatagram::bind(init.at(NOTIFY_SOCKET))?;

        let containerd = async {
            let role = Role::new(Some(&node.name), "containerd");
            keep_running(&role, || start_in(init, &mut self.containerd(&role)?)).await
        };
        let agent = async {
            notify.recv(&mut [0; 64]).await?;
            // Unread, the socket would fill up and hold a later containerd back.
            drop(notify);
            images::catch_up(".".as_ref(), node, init).await?;
            let role = Role::new(Some(&node.name), "agent");
            let (pods, cgroup) = (format!("{FOLDER}/pods"), format!("/{}", self.cgroup(node)));
            let loaded = format!("{FOLDER}/{}", images::LOADED_NAMES);
            let [dns, ingress] = [hub.subnets.dns(), hub.subnets.ingress()].map(|address| address.to_string());
            let options = [
                ["--pod-dir", &pods],
                ["--cgroup-parent", &cgroup],
                ["--loaded-images", &loaded],
                ["--cluster-dns", &dns],
                ["--ingress-address", &ingress],
            ];
            let options = options.as_flattened();
            Ok(keep_running(&role, || start_in(init, self.agent(&role, node)?.args(options))).await)
        };
        tokio::select! {
            never = containerd => Ok(never),
            outcome = agent => outcome,
        }
    }

    fn containerd(&self, role: &Role) -> Result<Command> {
        let mut command = self.command(role, machine::program("containerd")?)?;
        command.args(["--config", &format!("{FOLDER}/containerd.toml")]);
        command.env("NOTIFY_SOCKET", NOTIFY_SOCKET).env("PATH", skiff_network::search_path());
        // Both lead into the host's /run, or to a folder that the node may not see.
        command.env_remove("XDG_RUNTIME_DIR").env_remove("TMPDIR");

        let exempt = std::env::var("NO_PROXY").or(std::env::var("no_proxy")).unwrap_or_default();
        command.env("NO_PROXY", format!("{},{exempt}", self.settings.subnets().all()));
        for variable in PROXY_VARIABLES.iter().filter(|_| self.settings.offline) {
            command.env_remove(variable);
        }
        Ok(command)
    }

    fn agent(&self, role: &Role, node: &Node) -> Result<Command> {
        let mut command = self.skiff(role)?;
        command.args(["--node-name", &node.name, "--address", &node.address.to_string()]);
        command.args(["--pod-cidr", &self.settings.subnets().pods(node.number).to_string()]);
        command.args(["--kubeconfig", &format!("{FOLDER}/kubeconfig"), "--pki-dir", FOLDER]);
        command.args(self.settings.min_free.iter().map(|(name, amount)| format!("--min-free-{name}={amount}")));
        Ok(command)
    }

    fn cgroup(&self, node: &Node) -> String {
        format!("{}/{}", self.id, node.name)
    }
}

fn start_in(init: &Process, command: &mut Command) -> Result<Child> {
    in_node(init, || Ok(command.kill_on_drop(true).spawn()?))
}
