//! Keeps one real node running: its namespaces, its link, its containerd and its agent.

use std::convert::Infallible;
use std::os::fd::AsFd;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow};
use ipnet::Ipv4Net;
use rustix::process::Signal;
use skiff_network::Netlink;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixDatagram;
use tokio::process::{Child, Command};

use super::hub::become_router;
use super::restarts::ended;
use super::{PROXY_VARIABLES, Supervisor, relay};
use crate::namespaces::{NODE, in_network_of, in_new, in_node};
use crate::node::{FOLDER, Node};
use crate::orders::Report;
use crate::processes::{self, AGENT, INIT, Process, Role};
use crate::settings::{Place, Tunnel};
use crate::user::User;
use crate::{cgroups, image_cache, images, machine};

/// containerd says here that it is ready, as it would to systemd.
const NOTIFY_SOCKET: &str = "/run/containerd.notify";
const LINK: &str = "eth0";

impl Supervisor {
    /// `survivor` is the node's first process, if that runs already.
    pub(super) async fn real_node(&self, node: Node, mut survivor: Option<Process>) -> Infallible {
        let role = Role::new(Some(&node.name), INIT);
        self.keep_trying(&role, async || {
            let init = match survivor.take() {
                Some(init) => init,
                None => self.boot(&role, &node).await?,
            };
            tokio::select! {
                biased;
                _ = init.exited() => Err(anyhow!("it was killed, and the node's containers with it")),
                Err(error) = self.run_node(&node, &init) => {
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
        command.args([&node.name, &self.settings.subnets()?.hub().addr().to_string()]);
        command.arg(serde_json::to_string(&node.traits.folders)?).current_dir(node.folder()).stdout(Stdio::piped());
        let mut child = in_new(NODE, || Ok(command.spawn()?))?;
        drop(command);

        let init = child.id().and_then(|pid| Process::open(role.clone(), pid));
        let mut lines = BufReader::new(child.stdout.take().context("it has no output")?).lines();
        let (Some(init), Some(_)) = (init, lines.next_line().await?) else {
            return Err(ended(role, child.wait().await?));
        };
        self.report(&Report::Started(role.clone()));
        Ok(init)
    }

    /// If this is dropped, containerd and the agent are killed, and containers are not.
    async fn run_node(&self, node: &Node, init: &Process) -> Result<Infallible> {
        self.plug_in(node, init).await?;
        let mut services = relay::to_host_loopback(init, &self.settings)?;
        services.spawn(image_cache::serve(&self.settings, node, init)?);
        let _ = std::fs::remove_file(init.at(NOTIFY_SOCKET));
        let notify = UnixDatagram::bind(init.at(NOTIFY_SOCKET))?;

        let containerd = async {
            let role = Role::new(Some(&node.name), "containerd");
            self.keep_running(&role, || start_in(init, &mut self.containerd(&role)?)).await
        };
        let agent = async {
            notify.recv(&mut [0; 64]).await?;
            // Unread, the socket would fill up and hold a later containerd back.
            drop(notify);
            images::catch_up(".".as_ref(), &self.settings, node, init).await?;
            let role = Role::new(Some(&node.name), AGENT);
            Ok(self.keep_running(&role, || start_in(init, &mut self.agent(&role, node)?)).await)
        };
        tokio::select! {
            never = containerd => Ok(never),
            outcome = agent => outcome,
        }
    }

    /// Gives a node its link and routes, in place of any that it had. On a joined machine that link is a tunnel.
    async fn plug_in(&self, node: &Node, init: &Process) -> Result<()> {
        let ((namespace, links), subnets) = (in_network_of(init, become_router)?, self.settings.subnets()?);
        links.remove(LINK).await?;
        if let Place::Elsewhere(Tunnel { machine, id }) = self.settings.place {
            self.leave_tunnel().await?;
            self.tunnel_end.replace(Some(links.clone()));
            Netlink::open()?.add_vxlan(LINK, namespace.as_fd(), id, machine, self.settings.mtu()).await?;
        } else {
            self.hub.get().context("there is no hub")?.plug_in(node, LINK, &namespace).await?;
        }
        links.bring_up("lo").await?;
        links.configure(LINK, subnets.node(node.number)).await?;
        Ok(links.route(Ipv4Net::default(), subnets.hub().addr()).await?)
    }

    /// Comes before a power cut, or the kernel would say goodbye on each of the node's connections.
    pub(super) async fn unplug(&self, node: &Node) -> Result<()> {
        if let Some(hub) = self.hub.get() { hub.unplug(node).await } else { self.leave_tunnel().await }
    }

    /// A dead node's namespace can linger for minutes, and its tunnel would keep the next boot from making one.
    pub(super) async fn leave_tunnel(&self) -> Result<()> {
        let Some(links) = self.tunnel_end.take() else { return Ok(()) };
        Ok(links.remove(LINK).await?)
    }

    pub(super) async fn power_off(&self, node: &Node) -> Result<()> {
        cgroups::thaw_all(&self.cgroup(node));
        let is_its = |process: &Process| process.role.node.as_ref() == Some(&node.name);
        processes::stop(&self.id, User::current().uid, Signal::KILL, is_its).await?;
        cgroups::remove(&self.cgroup(node))
    }

    fn containerd(&self, role: &Role) -> Result<Command> {
        let mut command = self.command(role, machine::node_program(&self.settings, "containerd")?)?;
        command.args(["--config", &format!("{FOLDER}/containerd.toml")]);
        command.env("NOTIFY_SOCKET", NOTIFY_SOCKET).env("PATH", machine::node_path(&self.settings));
        // Both lead into the host's /run, or to a folder that the node may not see.
        command.env_remove("XDG_RUNTIME_DIR").env_remove("TMPDIR");

        let exempt = std::env::var("NO_PROXY").or(std::env::var("no_proxy")).unwrap_or_default();
        command.env("NO_PROXY", format!("{},{exempt}", self.settings.subnets()?.all()));
        for variable in PROXY_VARIABLES.iter().filter(|_| self.settings.offline) {
            command.env_remove(variable);
        }
        Ok(command)
    }

    fn agent(&self, role: &Role, node: &Node) -> Result<Command> {
        let (mut command, subnets) = (self.skiff(role)?, self.settings.subnets()?);
        let options = [
            ("node-name", node.name.clone()),
            ("address", subnets.node(node.number).addr().to_string()),
            ("pod-cidr", subnets.pods(node.number).to_string()),
            ("kubeconfig", format!("{FOLDER}/kubeconfig")),
            ("pki-dir", FOLDER.into()),
            ("loaded-images", format!("{FOLDER}/{}", images::LOADED_NAMES)),
            ("cgroup-parent", format!("/{}", self.cgroup(node))),
            ("cluster-dns", subnets.dns().to_string()),
            ("ingress-address", subnets.ingress().to_string()),
            ("size", serde_json::to_string(&node.traits.size)?),
        ];
        command.args(options.map(|(name, value)| format!("--{name}={value}")));
        command.args(node.traits.taints.iter().map(|taint| format!("--taint={taint}")));
        command.args(self.settings.min_free.iter().map(|(name, amount)| format!("--min-free-{name}={amount}")));
        command.args((!self.settings.has_control_plane()).then_some("--joined"));
        Ok(command)
    }

    fn cgroup(&self, node: &Node) -> String {
        format!("{}/{}", self.id, node.name)
    }
}

fn start_in(init: &Process, command: &mut Command) -> Result<Child> {
    in_node(init, || Ok(command.kill_on_drop(true).spawn()?))
}
