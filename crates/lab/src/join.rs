//! How a machine earns its place in another's cluster. `joins` is the other side.
//!
//! ```text
//! hash ─▶ authority ─▶ (token) ─▶ client certificate ─▶ Node ─▶ addresses ─▶ serving certificate ─▶ tunnel
//! ```

use std::net::{SocketAddr, SocketAddrV4};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use skiff_control::api::{Api, ApiError};
use skiff_control::certificates::{Purpose, obtain};
use skiff_control::wait;
use skiff_model::{Key, Kind, names};
use skiff_network::Subnets;
use skiff_pki::{pinning, write_private};
use tokio::time::timeout;

use crate::cluster::Cluster;
use crate::credentials::SERVER_NAME;
use crate::joins::{ADDRESS_ANNOTATION, SUFFIX, tunnel_id};
use crate::node::{Node, Runtime};
use crate::node_options;
use crate::options::Programs;
use crate::settings::{Place, Settings, Tunnel};
use crate::tokens::address_toward;
use crate::{Progress, problem};

const PATIENCE: Duration = Duration::from_secs(10);
const NEW_TOKEN: &str = "get a new command from `sudo skiff token create` on the cluster's machine";

#[derive(clap::Args, Debug)]
pub struct JoinOptions {
    /// Where the cluster takes new machines
    #[arg(value_name = "ADDRESS:PORT")]
    server: SocketAddrV4,
    /// From `skiff token create`
    #[arg(long)]
    token: String,
    /// Of the cluster's certificate authority. The token goes to no server that lacks it
    #[arg(long, value_name = "sha256:HEX")]
    ca_hash: String,
    /// The node's name, which gets .remote added [default: this machine's]
    #[arg(long, value_name = "NAME", value_parser = node_options::name)]
    node: Option<String>,
    #[command(flatten)]
    programs: Programs,
}

impl JoinOptions {
    /// The node's number, its tunnel and the subnets are yet to be learned.
    pub(crate) fn settings(&self) -> Result<Settings> {
        let host = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
        let name = self.node.clone().or_else(|| node_options::name(host.split('.').next()?).ok());
        let name = name.map(|name| name + SUFFIX).filter(|name| names::label_value(name).is_empty());
        let name = name.ok_or_else(|| {
            problem("that cannot be a node's name", "give --node one of at most 56 letters and digits")
        })?;
        let node = Node {
            name,
            runtime: Runtime::Containerd,
            number: 0,
            state: Default::default(),
            traits: Default::default(),
        };
        let mut settings = Settings { nodes: vec![node], place: self.place(0), ..Settings::default() };
        self.programs.change(&mut settings)?;
        Ok(settings)
    }

    fn place(&self, tunnel_id: u32) -> Place {
        Place::Elsewhere(Tunnel { machine: *self.server.ip(), id: tunnel_id })
    }

    /// Leaves the node's credentials in its folder, and its addresses in `settings`.
    pub(crate) async fn enrol(&self, cluster: &Cluster, settings: &mut Settings, done: Progress<'_>) -> Result<()> {
        let own_address = address_toward(*self.server.ip())?;
        if own_address == *self.server.ip() {
            return Err(problem("the cluster is on this very machine", "give it another node with `skiff node add`"));
        }
        let authority = self.authority().await?;
        done("The server has the authority with that hash");

        let (name, folder) = (settings.nodes[0].name.clone(), cluster.make_folder(&settings.nodes[0].skiff_folder())?);
        write_private(&folder.join("ca.crt"), &authority)?;
        let stranger = connect(&folder, self.server.into(), &authority, json!({"token": self.token})).await?;
        obtain(&stranger, &folder, &name, Purpose::Client).await.map_err(|error| {
            match error.downcast_ref::<ApiError>() {
                Some(refusal) if refusal.is(StatusCode::UNAUTHORIZED) => {
                    problem("the token is wrong, or has expired", NEW_TOKEN)
                }
                _ => anyhow!(error),
            }
        })?;
        done(&format!("Got a certificate for {name}"));

        let files = json!({"client-certificate": "client.crt", "client-key": "client.key"});
        let api = connect(&folder, self.server.into(), &authority, files.clone()).await?;
        let (pods, tunnel_id) = register(&api, &name, &own_address.to_string()).await?;
        let (subnets, number) = Subnets::around(pods);
        (settings.subnets, settings.nodes[0].number, settings.place) = (Some(subnets), number, self.place(tunnel_id));
        let address = subnets.node(number).addr();
        obtain(&api, &folder, &name, Purpose::Server(address.into())).await.map_err(|error| anyhow!(error))?;
        done(&format!("Got the address {address}, and {} for pods", subnets.pods(number)));
        connect(&folder, settings.server_in_hub()?, &authority, files).await.map(drop)
    }

    async fn authority(&self) -> Result<String> {
        let shown = timeout(PATIENCE, pinning::fetch(self.server.into(), &self.ca_hash))
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let shown = shown.map_err(|error| {
            let help = format!(
                "it listens only while a token is good, so {NEW_TOKEN}; and see that no firewall is in the way"
            );
            problem(format!("cannot reach {}: {error}", self.server), help)
        })?;
        let help =
            "see that the command was copied whole; if it was, another server is answering in the cluster's place";
        shown.ok_or_else(|| problem(format!("the server at {} has no authority with that hash", self.server), help))
    }
}

/// Writes the node's kubeconfig, and connects by it.
async fn connect(folder: &Path, server: SocketAddr, authority: &str, user: Value) -> Result<Api> {
    let (mut kubeconfig, file) = (skiff_pki::kubeconfig("node", server, authority, user), folder.join("kubeconfig"));
    kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = SERVER_NAME.into();
    write_private(&file, &kubeconfig.to_string())?;
    Ok(Api::new(skiff_control::connect(&file).await?, "skiff"))
}

/// Gives the addresses for its pods, and the identifier of its tunnel.
async fn register(api: &Api, name: &str, own_address: &str) -> Result<(ipnet::Ipv4Net, u32)> {
    let object = json!({"metadata": {"name": name, "annotations": {ADDRESS_ANNOTATION: own_address}}});
    let nodes = Kind::NODE.collection_path("");
    match api.write(Method::POST, &nodes, &object).await {
        // It is left from a try that failed.
        Err(error) if error.is(StatusCode::CONFLICT) => {
            api.write(Method::PATCH, &Kind::NODE.path(&Key::cluster_wide(name)), &object).await
        }
        outcome => outcome,
    }
    .context("cannot register the node")?;
    let given = wait::until(api, &nodes, Some(name), |node: Value| {
        Some((node["spec"]["podCIDR"].as_str()?.parse().ok()?, tunnel_id(node["metadata"]["uid"].as_str()?)))
    });
    let full = |_| {
        problem(
            format!("the cluster has {} joined machines already", Subnets::JOINED.len()),
            "remove one with `skiff node rm`",
        )
    };
    Ok(timeout(PATIENCE, given).await.map_err(full)??)
}
