//! TokenRequest and TokenReview: questions that are answered, and never stored.

use std::sync::LazyLock;

use serde_json::{Value, json};
use skiff_model::after;

use super::json::{count, fill, items, spell, text};
use super::{Check, Context, Kind, Rules};
use crate::access::User;
use crate::access::tokens::{self, BINDINGS, ISSUER};
use crate::status::{Result, Status};

const GROUP: &str = "authentication.k8s.io";

/// Sent to a ServiceAccount's `token`.
pub static REQUEST: LazyLock<Kind> = LazyLock::new(|| Kind {
    rules: Rules { defaults, validate: validate_request, answer: Some(issue), ..Rules::PLAIN },
    ..Kind::builtin(GROUP, "TokenRequest", "tokenrequests")
});

pub fn review_kind() -> Kind {
    Kind {
        namespaced: false,
        verbs: &["create"],
        rules: Rules { answer: Some(review), ..Rules::PLAIN },
        ..Kind::builtin(GROUP, "TokenReview", "tokenreviews")
    }
}

fn defaults(request: &mut Value) {
    fill(&mut request["spec"], "expirationSeconds", 3600);
    if items(&request["spec"]["audiences"]).is_empty() {
        request["spec"]["audiences"] = json!([ISSUER]);
    }
}

fn validate_request(request: &Check, _: Option<&Value>) {
    request.at("spec").at("expirationSeconds").between(600, 1 << 32);
}

fn issue(server: &Context, request: &mut Value) -> Result<()> {
    let (namespace, name) = (text(&request["metadata"]["namespace"]), text(&request["metadata"]["name"]));
    let (spec, kinds) = (&request["spec"], server.kinds.snapshot());
    let find = |collection, name| {
        let kind = kinds.core(collection)?;
        let found = server.look_up(collection, if kind.namespaced { namespace } else { "" }, name);
        found.ok_or_else(|| Status::not_found(&kind, name))
    };
    let claim = |object: &Value| json!({"name": object["metadata"]["name"], "uid": object["metadata"]["uid"]});

    let mut bound = json!({"namespace": namespace, "serviceaccount": claim(&find("serviceaccounts", name)?)});
    if let Some(reference) = spec.get("boundObjectRef") {
        let binding = BINDINGS[1..].iter().find(|(kind, ..)| reference["kind"] == *kind);
        let (_, key, collection) =
            binding.ok_or_else(|| Status::bad_request(format!("cannot bind a token to a {}", reference["kind"])))?;
        let object = find(collection, text(&reference["name"]))?;
        if !["", text(&object["metadata"]["uid"])].contains(&text(&reference["uid"])) {
            let why = "the UID in the bound object reference does not match the UID in record";
            return Err(Status::conflict(&*kinds.core(collection)?, text(&reference["name"]), why));
        }
        if *key == "pod" && object["spec"]["serviceAccountName"] != name {
            return Err(Status::bad_request(format!(
                "cannot bind a token of the account {name:?} to a pod that runs under another"
            )));
        }
        if let Some(node) = object["spec"]["nodeName"].as_str().and_then(|node| server.look_up("nodes", "", node)) {
            bound["node"] = claim(&node);
        }
        bound[key] = claim(&object);
    }

    let now = server.clock.now();
    let end = after(now, count(&spec["expirationSeconds"]));
    let claims = json!({"iss": ISSUER, "sub": User::account_name(namespace, name), "aud": spec["audiences"], "jti": server.random.uid(),
        "iat": now.as_second(), "nbf": now.as_second(), "exp": end.as_second(), "kubernetes.io": bound});
    request["status"] =
        json!({"token": server.tokens.sign(&claims).map_err(Status::internal)?, "expirationTimestamp": spell(end)});
    Ok(())
}

fn review(server: &Context, review: &mut Value) -> Result<()> {
    if text(&review["spec"]["token"]).is_empty() {
        return Err(Status::bad_request("token is required for TokenReview in authentication"));
    }
    let asked: Vec<_> = items(&review["spec"]["audiences"]).iter().map(text).collect();
    review["status"] =
        match tokens::verify(server, text(&review["spec"]["token"]), if asked.is_empty() { &[ISSUER] } else { &asked })
        {
            Err(why) => json!({"user": {}, "error": why}),
            Ok(tokens::Bearer { user, audiences }) => {
                json!({"authenticated": true, "user": user, "audiences": audiences})
            }
        };
    Ok(())
}
