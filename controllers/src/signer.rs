//! Signs the approved requests for the cluster's own three signers, and clears away all requests once they are old.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::{Condition, Conditions, Key, Kind, Meta, Timestamp, after, object};
use skiff_pki::{Authority, SigningRequest, Terms};

const HOUR: i64 = 3600;
const LONGEST_LIFE: i64 = 365 * 24 * HOUR;
/// For clocks that are behind ours.
const BACKDATING: i64 = 300;

pub fn start(runtime: &Runtime, authority: Authority) {
    let requests = runtime.cache();
    runtime.start(Queue::following(&requests), Signer { requests, authority: Arc::new(authority) });
}

struct Signer {
    requests: Cache<Request>,
    authority: Arc<Authority>,
}

impl Loop for Signer {
    const NAME: &str = "certificate-signer";
    type Key = Key;
    type Observed = (Arc<Request>, Arc<Authority>);

    async fn observe(&self, key: &Key) -> Result<Option<Self::Observed>, BoxError> {
        Ok(self.requests.get(key).map(|request| (request, self.authority.clone())))
    }

    fn compare((request, authority): &Self::Observed, now: Timestamp) -> Plan {
        let (mut plan, mut status) = (Plan::new(), request.status.clone());
        let is_settled =
            status.certificate.is_some() || ["Denied", "Failed"].iter().any(|it| status.conditions.is_true(it));
        let decided =
            ["Failed", "Denied", "Approved"].iter().find_map(|it| status.conditions.get(it)?.last_update_time);
        let since = decided.unwrap_or(request.metadata.creation_timestamp);
        if plan.is_due(after(since, if is_settled { HOUR } else { 24 * HOUR }), now) {
            plan.delete(request, "whoever made it has had time enough");
        } else if let Some(duty) =
            Duty::of(&request.spec.signer_name).filter(|_| !is_settled && status.conditions.is_true("Approved"))
        {
            match sign(request, duty, authority, now) {
                Ok(certificate) => status.certificate = Some(BASE64_STANDARD.encode(certificate)),
                Err(why) => status
                    .conditions
                    .set(Condition::new("Failed", true, "SignerValidationFailure", why).updated(now), now),
            }
            plan.set_status(request, &request.status, status);
        }
        plan
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Duty {
    Client,
    NodeClient,
    NodeServer,
}

impl Duty {
    fn of(signer: &str) -> Option<Self> {
        match signer.strip_prefix("kubernetes.io/")? {
            "kube-apiserver-client" => Some(Self::Client),
            "kube-apiserver-client-kubelet" => Some(Self::NodeClient),
            "kubelet-serving" => Some(Self::NodeServer),
            _ => None,
        }
    }
}

/// The error says which rule of the signer the request breaks.
fn sign(
    Request { metadata, spec, .. }: &Request,
    duty: Duty,
    authority: &Authority,
    now: Timestamp,
) -> Result<String, String> {
    let request = SigningRequest::parse(&BASE64_STANDARD.decode(&spec.request).unwrap_or_default())?;
    let is_for_server = duty == Duty::NodeServer;
    let purpose = if is_for_server { "server auth" } else { "client auth" };
    let uses = |usage| spec.usages.iter().any(|asked| asked == usage);
    if !uses(purpose)
        || !spec.usages.iter().all(|it| [purpose, "digital signature", "key encipherment"].contains(&&**it))
    {
        return Err(format!(
            "the usages must be {purpose:?}, with at most \"digital signature\" and \"key encipherment\""
        ));
    }
    let is_node = request.identity.name.starts_with("system:node:") && request.identity.groups == ["system:nodes"];
    let hosts: Vec<_> = request.other_names_are_hosts().collect();
    match duty {
        Duty::NodeClient | Duty::NodeServer if !is_node => {
            Err("the subject must be CN=system:node:NAME, O=system:nodes")
        }
        Duty::NodeClient if !hosts.is_empty() => Err("it must have no alternative names"),
        Duty::NodeServer if hosts.is_empty() || hosts.contains(&false) => {
            Err("it must name DNS names or IP addresses, and only those")
        }
        _ => Ok(()),
    }?;
    let terms = Terms {
        is_for_server,
        may_encipher: uses("key encipherment"),
        from: after(now, -BACKDATING).into(),
        until: after(now, spec.expiration_seconds.unwrap_or(LONGEST_LIFE).min(LONGEST_LIFE)).into(),
        serial: u128::from_str_radix(&metadata.uid.replace('-', ""), 16)
            .map_err(|error| error.to_string())?
            .to_be_bytes(),
    };
    authority.sign(&request, &terms).map_err(|error| error.to_string())
}

#[derive(Deserialize)]
struct Request {
    metadata: Meta,
    spec: Spec,
    status: Status,
}
object!(Request, Kind::SIGNING_REQUEST);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    request: String,
    signer_name: String,
    usages: Vec<String>,
    expiration_seconds: Option<i64>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
    #[serde(skip_serializing_if = "Option::is_none")]
    certificate: Option<String>,
}
