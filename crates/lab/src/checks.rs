//! What a cluster needs of the machine. `up` stops at the first check that fails, and `doctor` shows them all.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;

use anyhow::Result;
use ipnet::Ipv4Net;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::mount::{MountFlags, mount};
use rustix::process::{Resource, getrlimit};
use rustix::thread::UnshareFlags;
use skiff_network::Subnets;

use crate::cluster::DRAFT;
use crate::settings::Settings;
use crate::user::User;
use crate::{machine, namespaces, problem, processes};

const OR_SIMULATE: &str = "or run without containers: `skiff up --runtime sim`";

pub fn root() -> Result<()> {
    let refusal = || problem("running containers needs root", format!("run this command with sudo, {OR_SIMULATE}"));
    User::current().is_root().then_some(()).ok_or_else(refusal)
}

pub fn programs(settings: &Settings) -> Result<()> {
    let (names, mut packages): (Vec<_>, Vec<_>) = machine::missing(settings).into_iter().unzip();
    if names.is_empty() {
        return Ok(());
    }
    packages.dedup();
    let alternative = if names == ["pasta"] { "or do without an uplink: `skiff up --offline`" } else { OR_SIMULATE };
    Err(problem(
        format!("this machine lacks {}", names.join(", ")),
        format!("run `sudo apt install {}`, {alternative}", packages.join(" ")),
    ))
}

pub fn shared_folders(settings: &Settings) -> Result<()> {
    let mut all = settings.nodes.iter().flat_map(|node| node.traits.folders.iter().map(|it| (&node.name, &it.host)));
    all.find(|(_, folder)| folder.try_exists().is_ok_and(|exists| !exists)).map_or(Ok(()), |(node, folder)| {
        let help =
            "make it again, even empty or as a link; once the cluster is up, `skiff node rm` can remove the node";
        Err(problem(format!("{node} shares {}, which is gone", folder.display()), help))
    })
}

/// A simulated node has two sockets in the fleet, and a real one about ten files in the supervisor.
pub fn open_files(settings: &Settings) -> Result<()> {
    let needed = 100 + settings.nodes.iter().map(|node| if node.is_real() { 10 } else { 2 }).sum::<u64>();
    match getrlimit(Resource::Nofile).maximum {
        Some(most) if most < needed => Err(problem(
            format!("{} nodes need {needed} open files, and this shell may have {most}", settings.nodes.len()),
            "raise the limit that `ulimit -Hn` shows, or ask for fewer nodes",
        )),
        _ => Ok(()),
    }
}

/// A node's containerd and its agent each watch a folder. The kernel does not say how much is left, so we try.
pub fn inotify(new_nodes: usize) -> Result<()> {
    let lacking = |what, setting, value| {
        let help = format!("run `sudo sysctl fs.inotify.{setting}={value}`, or stop the programs that hold them");
        problem(format!("this machine has too few inotify {what} left for {new_nodes} more nodes"), help)
    };
    processes::allow_many_files()?;
    let instances: Result<Vec<_>, _> = (0..2 * new_nodes).map(|_| inotify::init(CreateFlags::CLOEXEC)).collect();
    let instances = instances.map_err(|_| lacking("instances", "max_user_instances", 8192))?;
    let watched = instances.iter().try_for_each(|it| inotify::add_watch(it, "/", WatchFlags::DELETE_SELF).map(drop));
    // The kernel takes its time over each, but frees the watch at once.
    instances.iter().for_each(|instance| _ = inotify::remove_watch(instance, 1));
    watched.map_err(|_| lacking("watches", "max_user_watches", 524_288))
}

/// Enough to start with. What pods need beyond that is the matter of eviction.
pub fn disk(folder: &Path, shown_as: &Path, new_nodes: usize) -> Result<()> {
    let disk = rustix::fs::statvfs(folder)?;
    let (free, needed) = ((disk.f_bavail * disk.f_frsize) >> 20, 8 + 16 * new_nodes as u64);
    if free >= needed {
        return Ok(());
    }
    Err(problem(
        format!("the disk of {} has {free} MB free, and this needs {needed}", shown_as.display()),
        "make room (`skiff list` shows clusters, and `skiff image prune` empties the cache), or set SKIFF_HOME",
    ))
}

/// Mounts an overlay where nobody else sees it: the kernel alone knows which file systems it takes.
pub fn holds_overlays(folder: &Path) -> Result<bool> {
    let trial = tempfile::TempDir::with_prefix_in(DRAFT, folder)?;
    namespaces::in_new(UnshareFlags::FS, || {
        // The working folder comes along into the new mount namespace, as an open folder would not.
        std::env::set_current_dir(&trial)?;
        ["lower", "upper", "work"].into_iter().try_for_each(fs::create_dir)?;
        namespaces::in_new(UnshareFlags::NEWNS, || {
            // Unless it is volatile, an overlay syncs the whole file system as it goes.
            let options = c"lowerdir=lower,upperdir=upper,workdir=work,volatile";
            Ok(mount("overlay", "lower", "overlay", MountFlags::empty(), options).is_ok())
        })
    })
}

pub fn has_default_route(routes: &[Ipv4Net]) -> bool {
    routes.iter().any(|route| route.prefix_len() == 0)
}

/// That the host can still route to a cluster that has been down.
pub fn own_subnets(subnets: Subnets, id: &str, routes: &[Ipv4Net]) -> Result<()> {
    let is_linked = fs::read_to_string("/proc/self/net/dev")?.contains(&format!("{id}:"));
    subnets.clash(routes).filter(|_| !is_linked).map_or(Ok(()), |route| {
        Err(problem(
            format!("this machine now has a route to {route}, which overlaps the cluster's {}", subnets.all()),
            "stop the VPN, container network or cluster that made the route, or destroy this cluster",
        ))
    })
}

/// Stopped clusters have no routes, but will want their subnets back.
pub fn free_subnets(routes: &[Ipv4Net], others: &[Settings], seed: usize) -> Result<Subnets> {
    let kept = others.iter().filter_map(|other| Some(other.subnets?.all()));
    Subnets::free(&routes.iter().copied().chain(kept).collect::<Vec<_>>(), seed).ok_or_else(|| {
        problem("every private /16 is in use", format!("destroy a cluster or leave the VPN, {OR_SIMULATE}"))
    })
}

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).map_err(|error| {
        let help = match error.kind() {
            std::io::ErrorKind::AddrNotAvailable => "use an address that `ip address` shows".into(),
            _ => format!("stop what uses that port; `ss -ltnp sport = {}` names it", address.port()),
        };
        problem(format!("cannot listen on {address}: {error}"), help)
    })
}
