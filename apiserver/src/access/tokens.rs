//! Service-account tokens. One is good until it expires, or until its account or the object that it is bound to goes.

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use serde_json::json;
use skiff_model::after;

use super::{User, bootstrap_tokens};
use crate::ApiServer;
use crate::kinds::{count, items, text, time};
use crate::output::JSON;

/// Also the audience that stands for this API server.
pub const ISSUER: &str = "https://kubernetes.default.svc.cluster.local";
/// What a token can be bound to: the kind, its name in the claims, and its collection.
pub const BINDINGS: [(&str, &str, &str); 4] = [
    ("ServiceAccount", "serviceaccount", "serviceaccounts"),
    ("Pod", "pod", "pods"),
    ("Secret", "secret", "secrets"),
    ("Node", "node", "nodes"),
];
/// For clocks that differ, and for a pod that is still stopping when its grace period ends.
const LEEWAY_SECONDS: i64 = 60;

pub struct Bearer {
    pub user: User,
    /// Those of the asked audiences that the token is for.
    pub audiences: Vec<String>,
}

/// The error says why not.
pub fn verify(server: &ApiServer, token: &str, audiences: &[&str]) -> Result<Bearer, String> {
    if let Some(user) = bootstrap_tokens::verify(server, token).filter(|_| audiences.contains(&ISSUER)) {
        return Ok(Bearer { user, audiences: vec![ISSUER.into()] });
    }
    let claims = server.tokens.verify(token).ok_or("invalid bearer token")?;
    let now = server.clock.now();
    if now.as_second() > count(&claims["exp"]) + LEEWAY_SECONDS {
        return Err("service account token has expired".into());
    }
    let shared = audiences.iter().filter(|&asked| items(&claims["aud"]).iter().any(|own| own == asked));
    let shared: Vec<_> = shared.map(|&audience| audience.to_owned()).collect();
    if shared.is_empty() {
        return Err(format!("token audiences {} is invalid for the target audiences {audiences:?}", claims["aud"]));
    }
    let bound = &claims["kubernetes.io"];
    let namespace = text(&bound["namespace"]);
    // A pod's token names its node only for information.
    let binds = |claim: &str| bound.get(claim).is_some() && (claim != "node" || bound.get("pod").is_none());
    for (_, claim, collection) in BINDINGS.into_iter().filter(|(_, claim, _)| binds(claim)) {
        let object =
            server.look_up(collection, if claim == "node" { "" } else { namespace }, text(&bound[claim]["name"]));
        let metadata = &object.unwrap_or_default()["metadata"];
        let is_gone = time(&metadata["deletionTimestamp"]).is_some_and(|end| after(end, LEEWAY_SECONDS) < now);
        if is_gone || metadata["uid"] != bound[claim]["uid"] {
            return Err("service account token has been invalidated".into());
        }
    }
    let facts = [("pod", "name"), ("pod", "uid"), ("node", "name"), ("node", "uid")].into_iter();
    let facts =
        facts.filter_map(|(claim, part)| Some((format!("{claim}-{part}"), bound[claim][part].as_str()?.into())));
    let facts = facts.chain([("credential-id".into(), format!("JTI={}", text(&claims["jti"])))]);
    let user = User {
        name: text(&claims["sub"]).into(),
        uid: text(&bound["serviceaccount"]["uid"]).into(),
        groups: User::account_groups(namespace),
        extra: facts.map(|(key, fact)| (format!("authentication.kubernetes.io/{key}"), vec![fact])).collect(),
    };
    Ok(Bearer { user, audiences: shared })
}

/// OpenID discovery, by which others check our tokens without asking us.
pub async fn openid_configuration() -> Response {
    let document = json!({"issuer": ISSUER, "jwks_uri": format!("{ISSUER}/openid/v1/jwks"), "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"], "id_token_signing_alg_values_supported": ["ES256"]});
    ([(CONTENT_TYPE, JSON)], document.to_string()).into_response()
}

pub async fn public_keys(State(server): State<ApiServer>) -> Response {
    ([(CONTENT_TYPE, "application/jwk-set+json")], server.tokens.public_keys().to_string()).into_response()
}
