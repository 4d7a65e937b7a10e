//! `doctor`: whether this machine can run the named cluster, or else a new one, with the remedy for all that it lacks.

use std::process::Command;

use anyhow::Result;
use skiff_network::Netlink;

use crate::cluster::{Cluster, Name};
use crate::home::Home;
use crate::options::UpOptions;
use crate::processes::SUPERVISOR;
use crate::settings::{Place, Settings};
use crate::user::User;
use crate::{block_on, cgroups, checks, machine, problem};

pub enum Finding {
    Good(String),
    /// Worth knowing, but no obstacle.
    Note(String),
    Bad(anyhow::Error),
}

pub fn examine(name: &Name) -> Result<Vec<Finding>> {
    let home = Home::open()?;
    let cluster = Cluster::open(&home, name)?.filter(Cluster::has_settings);
    let routes = block_on(async { Ok(Netlink::open()?.destinations().await?) })?;
    let settings = match &cluster {
        Some(cluster) => cluster.settings()?,
        None => {
            let uplink = checks::has_default_route(&routes);
            Settings { uplink, ..UpOptions::default().settings(name, None)? }
        }
    };
    let runs = cluster.as_ref().map(|it| it.process(SUPERVISOR, None)).transpose()?.flatten().is_some();
    let to_start = if runs { 0 } else { settings.real_nodes().count() };

    let mut findings = vec![
        judge("The disk has room", checks::disk(&home.path, &home.path, to_start)),
        judge("The limit on open files is high enough", checks::open_files(&settings)),
    ];
    if cluster.is_some() && !runs {
        let api = settings.has_control_plane().then(|| settings.server());
        for address in api.into_iter().chain(settings.ports.iter().map(|port| port.on_host().into())) {
            findings.push(judge(&format!("The port {address} is free"), checks::listen(address).map(drop)));
        }
    }
    if settings.needs_root() {
        findings.extend([kernel(), judge("The programs for real nodes are installed", checks::programs(&settings))]);
        findings.extend(containerd(&settings));
        findings.extend(checks::shared_folders(&settings).err().map(Finding::Bad));
        findings.extend(as_root(&home, to_start));
    }
    findings.extend(match (&cluster, settings.place) {
        (None, _) => Some(judge("A /16 is free", checks::free_subnets(&routes, &home.all_settings(), 0).map(drop))),
        (Some(cluster), Place::Hub) => Some(judge(
            "No route overlaps the cluster's",
            checks::own_subnets(settings.subnets()?, &cluster.id, &routes),
        )),
        _ => None,
    });
    if machine::program("kubectl").is_err() {
        findings.push(Finding::Note("kubectl is not installed; `skiff get` and `skiff apply` do for a start".into()));
    }
    Ok(findings)
}

fn judge(claim: &str, outcome: Result<()>) -> Finding {
    outcome.map_or_else(Finding::Bad, |()| Finding::Good(claim.into()))
}

fn kernel() -> Finding {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    match version(&release) >= vec![5, 10] {
        true => Finding::Good(format!("Linux {release}, with cgroup {}", if cgroups::is_v2() { "v2" } else { "v1" })),
        false => Finding::Bad(problem(format!("Linux {release} is too old"), "real nodes need 5.10 or later")),
    }
}

fn containerd(settings: &Settings) -> Option<Finding> {
    let output = Command::new(machine::node_program(settings, "containerd").ok()?).arg("--version").output().ok()?;
    let release = String::from_utf8_lossy(&output.stdout).split_whitespace().nth(2)?.to_owned();
    Some(match version(release.trim_start_matches('v')) >= vec![1, 6] {
        true => Finding::Good(format!("containerd {release}")),
        false => Finding::Bad(problem(
            format!("containerd {release} is too old"),
            "install 1.6 or later, or name one with --containerd",
        )),
    })
}

fn version(release: &str) -> Vec<u32> {
    release.split(|character: char| !character.is_ascii_digit()).map_while(|number| number.parse().ok()).collect()
}

fn as_root(home: &Home, to_start: usize) -> Vec<Finding> {
    if !User::current().is_root() {
        return vec![Finding::Note("Real nodes need root; `sudo skiff doctor` also checks what only root can".into())];
    }
    let overlays = match checks::holds_overlays(&home.at(".")) {
        Ok(true) => Finding::Good("Namespaces can be made, and the disk holds overlay layers".into()),
        Ok(false) => Finding::Note(format!(
            "{} cannot hold overlays, so each container gets a copy of its image; SKIFF_HOME on ext4, xfs or btrfs is faster",
            home.path.display()
        )),
        Err(error) => Finding::Bad(error),
    };
    vec![overlays, judge("There are inotify instances and watches to spare", checks::inotify(to_start))]
}
