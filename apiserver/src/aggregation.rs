//! Aggregation: an APIService hands one version of one group to another server, which then seems a part of this one.
//!
//! That server trusts the headers that name the user because the connection shows the *front proxy's* certificate. It
//! comes from an authority of its own, so that no other client of the cluster can pass for the proxy.

mod discovery;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_model::Conditions;
use skiff_pki::{Authority, Credentials, Identity, Trust};
use skiff_store::{Decoded, Mirror};

use crate::ApiServer;
use crate::access::User;
use crate::dial::{Place, Remote};
use crate::request::Address;
use crate::status::{Result, Status};

pub const GROUP: &str = "apiregistration.k8s.io";
const PROXY_NAME: &str = "front-proxy-client";

pub struct Aggregator {
    services: Mirror<Decoded<ApiService>>,
    /// `None` for a server that makes no connections.
    pub proxy: Option<FrontProxy>,
}

pub struct FrontProxy {
    credentials: Credentials,
    /// The data of the ConfigMap from which other servers learn whom to believe.
    pub terms: Value,
}

#[derive(Deserialize)]
struct ApiService {
    spec: Spec,
    status: Standing,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    group: String,
    version: String,
    version_priority: i32,
    /// Null if this server serves the version itself.
    service: Value,
    ca_bundle: Value,
    #[serde(rename = "insecureSkipTLSVerify")]
    trusts_anyone: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Standing {
    conditions: Conditions,
}

/// Passes the request to the server that has its version, or else to `next`.
pub async fn route(server: &ApiServer, user: &User, request: Request, next: Next) -> Result<Response> {
    let services = server.aggregator.services.read(&server.store);
    let elsewhere: Vec<_> = services.all().filter(|service| !service.spec.service.is_null()).cloned().collect();
    if elsewhere.is_empty() {
        return Ok(next.run(request).await);
    }
    let path = request.uri().path().to_owned();
    let address = Address::parse(path.strip_prefix("/openapi/v3").unwrap_or(&path)).unwrap_or_default();
    match elsewhere.iter().find(|it| (&*it.spec.group, &*it.spec.version) == (address.group, address.version)) {
        Some(service) => forward(server, service, user, request).await,
        None if request.method() == Method::GET && address.version.is_empty() => {
            discovery::merge(server, &elsewhere, user, request, next).await
        }
        None => Ok(next.run(request).await),
    }
}

async fn forward(server: &ApiServer, service: &Arc<ApiService>, user: &User, mut request: Request) -> Result<Response> {
    let Spec { group, version, service, ca_bundle, trusts_anyone, .. } = &service.spec;
    let unavailable = |why| Status::unavailable(format!("the server of {group}/{version} is unavailable: {why}"));
    let remote = Remote {
        place: Place::service(service),
        trust: if *trusts_anyone { Trust::Anyone } else { Remote::trust(ca_bundle).map_err(unavailable)? },
        credentials: server.aggregator.proxy.as_ref().map(|proxy| proxy.credentials.clone()),
    };

    *request.uri_mut() = request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
    // The user is named last, as a client may ask for any header to be dropped on the way.
    let send = async |mut request: Request<Body>| {
        name_user(request.headers_mut(), user).map_err(|_| "the user's name cannot stand in a header")?;
        server.send_to(&remote, request).await
    };
    skiff_tunnel::relay(request, send).await.map_err(unavailable)
}

/// Takes out the client's credentials, and whatever it claims about itself.
fn name_user(headers: &mut HeaderMap, user: &User) -> http::Result<()> {
    let is_claim = |name: &&HeaderName| {
        ["authorization", "impersonate-", "x-remote-"].iter().any(|it| name.as_str().starts_with(it))
    };
    Vec::from_iter(headers.keys().filter(is_claim).cloned()).into_iter().for_each(|name| _ = headers.remove(name));

    let uid = [("uid".to_owned(), &user.uid)].into_iter().filter(|(_, uid)| !uid.is_empty());
    let groups = user.groups.iter().map(|group| ("group".to_owned(), group));
    let extras = user.extra.iter().flat_map(|(key, values)| {
        values.iter().map(move |value| (format!("extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC)), value))
    });
    for (part, value) in [("user".to_owned(), &user.name)].into_iter().chain(uid).chain(groups).chain(extras) {
        headers.append(HeaderName::try_from(format!("x-remote-{part}"))?, HeaderValue::from_bytes(value.as_bytes())?);
    }
    Ok(())
}

impl Aggregator {
    pub fn new(proxy: Option<FrontProxy>) -> Self {
        Self { services: Mirror::new("apiservices.apiregistration.k8s.io"), proxy }
    }
}

impl FrontProxy {
    /// `client_ca` is the authority of the cluster's clients, as PEM.
    pub fn new(authority: &Authority, client_ca: String) -> std::result::Result<Self, skiff_pki::Error> {
        let list = |name: &str| json!([name]).to_string();
        let terms = json!({
            "client-ca-file": client_ca,
            "requestheader-client-ca-file": authority.certificate(),
            "requestheader-allowed-names": list(PROXY_NAME),
            "requestheader-username-headers": list("X-Remote-User"),
            "requestheader-uid-headers": list("X-Remote-Uid"),
            "requestheader-group-headers": list("X-Remote-Group"),
            "requestheader-extra-headers-prefix": list("X-Remote-Extra-"),
        });
        Ok(Self {
            credentials: authority.issue_client(&Identity { name: PROXY_NAME.into(), groups: Vec::new() })?,
            terms,
        })
    }
}
