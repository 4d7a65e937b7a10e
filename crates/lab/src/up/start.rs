//! Starts the supervisor, or tells the one that runs of the change.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use rustix::process::Signal;
use skiff_network::Netlink;

use super::{Change, Up, files};
use crate::node::Runtime;
use crate::orders::Line;
use crate::processes::{self, INIT, Role, SKIFF, SUPERVISOR};
use crate::settings::Settings;
use crate::{cgroups, checks, home, problem};

/// Below the ports that the kernel gives to outgoing connections, one of which might hold ours while we are down.
const PORTS: Range<u16> = 20000..30000;

impl Up {
    pub(super) async fn start_supervisor(&mut self) -> Result<Line> {
        let running = self.cluster.processes()?;
        let Some(before) = &self.before else {
            self.change = Change::Started;
            let listener = self.take_addresses().await?;
            return self.replace_supervisor(&self.settings, listener).await;
        };
        let (new_nodes, is_supervised) = (self.new_nodes(), running.iter().any(|it| it.is(SUPERVISOR)));
        // An earlier node of the same name may have been removed only in part.
        match is_supervised {
            true => self.forget_new_nodes().await?,
            false => new_nodes.iter().try_for_each(|node| self.cluster.remove_folder(&node.folder()))?,
        }

        let (nodes, kubeconfigs) = (before.nodes.clone(), before.kubeconfigs.clone());
        if is_supervised && *before == (Settings { nodes, kubeconfigs, ..self.settings.clone() }) {
            let mut real = new_nodes.into_iter().filter(|node| node.is_real());
            real.try_for_each(|node| files::write_node(&self.cluster, &self.settings, node))?;
            self.change = Change::Reloaded;
            return Line::reload(&self.cluster, &self.settings).await;
        }
        self.change = if running.is_empty() { Change::Started } else { Change::Replaced };
        self.replace_supervisor(&self.settings, None).await
    }

    /// Chooses a new cluster's port and subnets, and saves them before another `up` can look.
    async fn take_addresses(&mut self) -> Result<Option<TcpListener>> {
        if !self.settings.has_control_plane() {
            return Ok(None);
        }
        let (routes, _choosing) = (Netlink::open()?.destinations().await?, self.home.lock()?);
        // Spreads the clusters of different homes, so that they rarely want the same.
        let seed = self.cluster.id.bytes().fold(0, |seed: usize, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        let others = self.home.all_settings();
        match checks::free_subnets(&routes, &others, seed) {
            chosen if self.settings.needs_root() => self.settings.subnets = Some(chosen?),
            // It may gain real nodes, and its Services must then have addresses that the host can route.
            chosen => self.settings.subnets = chosen.ok().filter(|_| self.settings.runtime == Runtime::Containerd),
        }
        let ports = PORTS.cycle().skip(seed % PORTS.len()).take(PORTS.len());
        let mut free = ports.filter(|&port| others.iter().all(|other| other.port != port));
        let listener = free.find_map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()).ok_or_else(|| {
            problem("cannot listen on any port of 127.0.0.1", "see that the loopback link is up: `ip link set lo up`")
        })?;
        self.settings.port = listener.local_addr()?.port();
        self.cluster.save(&self.settings)?;
        Ok(Some(listener))
    }

    /// The new one adopts the nodes that still run. `listener` is that of a cluster whose settings were just saved.
    pub(super) async fn replace_supervisor(&self, settings: &Settings, listener: Option<TcpListener>) -> Result<Line> {
        let (cluster, id, owner) = (&self.cluster, &self.cluster.id, self.cluster.owner.uid);
        if self.change == Change::Replaced {
            // Asked politely, the supervisor would take the nodes with it.
            processes::stop(id, owner, Signal::KILL, |process| process.is(SUPERVISOR)).await?;
            let is_wanted = |name: &String| settings.node(name).is_ok_and(|node| node.has_power());
            processes::stop(id, owner, Signal::TERM, |process| !process.is(INIT)).await?;
            processes::stop(id, owner, Signal::KILL, |init| !init.role.node.as_ref().is_some_and(is_wanted)).await?;
            // A snapshot may have been under way.
            cgroups::set_frozen(id, false);
        } else if self.before.is_none() {
            // They are left from a cluster of this name whose folder was deleted.
            processes::stop(id, owner, Signal::KILL, |_| true).await?;
        }
        let listener = match listener {
            None => {
                cluster.save(settings)?;
                settings.has_control_plane().then(|| checks::listen(settings.server())).transpose()?
            }
            fresh => fresh,
        };
        files::write_all(cluster, settings)?;
        if settings.needs_root() {
            cgroups::make_room_in_container()?;
        }

        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Role::new(None, SUPERVISOR).command(id, &cluster.at("."), SKIFF)?;
        command.args([SUPERVISOR, id, cluster.name.as_str()]).current_dir(cluster.at("."));
        command.env("SKIFF_HOME", home::absolute()?);
        // As standard input, the listener queues requests from this moment on.
        listener.map(|listener| command.stdin(OwnedFd::from(listener)));
        command.stdout(OwnedFd::from(theirs)).spawn().context("cannot start the supervisor")?;
        ours.set_nonblocking(true)?;
        Ok(Line::new(cluster, ours.try_into()?))
    }
}
