//! Questions about access: who am I, may somebody do this, and what may I do.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answerer, Check, Context, Kind, Rules, text};
use crate::access::{self, Action, User, rbac};
use crate::status::{Result, Status};

const GROUP: &str = "authorization.k8s.io";

pub fn kinds() -> [Kind; 5] {
    let question = |group, name: &str, answer: Answerer, validate| Kind {
        namespaced: name.starts_with("Local"),
        verbs: &["create"],
        rules: Rules { answer: Some(answer), validate, ..Rules::PLAIN },
        ..Kind::builtin(group, name, &format!("{}s", name.to_lowercase()))
    };
    [
        question("authentication.k8s.io", "SelfSubjectReview", who_am_i, Rules::PLAIN.validate),
        question(GROUP, "LocalSubjectAccessReview", may_they, validate),
        question(GROUP, "SelfSubjectAccessReview", may_i, validate),
        question(GROUP, "SelfSubjectRulesReview", what_may_i, Rules::PLAIN.validate),
        question(GROUP, "SubjectAccessReview", may_they, validate),
    ]
}

fn validate(review: &Check, _: Option<&Value>) {
    let (spec, metadata) = (review.at("spec"), review.at("metadata"));
    let (object, path) = (spec.at("resourceAttributes"), spec.at("nonResourceAttributes"));
    match (object.is_set(), path.is_set()) {
        (true, true) => path.invalid("cannot be specified in combination with resourceAttributes"),
        (false, false) => {
            object.invalid("exactly one of nonResourceAttributes or resourceAttributes must be specified")
        }
        _ => {}
    }
    if review.value["kind"] != "SelfSubjectAccessReview" && !spec.at("user").is_set() && !spec.at("groups").is_set() {
        spec.at("user").invalid("at least one of user or group must be specified");
    }
    for selector in [object.at("fieldSelector"), object.at("labelSelector")].iter().filter(|it| it.is_set()) {
        selector.exactly_one("rawSelector or list of requirements", |_| true);
        selector.at("requirements").items().for_each(|requirement| _ = requirement.at("key").required());
    }
    for requirement in object.at("labelSelector").at("requirements").items() {
        requirement.at("key").follows(skiff_model::names::qualified_name);
    }
    if metadata.entries().any(|(name, value)| name != "namespace" && value.is_set()) {
        metadata.invalid("must be empty");
    }
    if metadata.at("namespace").is_set() && path.is_set() {
        path.invalid("disallowed on this kind of request");
    } else if metadata.at("namespace").is_set()
        && object.is_set()
        && object.value["namespace"] != metadata.value["namespace"]
    {
        object.at("namespace").invalid("must match metadata.namespace");
    }
}

fn who_am_i(context: &Context, review: &mut Value) -> Result<()> {
    review["metadata"] = json!({"creationTimestamp": super::spell(context.clock.now())});
    review["status"] = json!({"userInfo": context.user});
    Ok(())
}

fn may_i(context: &Context, review: &mut Value) -> Result<()> {
    review["status"] = verdict(context, context.user.unwrap_or(&User::default()), &review["spec"]);
    Ok(())
}

fn may_they(context: &Context, review: &mut Value) -> Result<()> {
    let user = User::deserialize(&review["spec"]).map_err(Status::bad_request)?;
    review["status"] = verdict(context, &user, &review["spec"]);
    Ok(())
}

fn verdict(context: &Context, user: &User, spec: &Value) -> Value {
    let asked = spec.get("resourceAttributes").unwrap_or(&spec["nonResourceAttributes"]);
    let [verb, path, group, version, resource, subresource, namespace, name] =
        ["verb", "path", "group", "version", "resource", "subresource", "namespace", "name"].map(|it| text(&asked[it]));
    // Clients often write a subresource the way a role does.
    let (resource, subresource) =
        resource.split_once('/').filter(|_| subresource.is_empty()).unwrap_or((resource, subresource));
    let action = Action { verb, path, group, version, resource, subresource, namespace, name };
    match rbac::grant(context, user, &action).filter(|_| !user.is_master()) {
        Some(binding) => json!({"allowed": true, "reason": format!("RBAC: allowed by {binding}")}),
        None => json!({"allowed": access::allows(context, user, &action)}),
    }
}

fn what_may_i(context: &Context, review: &mut Value) -> Result<()> {
    let namespace =
        review["spec"]["namespace"].as_str().ok_or_else(|| Status::bad_request("no namespace on request"))?;
    let roles = context.user.map(|user| rbac::roles_of(context, user, namespace)).unwrap_or_default();
    let (objects, paths): (Vec<_>, Vec<_>) =
        roles.iter().flat_map(|role| role.rules()).partition(|rule| rule.paths.is_empty());
    let incomplete = context.user.and_then(User::node).is_some();
    review["status"] = json!({"resourceRules": objects, "nonResourceRules": paths, "incomplete": incomplete});
    (review["metadata"], review["spec"]) = (json!({}), json!({}));
    Ok(())
}
