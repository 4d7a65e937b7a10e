//! `node`: adding nodes to a running cluster, breaking them on purpose, and looking inside.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use skiff_model::names;

use crate::cluster::Name;
use crate::home::Home;
use crate::node::{self, CONTAINERD_SOCKET, Cut, Node, State};
use crate::node_options::NodeOptions;
use crate::processes::{INIT, Process};
use crate::running::{Running, forget, refuse_if_joined};
use crate::settings::Settings;
use crate::{Progress, block_on, machine, namespaces, problem, up};

/// Returns its name when it is Ready.
pub fn add(cluster: &Name, options: NodeOptions, done: Progress) -> Result<String> {
    let (request, mut name) = (options.request(Path::new(""))?, String::new());
    up::extend(Running::lock(cluster)?.cluster, done, |_, settings| {
        settings.add_nodes([request])?;
        name = settings.nodes.last().map(|node| node.name.clone()).unwrap_or_default();
        Ok(())
    })?;
    Ok(name)
}

/// Returns when it is Ready. A node that is on stays as it is.
pub fn start(cluster: &Name, node: &str, done: Progress) -> Result<()> {
    up::extend(Running::lock(cluster)?.cluster, done, |_, settings| {
        if settings.node(node)?.state == State::Off {
            set_state(settings, node, State::On);
        }
        Ok(())
    })
}

/// A power cut: nothing on the node gets to finish, and nobody is told.
pub fn stop(cluster: &Name, node: &str) -> Result<()> {
    let mut running = Running::lock(cluster)?;
    running.settings.node(node)?;
    block_on(running.change(|settings| set_state(settings, node, State::Off)))
}

pub fn partition(cluster: &Name, node: &str, from: Cut) -> Result<()> {
    rewire(cluster, node, State::Partitioned(from))
}

pub fn heal(cluster: &Name, node: &str) -> Result<()> {
    rewire(cluster, node, State::On)
}

fn rewire(cluster: &Name, node: &str, state: State) -> Result<()> {
    let mut running = Running::lock(cluster)?;
    refuse_if_joined(&running.settings)?;
    if running.settings.node(node)?.state == State::Off {
        return Err(is_off(cluster, node));
    }
    block_on(running.change(|settings| set_state(settings, node, state)))
}

fn set_state(settings: &mut Settings, name: &str, state: State) {
    settings.nodes.iter_mut().filter(|node| node.name == name).for_each(|node| node.state = state);
}

fn is_off(cluster: &Name, node: &str) -> anyhow::Error {
    problem(format!("{node} is stopped"), format!("start it with `{}`", cluster.command(&format!("node start {node}"))))
}

/// Takes a node away with its disk. Of a joined machine it takes the Node, and so the tunnel.
pub fn remove(cluster: &Name, name: &str, with_volumes: bool) -> Result<()> {
    let mut running = Running::lock(cluster)?;
    refuse_if_joined(&running.settings)?;
    let known = running.settings.node(name).map(drop);
    // It becomes part of a path.
    if !names::dns_subdomain(name).is_empty() {
        return known;
    }
    let volumes = std::fs::read_dir(running.cluster.at(node::folder(name)).join("skiff/volumes"));
    if !with_volumes && volumes.is_ok_and(|mut volumes| volumes.next().is_some()) {
        return Err(problem(
            format!("{name} holds persistent volumes"),
            "delete their claims first; or lose the data with --force, and delete the claims after",
        ));
    }
    block_on(async {
        running.change(|settings| settings.nodes.retain(|other| other.name != name)).await?;
        if forget(&running.cluster, &running.api().await?, name).await? { Ok(()) } else { known }
    })
}

/// Runs a command in the node's namespaces, or the user's shell.
pub fn shell(cluster: &Name, node: &str, words: &[OsString]) -> Result<ExitStatus> {
    let (settings, init) = init_of(cluster, node)?;
    let shell = [std::env::var_os("SHELL").unwrap_or("/bin/sh".into())];
    let words = if words.is_empty() { &shell } else { words };
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env("PATH", machine::node_path(&settings)).env("CONTAINERD_NAMESPACE", "k8s.io");
    command
        .env("CONTAINERD_SNAPSHOTTER", settings.snapshotter())
        .env_remove("XDG_RUNTIME_DIR")
        .env_remove("CONTAINERD_ADDRESS");
    let here = std::env::current_dir().unwrap_or_default();
    crate::throwaway::attend(|| {
        let child = namespaces::in_node(&init, || {
            // It may be under the host's own /run or /var/lib.
            _ = std::env::set_current_dir(&here);
            Ok(command.spawn()?)
        });
        child.with_context(|| format!("cannot run {}", words[0].display()))
    })
}

/// Where the host reaches a node's containerd, until the node next boots.
pub fn socket(cluster: &Name, node: &str) -> Result<PathBuf> {
    Ok(init_of(cluster, node)?.1.at(CONTAINERD_SOCKET))
}

fn init_of(name: &Name, node: &str) -> Result<(Settings, Process)> {
    let cluster = Home::find(name)?;
    let settings = cluster.settings()?;
    if !settings.node(node).map(Node::is_real)? {
        return Err(problem(format!("{node} is simulated"), "only a real node has an inside"));
    }
    cluster.check_owner()?;
    Ok((settings, cluster.process(INIT, Some(node))?.ok_or_else(|| is_off(name, node))?))
}
