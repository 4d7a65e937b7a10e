//! Writes what the processes read as they start: credentials, configuration and images.

use std::fs;

use anyhow::{Context, Result};
use skiff_network::cni;
use skiff_pki::{Authority, Identity};

use crate::cluster::{Cluster, PRIVATE, SOCKETS};
use crate::node::{FOLDER, Node};
use crate::settings::{Place, Settings};
use crate::{credentials, images, machine};

const HOST_REGISTRIES: &str = "/etc/containerd/certs.d";

pub fn write_all(cluster: &Cluster, settings: &Settings) -> Result<()> {
    cluster.make_folder("logs")?;
    cluster.make_folder(SOCKETS)?;
    if settings.has_control_plane() {
        let pki = cluster.make_folder("pki")?;
        let authority = Authority::open(&pki).with_context(|| format!("cannot use {}/pki", cluster.path.display()))?;
        let addresses = settings.subnets.iter().flat_map(|subnets| [subnets.hub().addr(), subnets.api_service()]);
        credentials::control_plane(&pki, &authority, settings.server(), &Vec::from_iter(addresses))?;
        if settings.place == Place::Hub {
            credentials::gateway(&pki, &authority, settings.server_in_hub()?, settings.subnets()?)?;
            credentials::client(&pki.join("joins.kubeconfig"), &authority, settings.server(), &Identity::joins())?;
        }
    }
    if !settings.audit_policy.is_empty() {
        cluster.write("audit-policy.yaml", settings.audit_policy.as_bytes(), PRIVATE)?;
    }
    if settings.needs_root() {
        images::add_built_in(cluster)?;
    }
    settings.real_nodes().try_for_each(|node| write_node(cluster, settings, node))
}

pub fn write_node(cluster: &Cluster, settings: &Settings, node: &Node) -> Result<()> {
    let (folder, subnets) = (node.skiff_folder(), settings.subnets()?);
    cluster.make_folder(&format!("{folder}/cni"))?;
    if settings.has_control_plane() {
        let (authority, address) = (Authority::load(&cluster.at("pki"))?, subnets.node(node.number).addr());
        credentials::node(&cluster.at(&folder), &authority, settings.server_in_hub()?, &node.name, address)?;
    }
    let network = cni::configuration(subnets.pods(node.number), settings.mtu());
    cluster.write(&format!("{folder}/cni/pods.conflist"), &serde_json::to_vec_pretty(&network)?, PRIVATE)?;
    registries(cluster, settings, &format!("{folder}/registries"))?;
    let configuration = include_str!("containerd.toml")
        .replace("$FOLDER", FOLDER)
        .replace("$SANDBOX_IMAGE", images::SANDBOX_IMAGE)
        .replace("$CNI_PLUGINS", machine::cni_folder()?)
        .replace("$SNAPSHOTTER", settings.snapshotter())
        // A string of JSON is one of TOML too.
        .replace("$OCI_RUNTIME", &serde_json::to_string(settings.oci_runtime.as_deref().unwrap_or("runc".as_ref()))?);
    cluster.write(&format!("{folder}/containerd.toml"), configuration.as_bytes(), PRIVATE)
}

/// Not every containerd takes more than one folder of registries' settings, so the host's are linked into ours.
/// The image cache adds the rest.
fn registries(cluster: &Cluster, settings: &Settings, folder: &str) -> Result<()> {
    fs::remove_dir_all(cluster.make_folder(folder)?)?;
    let path = cluster.make_folder(folder)?;
    for entry in fs::read_dir(HOST_REGISTRIES).into_iter().flatten().flatten() {
        if !settings.mirrors.contains_key(&*entry.file_name().to_string_lossy()) {
            std::os::unix::fs::symlink(entry.path(), path.join(entry.file_name()))?;
        }
    }
    Ok(())
}
