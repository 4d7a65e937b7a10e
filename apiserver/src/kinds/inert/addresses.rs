//! IPAddress and ServiceCIDR. skiff gives Services their addresses from one fixed block, without either.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::{joined, kind, unchanged};
use crate::kinds::{Check, Column, Kind, Subresource, items, text};
use crate::validation::{broken, path_segment};

const GROUP: &str = "networking.k8s.io";

pub fn kinds() -> [Kind; 2] {
    let parent = |address: &Value, _| {
        let [group, resource, namespace, name] =
            ["group", "resource", "namespace", "name"].map(|it| text(&address["spec"]["parentRef"][it]));
        let kind = [resource, group].join(".").trim_end_matches('.').to_lowercase();
        [&*kind, namespace, name].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/").into()
    };
    let mut address =
        kind(GROUP, "IPAddress", "ipaddresses", [Column::computed("ParentRef", parent)], validate_address);
    address.columns.pop();
    address.short_names = vec!["ip".into()];
    address.rules.name = |name| {
        broken([(
            name.parse::<IpAddr>().is_ok_and(|it| it.to_string() == name),
            "must be an IP address in its canonical form",
        )])
    };

    let blocks = Column::computed("CIDRs", |block, _| joined(&block["spec"]["cidrs"], ""));
    [
        address,
        Kind {
            subresources: vec![Subresource::Status],
            ..kind(GROUP, "ServiceCIDR", "servicecidrs", [blocks], validate_blocks)
        },
    ]
}

fn validate_address(address: &Check, old: Option<&Value>) {
    let spec = address.at("spec");
    let parent = spec.at("parentRef");
    if parent.required().is_set() {
        parent.at("group").follows(skiff_model::names::dns_subdomain);
        parent.at("resource").required().follows(path_segment);
        parent.at("name").required().follows(path_segment);
        parent.at("namespace").follows(path_segment);
    }
    unchanged(&spec, old.map(|old| &old["spec"]), "parentRef");
}

fn validate_blocks(object: &Check, old: Option<&Value>) {
    let spec = object.at("spec");
    let blocks = spec.at("cidrs");
    let parse = |block: &Value| text(block).parse::<IpNet>().ok().filter(|it| it.trunc().to_string() == text(block));
    blocks
        .required()
        .items()
        .filter(|block| parse(block.value).is_none())
        .for_each(|it| it.invalid("must be a CIDR value in its canonical form"));
    match items(blocks.value).iter().filter_map(parse).collect::<Vec<_>>()[..] {
        [] | [_] | [IpNet::V4(_), IpNet::V6(_)] | [IpNet::V6(_), IpNet::V4(_)] => {}
        _ => blocks.invalid("may specify no more than one block for each IP family"),
    }
    let before = old.map_or(&[][..], |old| items(&old["spec"]["cidrs"]));
    blocks.items().zip(before).for_each(|(block, old)| block.unchanged(Some(old)));
    if items(blocks.value).len() < before.len() {
        blocks.invalid("field is immutable");
    }
}
