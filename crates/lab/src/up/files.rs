//! Writes what the processes read as they start: credentials, configuration and images.

use std::fs;

use anyhow::{Context, Result};
use skiff_network::cni;
use skiff_pki::{Authority, Identity};

use crate::cluster::{Cluster, METRICS, PRIVATE};
use crate::settings::{Node, Settings};
use crate::{images, kubeconfig, machine, mirror};

const HOST_REGISTRIES: &str = "/etc/containerd/certs.d";

pub fn write(cluster: &Cluster, settings: &Settings) -> Result<()> {
    cluster.make_folder("logs")?;
    cluster.make_folder(METRICS)?;
    let pki = cluster.make_folder("pki")?;
    let authority = Authority::open(&pki).with_context(|| format!("cannot use {}/pki", cluster.path.display()))?;
    control_plane(cluster, settings, &authority)?;
    if !settings.audit_policy.is_empty() {
        cluster.write("audit-policy.yaml", settings.audit_policy.as_bytes(), PRIVATE)?;
    }
    if !settings.has_real_nodes() {
        let serving = authority.issue_server("fleet", [settings.server().ip()])?;
        return Ok(serving.save(&pki, "fleet")?);
    }
    for node in settings.each_node() {
        agent(cluster, settings, &authority, &node)?;
        containerd(cluster, settings, &node)?;
    }
    gateway(cluster, settings, &authority)?;
    images::add_built_in(cluster)?;
    Ok(())
}

fn control_plane(cluster: &Cluster, settings: &Settings, authority: &Authority) -> Result<()> {
    let pki = cluster.at("pki");
    let mut hosts = vec!["localhost".into(), settings.server().ip().to_string()];
    hosts.extend(
        ["", ".default", ".default.svc", ".default.svc.cluster.local"].map(|domain| format!("kubernetes{domain}")),
    );
    hosts.extend(
        settings
            .subnets
            .iter()
            .flat_map(|subnets| [subnets.hub().addr(), subnets.api_service()])
            .map(|ip| ip.to_string()),
    );
    authority.issue_server("apiserver", hosts)?.save(&pki, "apiserver")?;
    authority.issue_client(&Identity::apiserver())?.save(&pki, "apiserver-client")?;
    if !pki.join("admin.crt").exists() {
        authority.issue_client(&Identity::admin())?.save(&pki, "admin")?;
    }
    for (name, identity) in
        [("scheduler", Identity::scheduler()), ("controller-manager", Identity::controller_manager())]
    {
        let text =
            kubeconfig::render(name, settings.server(), authority.certificate(), &authority.issue_client(&identity)?)?;
        cluster.write(&format!("pki/{name}.kubeconfig"), text.as_bytes(), PRIVATE)?;
    }
    Ok(())
}

fn gateway(cluster: &Cluster, settings: &Settings, authority: &Authority) -> Result<()> {
    authority.issue_server("ingress", [settings.subnets().ingress()])?.save(&cluster.at("pki"), "ingress")?;
    let client = authority.issue_client(&Identity::gateway())?;
    let text = kubeconfig::render("gateway", settings.server_for_nodes(), authority.certificate(), &client)?;
    cluster.write("pki/gateway.kubeconfig", text.as_bytes(), PRIVATE)
}

fn agent(cluster: &Cluster, settings: &Settings, authority: &Authority, node: &Node) -> Result<()> {
    let folder = node.skiff_folder();
    let serving = authority.issue_server(&node.name, [node.name.clone(), node.address.to_string()])?;
    serving.save(&cluster.make_folder(&folder)?, "agent")?;
    cluster.write(&format!("{folder}/ca.crt"), authority.certificate().as_bytes(), PRIVATE)?;
    let client = authority.issue_client(&Identity::node(&node.name))?;
    let text = kubeconfig::render(&node.name, settings.server_for_nodes(), authority.certificate(), &client)?;
    cluster.write(&format!("{folder}/kubeconfig"), text.as_bytes(), PRIVATE)
}

fn containerd(cluster: &Cluster, settings: &Settings, node: &Node) -> Result<()> {
    let folder = node.skiff_folder();
    cluster.make_folder(&format!("{folder}/cni"))?;
    let network = cni::configuration(settings.subnets().pods(node.number));
    cluster.write(&format!("{folder}/cni/pods.conflist"), &serde_json::to_vec_pretty(&network)?, PRIVATE)?;
    let configuration = include_str!("containerd.toml")
        .replace("$SANDBOX_IMAGE", images::SANDBOX_IMAGE)
        .replace("$REGISTRIES", registries(cluster, settings, node)?)
        .replace("$CNI_PLUGINS", machine::cni_folder()?);
    cluster.write(&format!("{folder}/containerd.toml"), configuration.as_bytes(), PRIVATE)
}

/// Gives the folder of registries' settings, as the node sees it. Not every containerd takes more than one.
fn registries(cluster: &Cluster, settings: &Settings, node: &Node) -> Result<&'static str> {
    if settings.mirrors.is_empty() {
        return Ok(HOST_REGISTRIES);
    }
    let folder = format!("{}/registries", node.skiff_folder());
    fs::remove_dir_all(cluster.make_folder(&folder)?)?;
    for (registry, url) in &settings.mirrors {
        cluster.make_folder(&format!("{folder}/{registry}"))?;
        cluster.write(&format!("{folder}/{registry}/hosts.toml"), mirror::hosts_file(url).as_bytes(), PRIVATE)?;
    }
    for entry in fs::read_dir(HOST_REGISTRIES).into_iter().flatten().flatten() {
        let link = cluster.at(&folder).join(entry.file_name());
        if !link.exists() {
            std::os::unix::fs::symlink(entry.path(), link)?;
        }
    }
    Ok("/var/lib/skiff/registries")
}
