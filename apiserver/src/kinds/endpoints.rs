//! EndpointSlice, and Endpoints, its older form: the addresses behind a Service.

use std::collections::HashSet;
use std::net::IpAddr;

use serde_json::Value;
use skiff_model::{Timestamp, names};

use super::json::{items, or_none, text};
use super::{Check, Column, Kind, Rules};
use crate::validation::reachable_address;

const MOST_ENDPOINTS: usize = 1000;
/// Of a list in a cell.
const SHOWN: usize = 3;

pub fn slice_kind() -> Kind {
    Kind {
        columns: vec![
            Column::name(),
            Column::field("AddressType", "/addressType", ""),
            Column::computed("Ports", |slice, _| {
                let port = |port: &Value| {
                    port["port"].as_i64().map_or_else(|| text(&port["name"]).into(), |it| it.to_string())
                };
                first_few(items(&slice["ports"]).iter().map(port))
                    .filter(|it| !it.is_empty())
                    .unwrap_or("<unset>".into())
                    .into()
            }),
            Column::computed("Endpoints", |slice, _| {
                let addresses = items(&slice["endpoints"]).iter().flat_map(|endpoint| items(&endpoint["addresses"]));
                first_few(addresses.map(|address| text(address).into())).unwrap_or("<unset>".into()).into()
            }),
            Column::age(),
        ],
        rules: Rules {
            validate: validate_slice,
            generation_counts: &["/endpoints", "/ports", "/metadata/labels"],
            ..Rules::PLAIN
        },
        ..Kind::builtin("discovery.k8s.io", "EndpointSlice", "endpointslices")
    }
}

fn validate_slice(slice: &Check, old: Option<&Value>) {
    let family = slice.at("addressType");
    family.required().unchanged(old.map(|old| &old["addressType"]));
    let mut names_seen = HashSet::new();
    for port in slice.at("ports").items() {
        port.at("name").follows(names::dns_label);
        port.at("port").between(0, 65535);
        crate::validation::app_protocol(&port);
        if !names_seen.insert(text(&port.value["name"])) {
            port.at("name").duplicate();
        }
    }
    let endpoints = slice.at("endpoints");
    if items(endpoints.value).len() > MOST_ENDPOINTS {
        endpoints.forbidden(format!("must have at most {MOST_ENDPOINTS} items"));
    }
    for endpoint in endpoints.items() {
        names_of(&endpoint);
        for (list, rule) in [("forNodes", names::dns_subdomain as fn(&str) -> _), ("forZones", names::label_value)] {
            endpoint.at("hints").at(list).unique_by("name");
            endpoint.at("hints").at(list).items().for_each(|hint| hint.at("name").follows(rule));
        }
        endpoint.at("hints").at("forNodes").items().for_each(|hint| _ = hint.at("name").required());
        for address in endpoint.at("addresses").required().items() {
            address.required().follows(if family.text() == "FQDN" { names::dns_subdomain } else { reachable_address });
            if family.text().starts_with("IP")
                && address
                    .text()
                    .parse::<IpAddr>()
                    .is_ok_and(|address| family.text() != if address.is_ipv4() { "IPv4" } else { "IPv6" })
            {
                endpoint
                    .at("addresses")
                    .showing(address.value)
                    .invalid(format!("must be an {} address", family.text()));
            }
        }
    }
}

fn names_of(endpoint: &Check) {
    endpoint.at("hostname").if_set().follows(names::dns_label);
    endpoint.at("nodeName").if_set().follows(names::dns_subdomain);
}

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ep".into()],
        columns: vec![Column::name(), Column::computed("Endpoints", targets), Column::age()],
        rules: Rules { validate, put_creates: true, ..Rules::PLAIN },
        ..Kind::builtin("", "Endpoints", "endpoints")
    }
}

fn validate(endpoints: &Check, _: Option<&Value>) {
    for subset in endpoints.at("subsets").items() {
        let lists = [subset.at("addresses"), subset.at("notReadyAddresses")];
        if !lists.iter().any(Check::is_set) {
            subset.missing("must specify `addresses` or `notReadyAddresses`");
        }
        for address in lists.iter().flat_map(Check::items) {
            address.at("ip").required().follows(reachable_address);
            names_of(&address);
        }
        let ports = subset.at("ports");
        ports.unique_by("name");
        for port in ports.items() {
            if items(ports.value).len() > 1 {
                port.at("name").required();
            }
            port.at("name").follows(names::dns_label);
            port.at("port").between(1, 65535);
            crate::validation::app_protocol(&port);
        }
    }
}

fn targets(endpoints: &Value, _: Timestamp) -> Value {
    let of_subset = |subset: &Value| -> Vec<String> {
        let suffixes: Vec<_> = items(&subset["ports"]).iter().map(|port| format!(":{}", port["port"])).collect();
        let suffixes = if suffixes.is_empty() { vec![String::new()] } else { suffixes };
        let addresses = items(&subset["addresses"]);
        suffixes
            .iter()
            .flat_map(|suffix| addresses.iter().map(move |address| format!("{}{suffix}", text(&address["ip"]))))
            .collect()
    };
    or_none(first_few(items(&endpoints["subsets"]).iter().flat_map(of_subset)).unwrap_or_default())
}

pub fn first_few(mut all: impl Iterator<Item = String>) -> Option<String> {
    let shown: Vec<_> = all.by_ref().take(SHOWN).collect();
    match all.count() {
        _ if shown.is_empty() => None,
        0 => Some(shown.join(",")),
        more => Some(format!("{} + {more} more...", shown.join(","))),
    }
}
