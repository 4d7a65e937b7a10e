//! Snapshots: a cluster's objects and its nodes' disks, without the images, as a power cut would have left them.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rustix::fs::{CWD, RenameFlags, renameat_with};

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
    let saved = folder(snapshot);
    stop::stop(cluster).await?;
    cluster.save(settings)?;
    let [store, draft] = ["store", DRAFT].map(|folder| cluster.at(folder));
    cluster.remove_folder(DRAFT)?;
    skiff_store::copy_ahead(&cluster.at(&saved).join("store"), &draft, &store).context("cannot restore the objects")?;
    renameat_with(CWD, &draft, CWD, &store, RenameFlags::EXCHANGE)?;
    cluster.remove_folder(DRAFT)?;
    cluster.remove_folder("nodes")?;
    settings
        .real_nodes()
        .try_for_each(|node| copy_disk(cluster, &format!("{saved}/{}", node.folder()), &node.folder()))?;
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
    ensure!(cluster.settings()?.restoring.is_none(), "a restore was cut short; `{}` finishes it", name.command("up"));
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
