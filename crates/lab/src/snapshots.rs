//! Snapshots: a cluster's objects and its nodes' disks, without the images, as a power cut would have left them.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use skiff_store::{Revision, latest_revision, skip_to};

use crate::cluster::{Cluster, Name};
use crate::home::Home;
use crate::node::{Node, State};
use crate::orders::{Line, Order};
use crate::processes::SUPERVISOR;
use crate::running::refuse_if_joined;
use crate::settings::Settings;
use crate::{Progress, block_on, problem, stop, unknown, up};

/// No snapshot can have this name.
const DRAFT: &str = "snapshots/.draft";
const NODES: &str = "nodes.json";

pub fn save(name: &Name, snapshot: &Name, may_replace: bool) -> Result<()> {
    let (cluster, folder) = (lock(name)?, folder(snapshot.as_str()));
    let (settings, exists) = (cluster.settings()?, cluster.at(&folder).exists());
    if exists && !may_replace {
        return Err(problem(
            format!("there is a snapshot named {snapshot} already"),
            "choose another name, or replace it with --force",
        ));
    }
    let is_supervised = cluster.process(SUPERVISOR, None)?.is_some();
    if settings.restoring.is_some() || (!is_supervised && !cluster.processes()?.is_empty()) {
        return Err(problem("the cluster is neither up nor down", format!("run `{}` first", name.command("up"))));
    }
    cluster.remove_folder(DRAFT)?;
    let draft = cluster.make_folder(DRAFT)?;
    let outcome = block_on(async {
        let _held = if is_supervised { Some(Line::order(&cluster, Order::Hold).await?) } else { None };
        copy(&cluster, &["store".into()], DRAFT)?;
        settings
            .real_nodes()
            .try_for_each(|node| copy_disk(&cluster, &node.folder(), &format!("{DRAFT}/{}", node.folder())))
    })
    .and_then(|()| {
        fs::write(draft.join(NODES), serde_json::to_vec(&settings.nodes)?)?;
        rustix::fs::syncfs(fs::File::open(&draft)?)?;
        let flags = if exists { RenameFlags::EXCHANGE } else { RenameFlags::empty() };
        Ok(renameat_with(CWD, &draft, CWD, cluster.at(folder), flags)?)
    });
    outcome.and(cluster.remove_folder(DRAFT))
}

/// Returns when the cluster runs again, with the nodes that it had then.
pub fn restore(name: &Name, snapshot: &Name, done: Progress) -> Result<()> {
    up::extend(lock(name)?, done, |cluster, settings| {
        let nodes = fs::read(cluster.at(existing(cluster, snapshot)?).join(NODES))?;
        settings.nodes = serde_json::from_slice(&nodes).context("the snapshot is damaged")?;
        settings.nodes.iter_mut().for_each(|node: &mut Node| node.state = State::On);
        settings.restoring = Some(snapshot.to_string());
        Ok(())
    })
}

/// Stops the cluster and replaces its data. Containers go too, as they know of what happened since.
pub(crate) async fn put_back(cluster: &Cluster, settings: &mut Settings, snapshot: &str) -> Result<()> {
    let (saved, [store, draft]) = (folder(snapshot), ["store", &format!("{DRAFT}/store")].map(|it| cluster.at(it)));
    // What is likeliest to fail comes first, while nothing has changed.
    cluster.remove_folder(DRAFT)?;
    cluster.make_folder(DRAFT)?;
    copy(cluster, &[Path::new(&saved).join("store")], DRAFT)?;
    let own = latest_revision(&draft).context("cannot read the snapshot's objects")?;
    cluster.save(settings)?;

    stop::stop(cluster).await?;
    // No revision may get a second meaning, also if the store that gave it out is damaged.
    let old = latest_revision(&store).map_or(own.0 + (1 << 40), |revision| revision.0);
    skip_to(&draft, Revision(old.max(own.0) + 1))?;
    renameat_with(CWD, &draft, CWD, &store, RenameFlags::EXCHANGE)?;
    cluster.remove_folder(DRAFT)?;
    cluster.remove_folder("nodes")?;
    // The `up` that finishes a restore may add nodes.
    let disks = settings.real_nodes().map(|node| (format!("{saved}/{}", node.folder()), node.folder()));
    disks.filter(|(from, _)| cluster.at(from).exists()).try_for_each(|(from, to)| copy_disk(cluster, &from, &to))?;
    settings.restoring = None;
    cluster.save(settings)
}

/// Each with the time at which it was saved, oldest first.
pub fn list(name: &Name) -> Result<Vec<(String, Timestamp)>> {
    let cluster = Home::find(name)?;
    cluster.check_owner()?;
    Ok(all(&cluster))
}

pub fn remove(name: &Name, snapshot: &Name) -> Result<()> {
    let cluster = lock(name)?;
    let is_needed = cluster.settings()?.restoring.as_deref() == Some(snapshot.as_str());
    ensure!(!is_needed, "its restore was cut short; `{}` finishes it", name.command("up"));
    // By way of the draft, so that half a snapshot never has a name.
    cluster.remove_folder(DRAFT)?;
    fs::rename(cluster.at(existing(&cluster, snapshot)?), cluster.at(DRAFT))?;
    cluster.remove_folder(DRAFT)
}

fn lock(name: &Name) -> Result<Cluster> {
    let cluster = Home::find(name)?;
    ensure!(cluster.lock()? && cluster.is_complete(), "the cluster {name} is gone, or was never up");
    refuse_if_joined(&cluster.settings()?)?;
    Ok(cluster)
}

fn folder(snapshot: &str) -> String {
    format!("snapshots/{snapshot}")
}

fn existing(cluster: &Cluster, snapshot: &Name) -> Result<String> {
    let found = Some(folder(snapshot.as_str())).filter(|folder| cluster.at(folder).exists());
    found.ok_or_else(|| unknown("snapshot", snapshot.as_str(), all(cluster).iter().map(|(name, _)| &**name)))
}

fn all(cluster: &Cluster) -> Vec<(String, Timestamp)> {
    let describe = |entry: fs::DirEntry| {
        let name: Name = entry.file_name().to_str()?.parse().ok()?;
        Some((name.to_string(), entry.path().join(NODES).metadata().ok()?.modified().ok()?.try_into().ok()?))
    };
    let mut all: Vec<_> =
        fs::read_dir(cluster.at("snapshots")).into_iter().flatten().flatten().filter_map(describe).collect();
    all.sort_by_key(|(_, time)| *time);
    all
}

fn copy_disk(cluster: &Cluster, from: &str, to: &str) -> Result<()> {
    cluster.make_folder(to)?;
    let names = fs::read_dir(cluster.at(from))?
        .map(|entry| entry.map(|entry| entry.file_name()))
        .collect::<Result<Vec<_>, _>>()?;
    let kept: Vec<_> =
        names.iter().filter(|&name| name != "containerd").map(|name| Path::new(from).join(name)).collect();
    copy(cluster, &kept, to)
}

/// With owners, modes, links, holes and attributes, and without copying the blocks where the file system can.
fn copy(cluster: &Cluster, sources: &[std::path::PathBuf], folder: &str) -> Result<()> {
    let mut cp = Command::new("cp");
    cp.args(["--archive", "--reflink=auto", "--one-file-system", "--target-directory", folder, "--"]).args(sources);
    let output = cp.current_dir(cluster.at(".")).output().context("cannot run cp")?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("cp was killed")
    );
    Ok(())
}
