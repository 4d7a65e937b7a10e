//! NetworkPolicy.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::json::fill;
use super::{Check, Column, Kind, Rules, template};
use crate::validation::{cidr, label_selector, port_name};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["netpol".into()],
        columns: vec![
            Column::name(),
            Column::computed("Pod-Selector", |policy, _| {
                template::selector_cell(policy["spec"]["podSelector"].clone())
            }),
            Column::age(),
        ],
        rules: Rules { defaults, validate, generation_counts: &["/spec"], ..Rules::PLAIN },
        ..Kind::builtin("networking.k8s.io", "NetworkPolicy", "networkpolicies")
    }
}

fn defaults(policy: &mut Value) {
    let spec = &mut policy["spec"];
    fill(
        spec,
        "policyTypes",
        if spec.get("egress").is_some() { json!(["Ingress", "Egress"]) } else { json!(["Ingress"]) },
    );
}

fn validate(policy: &Check, _: Option<&Value>) {
    let spec = policy.at("spec");
    label_selector(&spec.at("podSelector"));
    spec.at("policyTypes").items().for_each(|direction| direction.required().one_of(&["Ingress", "Egress"]));
    for (direction, peers) in [("ingress", "from"), ("egress", "to")] {
        for rule in spec.at(direction).items() {
            rule.at("ports").items().for_each(|one| port(&one));
            rule.at(peers).items().for_each(|one| peer(&one));
        }
    }
}

fn port(entry: &Check) {
    let (first, last) = (entry.at("port"), entry.at("endPort"));
    first.between(1, 65535);
    if first.value.is_string() {
        first.required().follows(port_name);
    }
    match first.value.as_i64() {
        Some(first) => last.between(first, 65535),
        None if last.is_set() => last.invalid("may be specified only when `port` is a number"),
        None => {}
    }
}

fn peer(peer: &Check) {
    let (block, selectors) = (peer.at("ipBlock"), [peer.at("podSelector"), peer.at("namespaceSelector")]);
    selectors.iter().for_each(label_selector);
    match (block.is_set(), selectors.iter().any(Check::is_set)) {
        (false, false) => return peer.missing("must specify a peer"),
        (false, true) => return,
        (true, true) => peer.forbidden("may not specify both ipBlock and another peer"),
        (true, false) => {}
    }
    block.at("cidr").required().follows(cidr);
    let Ok(whole) = block.at("cidr").text().parse::<IpNet>() else { return };
    for hole in block.at("except").items() {
        if !hole
            .text()
            .parse::<IpNet>()
            .is_ok_and(|hole| whole.contains(&hole) && hole.prefix_len() > whole.prefix_len())
        {
            hole.invalid("must be a strict subset of `cidr`");
        }
    }
}
