//! Approves the certificates that a machine needs to join and to stay, and no others.
//!
//! Whoever holds a token may become a joined node that does not exist yet. A joined node may renew its own certificate, and
//! have one for serving at its own address.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;
use skiff_control::certificates::{CLIENT_SIGNER, SERVER_SIGNER};
use skiff_control::{Action, BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::{Condition, Conditions, Key, Kind, Meta, Refer, Timestamp, object};
use skiff_network::Subnets;
use skiff_pki::SigningRequest;

use super::{Node, SUFFIX, Status, numbered};

pub fn start(runtime: &Runtime, subnets: Subnets) {
    let (requests, nodes) = (runtime.cache::<Request>(), runtime.cache::<Node>());
    let (queue, waiting) = (Queue::following(&requests), requests.clone());
    // A request can overtake the news that its node has an address.
    queue.follow(&nodes, move |node| {
        let requests = node.machine().map(|_| waiting.all()).unwrap_or_default();
        Vec::from_iter(requests.iter().map(|request| request.metadata.key()))
    });
    runtime.start(queue, Approval { requests, nodes, subnets });
}

pub struct Approval {
    requests: Cache<Request>,
    nodes: Cache<Node>,
    subnets: Subnets,
}

impl Loop for Approval {
    const NAME: &str = "join-approval";
    type Key = Key;
    type Observed = (Arc<Request>, Vec<Arc<Node>>, Subnets);

    async fn observe(&self, key: &Key) -> Result<Option<Self::Observed>, BoxError> {
        let undecided = self.requests.get(key).filter(|request| request.status.conditions == Conditions::default());
        Ok(undecided.map(|request| (request, self.nodes.all(), self.subnets)))
    }

    fn compare((request, nodes, subnets): &Self::Observed, now: Timestamp) -> Plan {
        let mut plan = Plan::new();
        let decision = match judge(&request.spec, nodes, *subnets) {
            Some(Ok(())) => Condition::new("Approved", true, "AutoApproved", "a joined node needs it"),
            Some(Err(why)) => Condition::new("Denied", true, "NameTaken", why),
            None => return plan,
        };
        let patch = json!({"status": {"conditions": [decision.updated(now)]}});
        plan.push(
            Action::Patch { target: request.reference(), subresource: Some("approval"), patch },
            "it is about joining",
        );
        plan
    }
}

/// `None` for a request that is left to an administrator.
fn judge(spec: &Spec, nodes: &[Arc<Node>], subnets: Subnets) -> Option<Result<(), String>> {
    let asked = SigningRequest::parse(&BASE64_STANDARD.decode(&spec.request).ok()?).ok()?;
    let name = asked.identity.name.strip_prefix("system:node:").filter(|name| name.ends_with(SUFFIX))?;
    let is_in = |group| spec.groups.iter().any(|own| own == group);
    if spec.signer_name == CLIENT_SIGNER && is_in("system:bootstrappers") {
        let has_run =
            |node: &Node| node.status.conditions.get("Ready").is_some_and(|it| it.last_heartbeat_time.is_some());
        let is_taken =
            nodes.iter().any(|node| node.metadata.name == name && (node.machine().is_none() || has_run(node)));
        let remedy = format!("choose another name with --node, or run `skiff node rm {name}` on the cluster's machine");
        return Some(if is_taken { Err(format!("there is a node named {name} already; {remedy}")) } else { Ok(()) });
    }
    let (number, _) =
        numbered(nodes.iter().map(Arc::as_ref), subnets).into_iter().find(|it| it.1.metadata.name == name)?;
    let is_for_own_address = spec.signer_name == SERVER_SIGNER && asked.is_only_for(subnets.node(number).addr().into());
    let is_itself = spec.username == asked.identity.name && is_in("system:nodes");
    (is_itself && (spec.signer_name == CLIENT_SIGNER || is_for_own_address)).then_some(Ok(()))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Request {
    metadata: Meta,
    spec: Spec,
    status: Status,
}
object!(Request, Kind::SIGNING_REQUEST);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    request: String,
    signer_name: String,
    username: String,
    groups: Vec<String>,
}
