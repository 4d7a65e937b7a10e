//! CustomResourceDefinition. The kinds that one defines are made in `custom`.

mod schema;
mod version;

use serde::Deserialize;
use serde_json::{Value, json};
use skiff_schema::builtin;

use super::json::{holds, push, remove};
use super::{Check, Column, Context, Deletion, Kind, Rules, Subresource, fill, items, text};
use crate::custom::names::{Names, set_condition};
use crate::validation::formats::{self, dns_1035_label};
use crate::validation::kind_name;

/// Holds a definition until its objects are gone.
pub const CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";
const APPROVAL: &str = "api-approved.kubernetes.io";
const APPROVAL_HELP: &str = "see https://github.com/kubernetes/enhancements/pull/1111";

pub fn kind() -> Kind {
    let schema = builtin("io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.CustomResourceDefinition");
    Kind {
        short_names: vec!["crd".into(), "crds".into()],
        categories: vec!["api-extensions".into()],
        namespaced: false,
        subresources: vec![Subresource::Status],
        columns: vec![Column::name(), Column::field("Created At", "/metadata/creationTimestamp", "").of_type("date")],
        rules: Rules {
            defaults,
            prepare,
            admit,
            validate,
            prepare_status: |definition, _, _, _| {
                if definition["status"]["storedVersions"].is_null() {
                    prepare(definition, None);
                }
            },
            validate_status: |definition, _| names(&definition.at("status").at("acceptedNames")),
            warnings: schema::unknown_formats,
            generation_counts: &["/spec"],
            put_needs_version: true,
            deletion: Deletion { on_mark, starts_generation: false, shows_object: true, ..Deletion::AT_ONCE },
            ..Rules::PLAIN
        },
        ..Kind::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", schema)
    }
}

fn defaults(definition: &mut Value) {
    let spec = &mut definition["spec"];
    let kind = text(&spec["names"]["kind"]).to_owned();
    if !kind.is_empty() {
        fill(&mut spec["names"], "singular", kind.to_lowercase());
        fill(&mut spec["names"], "listKind", kind + "List");
    }
    fill(spec, "conversion", json!({"strategy": "None"}));
    if spec["conversion"].get("webhook") == Some(&json!({})) {
        remove(&mut spec["conversion"], "webhook");
    }
    spec.pointer_mut("/conversion/webhook/clientConfig/service")
        .into_iter()
        .for_each(|service| fill(service, "port", 443));
}

fn prepare(definition: &mut Value, _: Option<&Value>) {
    let storage = items(&definition["spec"]["versions"]).iter().find(|version| version["storage"] == true);
    if let Some(name) = storage.map(|version| version["name"].clone())
        && !items(&definition["status"]["storedVersions"]).contains(&name)
    {
        push(&mut definition["status"], "storedVersions", name);
    }
}

/// Claims the names with the write that makes the definition, so that its kind is served from then on.
fn admit(context: &Context, definition: &mut Value) -> super::kind::Verdict {
    let names = Names::deserialize(&definition["spec"]["names"]).unwrap_or_default();
    let (group, now) = (text(&definition["spec"]["group"]).to_owned(), context.clock.now());
    let approval = definition["metadata"]["annotations"][APPROVAL].as_str().map(String::from);
    let status = &mut definition["status"];
    if let Some(approval) = approval.filter(|_| is_protected(&group)) {
        let (holds, reason, message) = match approval.starts_with("unapproved") {
            true => (false, "UnapprovedAnnotation", format!("not approved: {approval:?}")),
            false => (true, "ApprovedAnnotation", format!("approved in {approval}")),
        };
        set_condition(status, "KubernetesAPIApprovalPolicyConformant", holds, reason, &message, Some(now));
    }
    names.claim(&group, &context.kinds.snapshot(), status, now);
    Ok(())
}

fn on_mark(definition: &mut Value) {
    if !items(&definition["metadata"]["finalizers"]).contains(&CLEANUP.into()) {
        push(&mut definition["metadata"], "finalizers", CLEANUP.into());
    }
    let message = "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon";
    set_condition(&mut definition["status"], "Terminating", true, "InstanceDeletionPending", message, None);
}

fn validate(definition: &Check, old: Option<&Value>) {
    let (metadata, spec) = (definition.at("metadata"), definition.at("spec"));
    let (group, own_names) = (spec.at("group"), spec.at("names"));
    if old.is_none()
        && metadata.at("name").is_set()
        && metadata.at("name").text() != format!("{}.{}", own_names.at("plural").text(), group.text())
    {
        metadata.at("name").invalid(r#"must be spec.names.plural+"."+spec.group"#);
    }
    group.required().follows(|group| match skiff_model::names::dns_subdomain(group) {
        problems if problems.is_empty() && !group.contains('.') => {
            vec!["should be a domain with at least one dot".into()]
        }
        problems => problems,
    });
    if is_protected(group.text()) {
        approval(&metadata.at("annotations").key(APPROVAL));
    }
    spec.at("scope").required().one_of(&["Cluster", "Namespaced"]);
    ["plural", "singular", "kind", "listKind"].into_iter().for_each(|name| _ = own_names.at(name).required());
    names(&own_names);
    if spec.at("preserveUnknownFields").is_set() {
        let advice = "set x-kubernetes-preserve-unknown-fields to true in spec.versions[*].schema instead";
        spec.at("preserveUnknownFields").invalid(format!("cannot set to true, {advice}"));
    }
    conversion(&spec.at("conversion"));
    if old.is_none_or(|old| old["spec"]["versions"] != spec.value["versions"]) {
        version::validate(&spec);
        stored_versions(&definition.at("status").at("storedVersions"), items(&spec.value["versions"]));
    }
    if let Some(old) = old {
        group.unchanged(Some(&old["spec"]["group"]));
        own_names.at("plural").unchanged(Some(&old["spec"]["names"]["plural"]));
    }
    if let Some(old) = old.filter(|old| holds(old, "Established")) {
        spec.at("scope").unchanged(Some(&old["spec"]["scope"]));
        own_names.at("kind").unchanged(Some(&old["spec"]["names"]["kind"]));
    }
}

/// Whether the group is one of Kubernetes' own.
fn is_protected(group: &str) -> bool {
    [".k8s.io", ".kubernetes.io"].into_iter().any(|domain| format!(".{group}").ends_with(domain))
}

fn approval(annotation: &Check) {
    let rule = format!("protected groups must have approval annotation {APPROVAL:?}");
    if annotation.text().is_empty() {
        annotation.missing(format!("{rule}, {APPROVAL_HELP}"));
    } else if !annotation.text().starts_with("unapproved")
        && formats::url(annotation.text()).is_none_or(|url| url.host().is_none())
    {
        annotation
            .invalid(format!("{rule} with either a URL or a reason starting with \"unapproved\", {APPROVAL_HELP}"));
    }
}

fn names(names: &Check) {
    ["plural", "singular"].into_iter().for_each(|name| names.at(name).follows(dns_1035_label));
    for list in ["shortNames", "categories"].map(|name| names.at(name)) {
        list.items().for_each(|name| dns_1035_label(name.text()).into_iter().for_each(|why| name.invalid(why)));
    }
    for kind in ["kind", "listKind"].map(|name| names.at(name)) {
        kind.follows(kind_name);
    }
    if names.at("listKind").is_set() && names.value["kind"] == names.value["listKind"] {
        names.at("listKind").invalid("kind and listKind may not be the same");
    }
}

fn conversion(conversion: &Check) {
    conversion.at("strategy").required().one_of(&["None", "Webhook"]);
    // Kubernetes names these by the places that they had in an earlier version.
    let (config, versions) = (conversion.at("webhookClientConfig"), conversion.at("conversionReviewVersions"));
    let webhook = &conversion.value["webhook"];
    let (config, versions) =
        (config.showing(&webhook["clientConfig"]), versions.showing(&webhook["conversionReviewVersions"]));
    if conversion.at("strategy").text() != "Webhook" {
        let set = [config, versions].into_iter().filter(Check::is_set);
        return set.for_each(|it| it.forbidden("should not be set when strategy is not set to Webhook"));
    }
    if config.is_set() {
        crate::validation::client_config(&config);
    } else {
        config.missing("required when strategy is set to Webhook");
    }
    for (index, version) in versions.items().enumerate() {
        version.follows(dns_1035_label);
        if items(versions.value)[..index.min(100)].contains(version.value) {
            version.invalid("duplicate version");
        }
    }
    if versions.required().is_set() && !versions.items().any(|version| ["v1", "v1beta1"].contains(&version.text())) {
        versions.invalid("must include at least one of v1, v1beta1");
    }
}

fn stored_versions(stored: &Check, versions: &[Value]) {
    if !stored.is_set() {
        stored.invalid("must have at least one stored version");
    }
    for name in stored.items().filter(|name| versions.iter().all(|version| version["name"] != *name.value)) {
        let name_text = name.text();
        name.invalid(format!(
            "missing from spec.versions; {name_text} was previously a storage version, and must remain in spec.versions until \
            a storage migration ensures no data remains persisted in {name_text} and removes {name_text} from status.storedVersions"
        ));
    }
}
