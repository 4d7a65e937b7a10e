//! Image archives: a cluster keeps each one, so that nodes which start later get it too.

mod archive;
mod built_in;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

pub use built_in::SANDBOX_IMAGE;

use crate::cluster::{Cluster, Name, PRIVATE};
use crate::home::Home;
use crate::processes::{self, INIT, Process};
use crate::settings::{Node, Runtime};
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

/// Loads archives onto every node. `loaded` is told each name that pods can now use.
pub fn load_images(name: &Name, archives: &[PathBuf], loaded: &mut dyn FnMut(&str)) -> Result<()> {
    let cluster = Home::find(name)?;
    cluster.lock()?;
    for path in archives {
        let names = block_on(load(&cluster, path)).with_context(|| format!("cannot load {}", path.display()))?;
        names.iter().for_each(|name| loaded(archive::familiar(name)));
    }
    Ok(())
}

async fn load(cluster: &Cluster, path: &Path) -> Result<Vec<String>> {
    let settings = cluster.settings()?;
    let stem = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = stem.split('.').next().unwrap_or_default();
    if settings.runtime == Runtime::Sim {
        // Simulated nodes have every image already.
        return archive::copy(File::open(path)?, stem, std::io::sink());
    }
    ensure!(settings.nodes > 0, "the cluster {} has no nodes", cluster.name);

    let running = processes::find(&cluster.id, cluster.owner.uid)?;
    let init_of = |node: Node| {
        let init = running.iter().find(|process| process.is(INIT) && process.role.node.as_ref() == Some(&node.name));
        let help = format!("start the cluster with `{}`", cluster.name.command("up"));
        init.ok_or_else(|| problem(format!("{} is not running", node.name), help)).map(|init| (node, init))
    };
    let nodes = settings.each_node().map(init_of).collect::<Result<Vec<_>>>()?;

    let folder = cluster.at(".");
    let draft = tempfile::NamedTempFile::new_in(folder.join("images"))?;
    let names = archive::copy(File::open(path)?, stem, &draft)?;
    // Only an archive that containerd takes is kept, so that none can keep a node from starting.
    try_join_all(nodes.iter().map(|(_, init)| import(init, draft.path()))).await?;
    let kept = keep(cluster, draft, names)?;
    nodes
        .iter()
        .try_for_each(|(node, _)| mark_imported(&folder, node, &kept).and_then(|()| list_names(&folder, node)))?;
    Ok(kept.names)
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
pub async fn catch_up(folder: &Path, node: &Node, init: &Process) -> Result<()> {
    for kept in catalog(folder)?.iter().filter(|kept| !marker(folder, node, kept).exists()) {
        import(init, &kept.path(folder)).await.with_context(|| format!("cannot import {}", kept.names.join(", ")))?;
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

async fn import(init: &Process, archive: &Path) -> Result<()> {
    let mut ctr = Command::new(machine::program("ctr")?);
    ctr.arg("--address").arg(init.at("/run/containerd/containerd.sock"));
    ctr.args(["--namespace", "k8s.io", "images", "import", "-"]).kill_on_drop(true);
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

fn marker(folder: &Path, node: &Node, kept: &Kept) -> PathBuf {
    folder.join(node.skiff_folder()).join(format!("imported-{}", kept.number))
}

impl Kept {
    fn path(&self, folder: &Path) -> PathBuf {
        folder.join(format!("images/{}.tar", self.number))
    }
}
