//! Finds out, before anything starts, whether this machine can run the cluster.

use std::ffi::CString;
use std::fs;

use anyhow::Result;
use rustix::mount::{MountFlags, mount};
use rustix::process::{Resource, getrlimit};
use rustix::thread::UnshareFlags;
use skiff_network::{Netlink, Subnets};

use super::Up;
use crate::cluster::{Cluster, DRAFT};
use crate::user::User;
use crate::{kubeconfig, machine, namespaces, problem};

const OR_SIMULATE: &str = "or run without containers: `skiff up --runtime sim`";

impl Up {
    /// Settles the subnets and the uplink too. Gives a note for the user, which may be empty.
    pub(super) async fn check_machine(&mut self) -> Result<&'static str> {
        kubeconfig::check(&self.kubeconfig)?;
        if !self.settings.has_real_nodes() {
            check_open_files(self.settings.nodes)?;

            // It may gain real nodes, and its Services must then have addresses that the host can route.
            if self.before.is_none() && self.settings.runtime == crate::settings::Runtime::Containerd {
                let _ = self.choose_subnets(Netlink::open()?.destinations().await?);
            }
            return Ok("");
        }
        if self.settings.nodes > Subnets::MAX_NODES {
            let what = format!("a cluster has at most {} real nodes", Subnets::MAX_NODES);
            return Err(problem(what, format!("ask for fewer, {OR_SIMULATE}")));
        }
        let routes = Netlink::open()?.destinations().await?;
        let has_way_out = routes.iter().any(|route| route.prefix_len() == 0);
        self.settings.uplink = has_way_out && !self.settings.offline;
        check_programs(self.settings.uplink)?;
        self.check_root()?;
        check_overlay(&self.cluster)?;
        self.choose_subnets(routes)?;
        Ok(if has_way_out || self.settings.offline { "" } else { ": it has no default route, so nodes are offline" })
    }

    fn check_root(&self) -> Result<()> {
        if User::current().is_root() {
            return Ok(());
        }
        Err(match self.before {
            None => problem("running containers needs root", format!("run this command with sudo, {OR_SIMULATE}")),
            Some(_) => problem(
                format!("the cluster {} runs without root, and so cannot gain real nodes", self.cluster.name),
                format!("remove it with `{}`, or use another --name", self.cluster.name.command("destroy")),
            ),
        })
    }

    fn choose_subnets(&mut self, mut taken: Vec<ipnet::Ipv4Net>) -> Result<()> {
        if let Some(subnets) = self.settings.subnets {
            let is_linked = fs::read_to_string("/proc/self/net/dev")?.contains(&format!("{}:", self.cluster.id));
            return match subnets.clash(&taken).filter(|_| !is_linked) {
                None => Ok(()),
                Some(route) => Err(problem(
                    format!("this machine now has a route to {route}, which overlaps the cluster's {}", subnets.all()),
                    "stop the VPN, container network or cluster that made the route, or destroy this cluster",
                )),
            };
        }
        // Stopped clusters have no routes, but will want their subnets back.
        taken.extend(self.home.all_settings().iter().filter_map(|other| Some(other.subnets?.all())));
        let free = Subnets::free(&taken, self.seed()).ok_or_else(|| {
            problem("every private /16 is in use", format!("destroy a cluster or leave the VPN, {OR_SIMULATE}"))
        })?;
        self.settings.subnets = Some(free);
        Ok(())
    }

    /// Spreads clusters over ports and subnets, so that they rarely want the same.
    pub(super) fn seed(&self) -> usize {
        self.cluster.id.bytes().fold(0, |seed: usize, byte| seed.wrapping_mul(31).wrapping_add(byte.into()))
    }
}

/// Each simulated node listens on one socket, and is connected through another.
fn check_open_files(nodes: u16) -> Result<()> {
    let needed = 2 * u64::from(nodes) + 100;
    match getrlimit(Resource::Nofile).maximum {
        Some(most) if most < needed => Err(problem(
            format!("{nodes} simulated nodes need {needed} open files, and this shell may have {most}"),
            "raise the limit that `ulimit -Hn` shows, or ask for fewer nodes",
        )),
        _ => Ok(()),
    }
}

fn check_programs(uplink: bool) -> Result<()> {
    let (names, mut packages): (Vec<_>, Vec<_>) = machine::missing(uplink).into_iter().unzip();
    if names.is_empty() {
        return Ok(());
    }
    packages.dedup();
    let only_for_uplink = machine::missing(false).is_empty();
    let alternative = if only_for_uplink { "or do without an uplink: `skiff up --offline`" } else { OR_SIMULATE };
    Err(problem(
        format!("this machine lacks {}", names.join(", ")),
        format!("run `sudo apt install {}`, {alternative}", packages.join(" ")),
    ))
}

/// Mounts an overlay where nobody else sees it: the kernel alone knows which file systems it takes.
fn check_overlay(cluster: &Cluster) -> Result<()> {
    let trial = tempfile::TempDir::with_prefix_in(DRAFT, cluster.at("."))?;
    namespaces::in_new(UnshareFlags::FS, || {
        // The working folder comes along into the new mount namespace, as an open folder would not.
        std::env::set_current_dir(&trial)?;
        ["lower", "upper", "work"].into_iter().try_for_each(fs::create_dir)?;
        namespaces::in_new(UnshareFlags::NEWNS, || {
            // Unless it is volatile, an overlay syncs the whole file system as it goes.
            let options = CString::new("lowerdir=lower,upperdir=upper,workdir=work,volatile")?;
            mount("overlay", "lower", "overlay", MountFlags::empty(), options.as_c_str()).map_err(|error| {
                problem(
                    format!("{} cannot hold containers' overlay layers: {error}", cluster.path.display()),
                    "set SKIFF_HOME to a folder on ext4, xfs or btrfs (not on overlayfs, NFS or a shared folder)",
                )
            })
        })
    })
}
