//! APIService: the entry by which [another server](crate::aggregation) takes over a version of a group.

use serde_json::Value;
use skiff_model::names;

use super::{Check, Column, Context, Kind, Rules, Subresource, items, text, time};
use crate::aggregation::GROUP;
use crate::custom::names::set_condition;
use crate::validation::formats::dns_1035_label;
use crate::validation::path_segment;

pub fn kind() -> Kind {
    let service = |it: &Value, _| match it["spec"].get("service") {
        Some(service) => format!("{}/{}", text(&service["namespace"]), text(&service["name"])).into(),
        None => "Local".into(),
    };
    let available = |it: &Value, _| match items(&it["status"]["conditions"]).iter().find(|it| it["type"] == "Available")
    {
        Some(condition) if condition["status"] == "True" => "True".into(),
        Some(condition) => format!("{} ({})", text(&condition["status"]), text(&condition["reason"])).into(),
        None => "Unknown".into(),
    };
    let schema = skiff_schema::builtin("io.k8s.kube-aggregator.pkg.apis.apiregistration.v1.APIService");
    Kind {
        namespaced: false,
        categories: vec!["api-extensions".into()],
        subresources: vec![Subresource::Status],
        columns: vec![
            Column::name(),
            Column::computed("Service", service),
            Column::computed("Available", available),
            Column::age(),
        ],
        rules: Rules {
            name: path_segment,
            prepare,
            validate,
            validate_status,
            permit,
            put_needs_version: true,
            ..Rules::PLAIN
        },
        ..Kind::new(GROUP, "v1", "APIService", "apiservices", schema)
    }
}

/// Nothing need be asked about a version that this server has itself.
fn prepare(object: &mut Value, old: Option<&Value>) {
    if old.is_none() && object["spec"].get("service").is_none() {
        let now = time(&object["metadata"]["creationTimestamp"]);
        set_condition(&mut object["status"], "Available", true, "Local", "Local APIServices are always available", now);
    }
}

fn validate(object: &Check, _: Option<&Value>) {
    let (spec, metadata) = (object.at("spec"), object.at("metadata"));
    let (group, version, service) = (spec.at("group"), spec.at("version"), spec.at("service"));
    let name = format!("{}.{}", version.text(), group.text());
    if metadata.at("name").text() != name {
        metadata.at("name").invalid(format!("must be `spec.version+\".\"+spec.group`: {name:?}"));
    }
    if !group.is_set() && version.text() != "v1" {
        group.missing("only v1 may have an empty group and it better be legacy kube");
    }
    group.follows(names::dns_subdomain);
    version.required().follows(dns_1035_label);
    spec.at("groupPriorityMinimum").between(1, 20_000);
    spec.at("versionPriority").between(1, 1000);
    let (bundle, trusts_anyone) = (spec.at("caBundle"), spec.at("insecureSkipTLSVerify"));
    if service.is_set() {
        service.at("namespace").required();
        service.at("name").required();
        service.at("port").between(1, 65535);
    } else if bundle.is_set() {
        bundle.invalid("local APIs may not have a caBundle");
    }
    if trusts_anyone.is_set() && (bundle.is_set() || !service.is_set()) {
        trusts_anyone.invalid("may not be true for a local API, or if caBundle is present");
    }
}

fn validate_status(object: &Check, _: &Value) {
    for condition in object.at("status").at("conditions").items() {
        condition.at("status").required().one_of(&["True", "False", "Unknown"]);
    }
}

/// A metrics server may take the place of ours. Without any other built-in group the cluster would stop.
fn permit(context: &Context, object: &Value, _: Option<&Value>) -> Result<(), String> {
    let (group, version) = (text(&object["spec"]["group"]), text(&object["spec"]["version"]));
    let is_built_in = context.kinds.snapshot().of(group, version).any(Kind::has_protobuf);
    match is_built_in && object["spec"].get("service").is_some() {
        true => Err("this version is built in, and cannot be handed to another server".into()),
        false => Ok(()),
    }
}
