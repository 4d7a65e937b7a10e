//! How a node gets its certificates: it asks through the API, and its keys never leave it.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use skiff_model::{Kind, Metadata};
use skiff_pki::{Credentials, Identity, SigningRequest};

use crate::api::{Api, JSON};
use crate::{BoxError, wait};

pub const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub const SERVER_SIGNER: &str = "kubernetes.io/kubelet-serving";
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Purpose {
    Client,
    Server(IpAddr),
}

impl Purpose {
    /// The name of the certificate's file and the key's, without their endings.
    pub fn file(self) -> &'static str {
        if matches!(self, Self::Client) { "client" } else { "agent" }
    }
}

/// Saves a new certificate in `folder`. A key that is there stays, so that no crash can leave a pair that differs.
pub async fn obtain(api: &Api, folder: &Path, node: &str, purpose: Purpose) -> Result<(), BoxError> {
    let (signer, usage, address) = match purpose {
        Purpose::Client => (CLIENT_SIGNER, "client auth", None),
        Purpose::Server(address) => (SERVER_SIGNER, "server auth", Some(address)),
    };
    let old_key = Credentials::load(folder, purpose.file()).ok().map(|old| old.key);
    let (request, key) = SigningRequest::make(&Identity::node(node), address, old_key.as_deref())?;
    let object = json!({
        "metadata": {"generateName": format!("{node}-")},
        "spec": {"request": BASE64_STANDARD.encode(request), "signerName": signer, "usages": ["digital signature", usage]},
    });
    let collection = Kind::SIGNING_REQUEST.collection_path("");
    let answer =
        api.send(http::Request::post(&collection).header(CONTENT_TYPE, JSON), object.to_string().into()).await?;
    let name = serde_json::from_slice::<Metadata>(answer.body())?.metadata.name;

    let outcome = tokio::time::timeout(PATIENCE, wait::until(api, &collection, Some(&name), outcome)).await;
    let certificate = outcome.map_err(|_| format!("nobody has signed the request {name}"))???;
    let certificate = String::from_utf8(BASE64_STANDARD.decode(certificate)?)?;
    Ok(Credentials { certificate, key }.save(folder, purpose.file())?)
}

/// The certificate or why there will be none, once that is settled.
fn outcome(request: Value) -> Option<Result<String, String>> {
    let mut conditions = request["status"]["conditions"].as_array()?.iter();
    match conditions.find(|condition| condition["type"] == "Denied" || condition["type"] == "Failed") {
        Some(refusal) => Some(Err(refusal["message"].as_str().unwrap_or("the request was denied").into())),
        None => Some(Ok(request["status"]["certificate"].as_str()?.into())),
    }
}
