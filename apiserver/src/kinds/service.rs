//! Service: one address, and perhaps a port on every node, in front of some pods.

use std::collections::HashSet;
use std::net::Ipv4Addr;

use serde_json::{Value, json};
use skiff_model::{Timestamp, names};

use super::json::{fill, items, items_mut, mirror_first, or_none, remove, text};
use super::{Check, Column, Deletion, Kind, Rules, Selectable, Subresource, template};
use crate::pipeline::allocate::{Pool, Slot};
use crate::validation::{self, port_name};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["svc".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Proxy, Subresource::Status],
        columns: vec![
            Column::name(),
            Column::field("Type", "/spec/type", ""),
            Column::field("Cluster-IP", "/spec/clusterIP", "<none>"),
            Column::computed("External-IP", external_addresses),
            Column::computed("Port(s)", ports),
            Column::age(),
            Column::computed("Selector", |service, _| template::labels_cell(&service["spec"]["selector"])).wide(),
        ],
        selectable: Selectable::metadata_and(["spec.clusterIP", "spec.type"].map(Selectable::new)),
        rules: Rules {
            name: crate::validation::formats::dns_1035_label,
            defaults,
            prepare,
            validate,
            warnings,
            slots,
            put_creates: true,
            deletion: Deletion { shows_object: true, ..Deletion::AT_ONCE },
            validate_status: crate::validation::status::service,
            ..Rules::PLAIN
        },
        ..Kind::builtin("", "Service", "services")
    }
}

fn has_address(spec: &Value) -> bool {
    spec["type"] != "ExternalName"
}

fn may_have_node_ports(spec: &Value) -> bool {
    spec["type"] == "NodePort" || is_load_balancer(spec)
}

fn is_load_balancer(spec: &Value) -> bool {
    spec["type"] == "LoadBalancer"
}

fn is_external(spec: &Value) -> bool {
    may_have_node_ports(spec) || (has_address(spec) && spec.get("externalIPs").is_some())
}

fn has_health_check(spec: &Value) -> bool {
    is_load_balancer(spec) && spec["externalTrafficPolicy"] == "Local"
}

type Condition = fn(&Value) -> bool;

/// Fields that belong only to some Services, and which those are.
const CONDITIONAL: [(&str, Condition); 9] = [
    ("allocateLoadBalancerNodePorts", is_load_balancer),
    ("clusterIP", has_address),
    ("clusterIPs", has_address),
    ("externalTrafficPolicy", is_external),
    ("healthCheckNodePort", has_health_check),
    ("internalTrafficPolicy", has_address),
    ("ipFamilies", has_address),
    ("ipFamilyPolicy", has_address),
    ("loadBalancerClass", is_load_balancer),
];

fn defaults(service: &mut Value) {
    for balancer in
        items_mut(&mut service["status"]["loadBalancer"], "ingress").iter_mut().filter(|it| it.get("ip").is_some())
    {
        fill(balancer, "ipMode", "VIP");
    }
    let spec = &mut service["spec"];
    for port in items_mut(spec, "ports").iter_mut().filter(|port| port["targetPort"] == 0 || port["targetPort"] == "") {
        port["targetPort"] = port["port"].clone();
    }
    if spec["sessionAffinity"] == "ClientIP" {
        fill(&mut spec["sessionAffinityConfig"]["clientIP"], "timeoutSeconds", 10_800);
    } else {
        remove(spec, "sessionAffinityConfig");
    }
    let defaults = [
        ("internalTrafficPolicy", json!("Cluster")),
        ("externalTrafficPolicy", json!("Cluster")),
        ("allocateLoadBalancerNodePorts", json!(true)),
    ];
    for ((field, default), applies) in defaults.into_iter().zip([has_address, is_external, is_load_balancer]) {
        if applies(spec) {
            fill(spec, field, default);
        }
    }
}

/// What the server filled in stays through an update that leaves it out, and goes when the type no longer has it.
fn prepare(service: &mut Value, old: Option<&Value>) {
    let (spec, old) = (&mut service["spec"], old.map_or(&Value::Null, |old| &old["spec"]));
    for (field, applies) in CONDITIONAL {
        match old.get(field) {
            Some(before) if applies(spec) && field != "loadBalancerClass" => fill(spec, field, before.clone()),
            Some(before) if !applies(spec) && spec[field] == *before => drop(remove(spec, field)),
            _ => {}
        }
    }
    let (keeps_ports, asked) = (may_have_node_ports(spec), node_ports(spec));
    for port in items_mut(spec, "ports") {
        let before =
            items(&old["ports"]).iter().find(|before| before["name"] == port["name"]).and_then(|it| it.get("nodePort"));
        match before {
            Some(before) if keeps_ports && !asked.contains(before) => fill(port, "nodePort", before.clone()),
            Some(before) if !keeps_ports && port["nodePort"] == *before => drop(remove(port, "nodePort")),
            _ => {}
        }
    }
    if has_address(spec) {
        mirror_first(spec, "clusterIP", "clusterIPs", None);
        fill(spec, "ipFamilies", json!(["IPv4"]));
        fill(spec, "ipFamilyPolicy", "SingleStack");
    }
    if !is_load_balancer(spec) {
        service["status"]["loadBalancer"] = json!({});
    }
}

fn node_ports(spec: &Value) -> HashSet<Value> {
    items(&spec["ports"]).iter().filter_map(|port| port.get("nodePort").cloned()).collect()
}

fn slots(service: &Value) -> Vec<Slot> {
    let (spec, mut slots) = (&service["spec"], Vec::new());
    if has_address(spec) && spec["clusterIP"] != "None" {
        slots.push(Slot {
            pool: Pool::Addresses,
            parent: "/spec".into(),
            field: "clusterIP",
            list: Some("clusterIPs"),
        });
    }
    let is_automatic = may_have_node_ports(spec) && spec["allocateLoadBalancerNodePorts"] != false;
    for (index, _) in
        items(&spec["ports"]).iter().enumerate().filter(|(_, port)| is_automatic || port.get("nodePort").is_some())
    {
        slots.push(Slot {
            pool: Pool::NodePorts,
            parent: format!("/spec/ports/{index}"),
            field: "nodePort",
            list: None,
        });
    }
    if has_health_check(spec) {
        slots.push(Slot { pool: Pool::NodePorts, parent: "/spec".into(), field: "healthCheckNodePort", list: None });
    }
    slots
}

fn validate(service: &Check, old: Option<&Value>) {
    let spec = service.at("spec");
    validate_ports(&spec);
    validate_addresses(&spec, old.map(|old| &old["spec"]));
    validation::labels(&spec.at("selector"));
    spec.at("trafficDistribution").if_set().one_of(&["PreferClose", "PreferSameZone", "PreferSameNode"]);
    spec.at("sessionAffinityConfig").at("clientIP").at("timeoutSeconds").between(1, 86_400);
    for (field, _) in CONDITIONAL.iter().filter(|(field, applies)| spec.at(field).is_set() && !applies(spec.value)) {
        spec.at(field).forbidden(format!("may not be set for this kind of {} Service", spec.at("type").text()));
    }
    if !has_address(spec.value) {
        spec.at("externalName").required().follows(|name| names::dns_subdomain(name.strip_suffix('.').unwrap_or(name)));
    }
}

fn validate_ports(spec: &Check) {
    let ports = spec.at("ports");
    if has_address(spec.value) && spec.at("clusterIP").text() != "None" {
        ports.required();
    }
    ports.unique_by("name");
    let mut seen = HashSet::new();
    for port in ports.items() {
        if items(ports.value).len() > 1 {
            port.at("name").required();
        }
        port.at("name").follows(names::dns_label);
        port.at("targetPort").follows(port_name);
        validation::app_protocol(&port);
        ["port", "targetPort", "nodePort"].iter().for_each(|name| port.at(name).between(1, 65535));
        if port.at("nodePort").is_set() && !may_have_node_ports(spec.value) {
            port.at("nodePort").forbidden(format!("may not be used when `type` is '{}'", spec.at("type").text()));
        }
        for name in ["port", "nodePort"].into_iter().filter(|name| port.at(name).is_set()) {
            if !seen.insert((name, port.at(name).count(), text(&port.value["protocol"]))) {
                if name == "port" { port } else { port.at(name) }.duplicate();
            }
        }
    }
    if spec.value.get("healthCheckNodePort").is_some_and(|port| node_ports(spec.value).contains(port)) {
        spec.at("healthCheckNodePort").duplicate();
    }
}

fn validate_addresses(spec: &Check, old: Option<&Value>) {
    let addresses = spec.at("clusterIPs");
    for address in addresses.items() {
        match address.text() {
            "None" if may_have_node_ports(spec.value) => {
                address.invalid(format!("may not be set to 'None' for {} services", spec.at("type").text()))
            }
            "None" => {}
            text if text.parse::<Ipv4Addr>().is_err() => {
                address.invalid("must be a valid IPv4 address, (e.g. 10.9.8.7)")
            }
            _ => {}
        }
        if old.and_then(|old| old.get("clusterIP")).is_some_and(|before| before != address.value) {
            address.invalid("may not change once set");
        }
    }
    if !is_load_balancer(spec.value) && spec.at("loadBalancerSourceRanges").is_set() {
        spec.at("loadBalancerSourceRanges").forbidden("may only be used when `type` is 'LoadBalancer'");
    }
    spec.at("ipFamilies")
        .items()
        .filter(|family| family.text() != "IPv4")
        .for_each(|family| family.invalid("not configured on this cluster"));
    if spec.at("ipFamilyPolicy").text() == "RequireDualStack" {
        spec.at("ipFamilyPolicy").invalid("this cluster is not configured for dual-stack services");
    }
    spec.at("externalIPs").items().for_each(|address| address.required().follows(validation::reachable_address));
    spec.at("loadBalancerSourceRanges")
        .items()
        .for_each(|range| range.required().follows(|text| validation::cidr(text.trim())));
}

fn warnings(service: &Value) -> Vec<String> {
    let asked =
        ["loadBalancerIP", "trafficDistribution"].into_iter().filter(|field| service["spec"].get(field).is_some());
    let unanswered = has_health_check(&service["spec"]).then(|| {
        "spec.healthCheckNodePort: not supported by skiff: nothing answers there, and its own load balancer needs no check".into()
    });
    asked.map(|field| format!("spec.{field}: not supported by skiff: it has no effect")).chain(unanswered).collect()
}

/// Where a Service or an Ingress is reached from outside.
pub fn balancers(object: &Value) -> impl Iterator<Item = &str> {
    items(&object["status"]["loadBalancer"]["ingress"]).iter().map(|it| text(it.get("ip").unwrap_or(&it["hostname"])))
}

fn external_addresses(service: &Value, _: Timestamp) -> Value {
    let spec = &service["spec"];
    let all = balancers(service).chain(items(&spec["externalIPs"]).iter().map(text)).collect::<Vec<_>>().join(",");
    match text(&spec["type"]) {
        "ExternalName" => spec["externalName"].clone(),
        "LoadBalancer" if all.is_empty() => "<pending>".into(),
        _ => or_none(all),
    }
}

fn ports(service: &Value, _: Timestamp) -> Value {
    let port = |port: &Value| {
        let on_nodes = port.get("nodePort").map(|number| format!(":{number}")).unwrap_or_default();
        format!("{}{on_nodes}/{}", port["port"], text(&port["protocol"]))
    };
    or_none(items(&service["spec"]["ports"]).iter().map(port).collect::<Vec<_>>().join(","))
}
