//! The command lines of the processes that a cluster has once.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::Result;
use command_fds::{CommandFdExt, FdMapping};
use tokio::process::{Child, Command};
use tokio::task::spawn_local;

use super::Supervisor;
use super::hub::{Hub, UPLINK};
use crate::cluster::SOCKETS;
use crate::machine;
use crate::namespaces::in_network_of;
use crate::processes::{APISERVER, Role};

impl Supervisor {
    pub(super) fn start_control_plane(&'static self) -> Result<()> {
        let mut listeners = vec![std::io::stdin().as_fd().try_clone_to_owned()?];
        if let Some(hub) = self.hub.get() {
            listeners.push(hub.listen(self.settings.server_in_hub()?)?);
            listeners.push(hub.listen((hub.subnets.api_service(), 443).into())?);
        }
        self.keep(APISERVER, move |role| self.apiserver(role, &listeners));
        if !self.settings.loops_off.contains("scheduler") {
            self.keep("scheduler", |role| Ok(self.client(role)?.spawn()?));
        }
        self.keep("controller-manager", |role| self.controller_manager(role));
        if let Some(hub) = self.hub.get() {
            self.keep("gateway", |role| self.gateway(role, hub));
            if self.settings.uplink {
                self.keep("pasta", |role| self.uplink(role, hub));
            }
        }
        Ok(())
    }

    pub(super) fn start_joins(&'static self, hub: &'static Hub) {
        self.keep("joins", |role| {
            Ok(self.client(role)?.arg(hub.subnets.all().to_string()).stdin(hub.namespace.try_clone()?).spawn()?)
        });
    }

    fn keep(&'static self, component: &str, start: impl Fn(&Role) -> Result<Child> + 'static) {
        let role = Role::new(None, component);
        spawn_local(async move { self.keep_running(&role, || start(&role)).await });
    }

    fn apiserver(&self, role: &Role, listeners: &[OwnedFd]) -> Result<Child> {
        let inherit =
            |(listener, child_fd): (&OwnedFd, _)| Ok(FdMapping { parent_fd: listener.try_clone()?, child_fd });
        let (mut command, settings) = (self.skiff(role)?, &self.settings);
        command.args(["--data-dir", "store", "--pki-dir", "pki", "--socket-dir", SOCKETS]);
        command.args(settings.subnets.map(|subnets| format!("--service-addresses={}", subnets.services())));
        command.args(settings.evict_seconds.map(|seconds| format!("--toleration-seconds={seconds}")));
        if self.hub.get().is_some() {
            command.arg(format!("--advertise={}", settings.server_in_hub()?));
        }
        if !settings.audit_policy.is_empty() {
            command.args(["--audit-policy", "audit-policy.yaml", "--audit-log", "logs/audit.log"]);
        }
        command.fd_mappings(listeners.iter().zip(3..).map(inherit).collect::<Result<_>>()?)?;
        Ok(command.env("LISTEN_FDS", listeners.len().to_string()).env_remove("LISTEN_PID").spawn()?)
    }

    fn controller_manager(&self, role: &Role) -> Result<Child> {
        let mut command = self.client(role)?;
        command.args(["--pki-dir", "pki"]);
        command.args(self.hub.get().map(|hub| format!("--load-balancer-addresses={}", hub.subnets.load_balancers())));
        command.args(self.settings.notice_seconds.map(|seconds| format!("--node-grace-seconds={seconds}")));
        command.args(self.settings.autoscale_seconds.map(|seconds| format!("--autoscale-seconds={seconds}")));
        Ok(command.args(self.settings.loops_off.iter().map(|name| format!("--loops-off={name}"))).spawn()?)
    }

    fn gateway(&self, role: &Role, Hub { namespace, subnets, .. }: &Hub) -> Result<Child> {
        let mut gateway = self.client(role)?;
        gateway.args(["--pki-dir", "pki", "--service-rules"]);
        gateway.args([format!("--cluster-dns={}", subnets.dns()), format!("--ingress-address={}", subnets.ingress())]);
        gateway.args(self.settings.uplink.then(|| format!("--upstream-dns={}:53", subnets.hub().addr())));
        in_network_of(namespace, || Ok(gateway.spawn()?))
    }

    /// pasta turns the hub's packets into ordinary sockets of the host, so the host's firewall needs no rule.
    fn uplink(&self, role: &Role, hub: &Hub) -> Result<Child> {
        let (address, gateway) = (hub.subnets.hub_toward_uplink(), hub.subnets.uplink_gateway());
        let mut pasta = self.command(role, machine::program("pasta")?)?;
        pasta.args(["--foreground", "--quiet", "--ipv4-only", "--config-net", "--ns-ifname", UPLINK]);
        // The hub has no name in the file system, and pasta gives up the right to open another's descriptors.
        pasta.stdin(hub.namespace.try_clone()?);
        pasta.args(["--netns", "/proc/self/fd/0", "--netns-only", "--no-netns-quit"]);
        pasta.args(["--address", &address.addr().to_string(), "--netmask", &address.prefix_len().to_string()]);
        pasta.args(["--gateway", &gateway.addr().to_string()]);
        // It must stay root to enter the hub, forward no port either way, and keep the host's loopback closed.
        pasta.args(["--runas", "0", "-t", "none", "-u", "none", "-T", "none", "-U", "none", "--no-map-gw"]);
        Ok(pasta.spawn()?)
    }

    /// A component that calls the API server under its own name.
    fn client(&self, role: &Role) -> Result<Command> {
        let mut command = self.skiff(role)?;
        command.arg(format!("--kubeconfig=pki/{}.kubeconfig", role.component));
        Ok(command)
    }
}
