//! Ingress, which routes HTTP to Services by host and path, and IngressClass, which says whose job that is.

use std::net::IpAddr;

use serde_json::Value;
use skiff_model::names;
use skiff_store::Selection;

use super::endpoints::first_few;
use super::json::{fill, items, or_none, text};
use super::service::balancers;
use super::{Check, Column, Kind, Rules, Subresource};
use crate::kinds::Context;
use crate::validation::{broken, port_name};

const GROUP: &str = "networking.k8s.io";
const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";
const DEFAULT_ANNOTATION: &str = "ingressclass.kubernetes.io/is-default-class";

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ing".into()],
        subresources: vec![Subresource::Status],
        columns: vec![
            Column::name(),
            Column::field("Class", "/spec/ingressClassName", "<none>"),
            Column::computed("Hosts", |ingress, _| {
                let hosts = items(&ingress["spec"]["rules"]).iter().filter_map(|rule| rule["host"].as_str());
                first_few(hosts.map(String::from)).unwrap_or("*".into()).into()
            }),
            Column::computed("Address", |ingress, _| balancers(ingress).collect::<Vec<_>>().join(",").into()),
            Column::computed("Ports", |ingress, _| {
                if ingress["spec"].get("tls").is_some() { "80, 443" } else { "80" }.into()
            }),
            Column::age(),
        ],
        rules: Rules { admit: take_default_class, validate, generation_counts: &["/spec"], ..Rules::PLAIN },
        ..Kind::builtin(GROUP, "Ingress", "ingresses")
    }
}

/// Of several default classes the newest counts.
fn take_default_class(server: &Context, ingress: &mut Value) -> Result<(), String> {
    let selection = Selection { collection: format!("ingressclasses.{GROUP}"), ..Selection::default() };
    let classes = server.store.list(&selection, None, None).map_err(|error| error.to_string())?.objects;
    let metadata = classes.iter().filter_map(|class| Some(class.decode::<Value>().ok()?["metadata"].take()));
    let defaults = metadata.filter(|class| class["annotations"][DEFAULT_ANNOTATION] == "true");
    let newest = defaults.max_by(|a, b| text(&a["creationTimestamp"]).cmp(text(&b["creationTimestamp"])));
    if let Some(class) = newest.filter(|_| ingress["metadata"]["annotations"].get(CLASS_ANNOTATION).is_none()) {
        fill(&mut ingress["spec"], "ingressClassName", class["name"].clone());
    }
    Ok(())
}

fn validate(ingress: &Check, _: Option<&Value>) {
    let spec = ingress.at("spec");
    if !spec.at("defaultBackend").is_set() && !spec.at("rules").is_set() {
        spec.invalid("either `defaultBackend` or `rules` must be specified");
    }
    spec.at("ingressClassName").if_set().follows(names::dns_subdomain);
    backend(&spec.at("defaultBackend"));
    for tls in spec.at("tls").items() {
        tls.at("hosts").items().for_each(|name| name.required().follows(wildcard_name));
        tls.at("secretName").follows(names::dns_subdomain);
    }
    for rule in spec.at("rules").items() {
        rule.at("host").follows(host);
        let http = rule.at("http");
        if http.is_set() {
            http.at("paths").required().items().for_each(|one| path(&one));
        }
    }
}

fn host(name: &str) -> Vec<String> {
    let is_address = name.parse::<IpAddr>().is_ok();
    [broken([(!is_address, "must be a DNS name, not an IP address")]), wildcard_name(name)].concat()
}

fn wildcard_name(name: &str) -> Vec<String> {
    names::dns_subdomain(name.strip_prefix("*.").unwrap_or(name))
}

fn path(entry: &Check) {
    let (path, is_strict) = (entry.at("path"), entry.at("pathType").required().text() != "ImplementationSpecific");
    if (is_strict || path.is_set()) && entry.at("pathType").is_set() && !path.text().starts_with('/') {
        path.invalid("must be an absolute path");
    }
    let closed = format!("{}/", path.text().trim_end_matches('/'));
    for odd in ["//", "/./", "/../", "%2f", "%2F"].into_iter().filter(|odd| is_strict && closed.contains(odd)) {
        path.invalid(format!("must not contain '{odd}'"));
    }
    backend(&entry.at("backend"));
}

fn backend(backend: &Check) {
    backend.exactly_one("service or resource", |_| true);
    reference(&backend.at("resource"));
    let service = backend.at("service");
    if service.is_set() {
        service.at("name").required().follows(crate::validation::formats::dns_1035_label);
        let port = service.at("port");
        port.exactly_one("port name or number", |_| true);
        port.at("name").follows(port_name);
        port.at("number").between(1, 65535);
    }
}

/// To an object of any kind.
fn reference(reference: &Check) {
    if reference.is_set() {
        reference.at("apiGroup").if_set().follows(names::dns_subdomain);
        ["kind", "name"].iter().for_each(|part| reference.at(part).required().follows(crate::validation::path_segment));
    }
}

pub fn class_kind() -> Kind {
    let parameters = |class: &Value, _| {
        let reference = class["spec"].get("parameters");
        or_none(reference.map(|it| format!("{}/{}", text(&it["kind"]), text(&it["name"]))).unwrap_or_default())
    };
    Kind {
        namespaced: false,
        columns: vec![
            Column::name(),
            Column::field("Controller", "/spec/controller", ""),
            Column::computed("Parameters", parameters),
            Column::age(),
        ],
        rules: Rules { validate: validate_class, generation_counts: &["/spec"], ..Rules::PLAIN },
        ..Kind::builtin(GROUP, "IngressClass", "ingressclasses")
    }
}

fn validate_class(class: &Check, old: Option<&Value>) {
    let spec = class.at("spec");
    let (controller, parameters) = (spec.at("controller"), spec.at("parameters"));
    reference(&parameters);
    parameters.at("scope").if_set().one_of(&["Cluster", "Namespace"]);
    match (parameters.at("scope").text(), parameters.at("namespace")) {
        ("Namespace", namespace) => namespace.required().follows(names::dns_label),
        ("Cluster", namespace) if namespace.is_set() => namespace.forbidden("`parameters.scope` is set to 'Cluster'"),
        _ => {}
    }
    controller.unchanged(old.map(|old| &old["spec"]["controller"]));
    controller.required().follows(|name| {
        let is_prefixed = name
            .split_once('/')
            .is_some_and(|(domain, path)| names::dns_subdomain(domain).is_empty() && !path.is_empty());
        broken([(is_prefixed, "must be a domain-prefixed path (such as \"acme.io/foo\")")])
    });
}
