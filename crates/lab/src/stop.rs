//! `down` and `destroy`.

use anyhow::Result;
use rustix::process::Signal;
use skiff_network::Netlink;

use crate::cluster::{Cluster, Name};
use crate::home::Home;
use crate::processes::{self, INIT, SUPERVISOR};
use crate::user::User;
use crate::{block_on, cgroups, kubeconfig};

/// Stops a cluster and keeps its data. For its nodes this is a power cut.
pub fn down(name: &Name) -> Result<()> {
    let cluster = Home::find(name)?;
    cluster.lock()?;
    block_on(stop(&cluster))
}

/// Removes every trace of a cluster. False if it had no data.
pub fn destroy(name: &Name) -> Result<bool> {
    // Processes may be left even if someone deleted the folder, so an empty one is made to stand in for it.
    let cluster = Home::open()?.claim(name, User::current())?;
    cluster.owner.assume()?;
    let existed = cluster.has_settings();
    block_on(erase(&cluster))?;
    Ok(existed)
}

pub async fn erase(cluster: &Cluster) -> Result<()> {
    stop(cluster).await?;
    let contexts_removed = kubeconfig::withdraw(cluster);
    cluster.remove()?;
    contexts_removed
}

pub async fn stop(cluster: &Cluster) -> Result<()> {
    // A live supervisor stops the rest itself, and reaps them, which the machine's own init may never do.
    processes::stop(&cluster.id, cluster.owner.uid, Signal::TERM, |process| process.is(SUPERVISOR)).await?;
    stop_the_rest(&cluster.id, cluster.owner).await
}

pub async fn stop_the_rest(id: &str, owner: User) -> Result<()> {
    // Agents go before their containers, so that they don't report the end of each as a failure.
    processes::stop(id, owner.uid, Signal::TERM, |process| !process.is(INIT)).await?;
    if owner.is_root() {
        cgroups::thaw_all(id);
        // When a node's first process ends, the kernel ends all the others, and the namespaces and mounts go too.
        processes::stop(id, owner.uid, Signal::KILL, |_| true).await?;
        Netlink::open()?.remove(id).await?;
        cgroups::remove(id)?;
    }
    Ok(())
}
