//! The certificates and kubeconfigs that components start with, in a lab or on a machine of their own.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use skiff_network::{Subnets, cni};
use skiff_pki::{Authority, Credentials, Identity, write_private};

use crate::settings::HUB_PORT;
use crate::{kubeconfig, supervisor};

/// The name by which a joining machine verifies the API server, at whatever address.
pub(crate) const SERVER_NAME: &str = "kubernetes";

#[derive(clap::Args)]
pub struct Options {
    /// Where the files go
    #[arg(value_name = "DIR", default_value = "/etc/skiff")]
    pub folder: PathBuf,
    /// This machine's address, at which pods reach the API server
    #[arg(long)]
    address: Ipv4Addr,
    /// The node's name
    #[arg(long, value_name = "NAME", default_value = "node-1", value_parser = crate::node_options::name)]
    node: String,
    /// The first address of the /16 that pods and Services get theirs from
    #[arg(long, value_name = "ADDRESS", default_value = "10.96.0.0")]
    block: Ipv4Addr,
}

/// All that the components need to run on this machine by themselves. A second run keeps the authority.
pub fn prepare(Options { folder, address, node: name, block }: &Options) -> Result<()> {
    let (pki, for_node) = (folder.join("pki"), folder.join("node"));
    for private in [&pki, &for_node] {
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(private);
        made.with_context(|| format!("cannot make {}", private.display()))?;
    }
    let (authority, server) = (Authority::open(&pki)?, SocketAddr::from((*address, HUB_PORT)));
    let (subnets, _) = Subnets::around((*block).into());
    control_plane(&pki, &authority, server, &[subnets.api_service()])?;
    gateway(&pki, &authority, server, subnets)?;
    node(&for_node, &authority, server, name, *address)?;
    let admin = kubeconfig::render("skiff", server, authority.certificate(), &Credentials::load(&pki, "admin")?)?;
    write_private(&folder.join("kubeconfig"), &admin)?;

    // In a lab the hub does this for all nodes.
    let mut network = cni::configuration(subnets.pods(1), 1500);
    network["plugins"][0]["ipMasq"] = true.into();
    write_private(&folder.join("10-skiff.conflist"), &serde_json::to_string_pretty(&network)?)?;

    let upstream = supervisor::name_servers().first().copied().unwrap_or((Ipv4Addr::LOCALHOST, 53).into());
    let variables = [
        ("ADDRESS", address.to_string()),
        ("NODE", name.clone()),
        ("PODS", subnets.pods(1).to_string()),
        ("SERVICES", subnets.services().to_string()),
        ("LOAD_BALANCERS", subnets.load_balancers().to_string()),
        ("DNS", subnets.dns().to_string()),
        ("UPSTREAM_DNS", upstream.to_string()),
        ("INGRESS", subnets.ingress().to_string()),
    ];
    Ok(write_private(
        &folder.join("environment"),
        &variables.map(|(name, value)| format!("{name}={value}\n")).concat(),
    )?)
}

pub(crate) fn control_plane(pki: &Path, authority: &Authority, server: SocketAddr, others: &[Ipv4Addr]) -> Result<()> {
    let names =
        ["", ".default", ".default.svc", ".default.svc.cluster.local"].map(|domain| format!("{SERVER_NAME}{domain}"));
    let hosts = ["localhost".into(), server.ip().to_string()].into_iter().chain(names);
    let mut serving = authority.issue_server("apiserver", hosts.chain(others.iter().map(Ipv4Addr::to_string)))?;
    // A joining machine knows only the authority's hash, and finds the rest here.
    serving.certificate += authority.certificate();
    serving.save(pki, "apiserver")?;
    authority.issue_client(&Identity::apiserver())?.save(pki, "apiserver-client")?;
    if !pki.join("admin.crt").exists() {
        authority.issue_client(&Identity::admin())?.save(pki, "admin")?;
    }
    client(&pki.join("scheduler.kubeconfig"), authority, server, &Identity::scheduler())?;
    client(&pki.join("controller-manager.kubeconfig"), authority, server, &Identity::controller_manager())
}

pub(crate) fn gateway(pki: &Path, authority: &Authority, server: SocketAddr, subnets: Subnets) -> Result<()> {
    authority.issue_server("ingress", [subnets.ingress()])?.save(pki, "ingress")?;
    client(&pki.join("gateway.kubeconfig"), authority, server, &Identity::gateway())
}

pub(crate) fn node(
    folder: &Path,
    authority: &Authority,
    server: SocketAddr,
    name: &str,
    address: Ipv4Addr,
) -> Result<()> {
    // Not for its name, or a node called `kubernetes` could pass for the API server.
    authority.issue_server(name, [address])?.save(folder, "agent")?;
    write_private(&folder.join("ca.crt"), authority.certificate())?;
    client(&folder.join("kubeconfig"), authority, server, &Identity::node(name))
}

pub(crate) fn client(file: &Path, authority: &Authority, server: SocketAddr, identity: &Identity) -> Result<()> {
    let text = kubeconfig::render(&identity.name, server, authority.certificate(), &authority.issue_client(identity)?)?;
    Ok(write_private(file, &text)?)
}
