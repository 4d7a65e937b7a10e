//! Image archives: a cluster keeps each one, so that nodes which start later get it too.

mod archive;
mod built_in;
mod engines;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

pub use built_in::SANDBOX_IMAGE;

use crate::cluster::{Cluster, Name, PRIVATE};
use crate::home::Home;
use crate::node::{CONTAINERD_SOCKET, Node};
use crate::processes::{INIT, Process, Role};
use crate::settings::Settings;
use crate::{block_on, machine, problem};

const CATALOG: &str = "images/catalog.json";
/// In a node's folder: the names of all that it was given, which its agent must never clean up.
pub const LOADED_NAMES: &str = "loaded-images";

/// An archive in the cluster's folder. Later ones replace the names of earlier ones.
#[derive(Serialize, Deserialize)]
struct Kept {
    number: u64,
    names: Vec<String>,
}

/// Loads archives, or images of a local Docker or Podman, onto every node. `loaded` is told each name that pods can use.
pub fn load_images(name: &Name, sources: &[PathBuf], loaded: &mut dyn FnMut(&str)) -> Result<()> {
    let cluster = Home::find(name)?;
    cluster.lock()?;
    let settings = cluster.settings()?;
    sources.iter().try_for_each(|source| block_on(load(&cluster, &settings, source, loaded)))
}

pub async fn load(cluster: &Cluster, settings: &Settings, source: &Path, loaded: &mut dyn FnMut(&str)) -> Result<()> {
    let names =
        load_one(cluster, settings, source).await.with_context(|| format!("cannot load {}", source.display()))?;
    names.iter().for_each(|name| loaded(archive::familiar(name)));
    Ok(())
}

async fn load_one(cluster: &Cluster, settings: &Settings, source: &Path) -> Result<Vec<String>> {
    if !settings.needs_root() {
        ensure!(!settings.nodes.is_empty(), "the cluster {} has no nodes", cluster.name);
        // Simulated nodes have every image already.
        return copy(source, std::io::sink());
    }
    let running = cluster.processes()?;
    let init_of = |node: &Node| {
        let role = Role::new(Some(&node.name), INIT);
        let help = format!("start the cluster with `{}`", cluster.name.command("up"));
        let init = running.iter().find(|process| process.role == role);
        init.ok_or_else(|| problem(format!("{} is not running", node.name), help)).map(|init| (node.clone(), init))
    };
    // Those that are stopped catch up when they start.
    let nodes = settings.real_nodes().filter(|node| node.has_power()).map(init_of).collect::<Result<Vec<_>>>()?;
    ensure!(!nodes.is_empty(), "none of the cluster's real nodes is on");

    let folder = cluster.at(".");
    let draft = tempfile::NamedTempFile::new_in(folder.join("images"))?;
    let names = copy(source, &draft)?;
    // Only an archive that containerd takes is kept, so that none can keep a node from starting.
    try_join_all(nodes.iter().map(|(_, init)| import(settings, init, draft.path()))).await?;
    let kept = keep(cluster, draft, names)?;
    nodes
        .iter()
        .try_for_each(|(node, _)| mark_imported(&folder, node, &kept).and_then(|()| list_names(&folder, node)))?;
    Ok(kept.names)
}

fn copy(source: &Path, target: impl Write) -> Result<Vec<String>> {
    let stem = source.file_name().unwrap_or_default().to_string_lossy();
    let stem = stem.split('.').next().unwrap_or_default();
    match source.try_exists()? {
        true => archive::copy(File::open(source)?, stem, target),
        false => engines::save(&source.to_string_lossy(), |saved| archive::copy(saved, stem, target)),
    }
}

/// Gives a new cluster the sandbox image and the demo image.
pub fn add_built_in(cluster: &Cluster) -> Result<()> {
    if !cluster.at(CATALOG).exists() {
        let draft = tempfile::NamedTempFile::new_in(cluster.make_folder("images")?)?;
        let names = built_in::write(&draft).context("cannot make the sandbox image")?;
        keep(cluster, draft, names)?;
    }
    Ok(())
}

/// Imports what a node does not have yet, from the cluster in `folder`.
pub async fn catch_up(folder: &Path, settings: &Settings, node: &Node, init: &Process) -> Result<()> {
    for kept in catalog(folder)?.iter().filter(|kept| !marker(folder, node, kept).exists()) {
        import(settings, init, &kept.path(folder))
            .await
            .with_context(|| format!("cannot import {}", kept.names.join(", ")))?;
        mark_imported(folder, node, kept)?;
    }
    list_names(folder, node)
}

fn list_names(folder: &Path, node: &Node) -> Result<()> {
    let names: Vec<_> = catalog(folder)?.into_iter().flat_map(|kept| kept.names).collect();
    let list = folder.join(node.skiff_folder()).join(LOADED_NAMES);
    // The agent must never read half of it.
    fs::write(list.with_extension("new"), names.join("\n"))?;
    Ok(fs::rename(list.with_extension("new"), list)?)
}

async fn import(settings: &Settings, init: &Process, archive: &Path) -> Result<()> {
    let mut ctr = Command::new(machine::node_program(settings, "ctr")?);
    ctr.arg("--address").arg(init.at(CONTAINERD_SOCKET));
    ctr.args(["--namespace", "k8s.io", "images", "import", "--snapshotter", settings.snapshotter(), "-"])
        .kill_on_drop(true);
    let child = ctr.stdin(File::open(archive)?).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let output = child.wait_with_output().await?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    if ["filtered out", "no match for platform"].iter().any(|sign| complaint.contains(sign)) {
        let help = format!("build or pull it with `--platform linux/{}`", skiff_cri::ARCHITECTURE);
        return Err(problem("its image is for another kind of machine", help));
    }
    ensure!(output.status.success(), "{}", complaint.trim());
    Ok(())
}

/// Adds an archive to the catalog, and drops those of which it leaves no name in use.
fn keep(cluster: &Cluster, draft: tempfile::NamedTempFile, names: Vec<String>) -> Result<Kept> {
    let folder = cluster.at(".");
    let mut catalog = if cluster.at(CATALOG).exists() { catalog(&folder)? } else { vec![] };
    let new = Kept { number: catalog.last().map_or(0, |last| last.number + 1), names };
    draft.persist(new.path(&folder))?;
    catalog.iter_mut().for_each(|older| older.names.retain(|name| !new.names.contains(name)));
    let (replaced, mut catalog): (Vec<_>, Vec<_>) = catalog.iter().partition(|older| older.names.is_empty());
    catalog.push(&new);
    cluster.write(CATALOG, &serde_json::to_vec_pretty(&catalog)?, PRIVATE)?;
    replaced.iter().try_for_each(|older| fs::remove_file(older.path(&folder)))?;
    Ok(new)
}

fn catalog(folder: &Path) -> Result<Vec<Kept>> {
    serde_json::from_slice(&fs::read(folder.join(CATALOG))?).with_context(|| format!("cannot read {CATALOG}"))
}

fn mark_imported(folder: &Path, node: &Node, kept: &Kept) -> Result<()> {
    Ok(fs::write(marker(folder, node, kept), "")?)
}

/// It is among containerd's data, and so goes when that does.
fn marker(folder: &Path, node: &Node, kept: &Kept) -> PathBuf {
    folder.join(node.containerd_folder()).join(format!("skiff-imported-{}", kept.number))
}

impl Kept {
    fn path(&self, folder: &Path) -> PathBuf {
        folder.join(format!("images/{}.tar", self.number))
    }
}
