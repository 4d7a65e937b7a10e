//! Rules for a pod's spec as a whole.

use std::collections::HashSet;

use skiff_model::names;

use super::Check;
use super::container::{container, identities};
use super::placement::placement;
use super::volume::volume;

pub fn pod_spec(spec: &Check) {
    let volumes = spec.at("volumes");
    volumes.items().for_each(|one| volume(&one));
    volumes.unique_by("name");
    let volumes: HashSet<_> = volumes.items().filter_map(|volume| volume.value["name"].as_str()).collect();

    spec.at("containers").required();
    let mut names = HashSet::new();
    for list in ["containers", "initContainers"] {
        for one in spec.at(list).items() {
            container(&one, &volumes);
            if !names.insert(one.at("name").text().to_owned()) {
                one.at("name").duplicate();
            }
        }
    }

    placement(spec);
    identities(&spec.at("securityContext"));
    spec.at("activeDeadlineSeconds").between(1, i32::MAX.into());
    ["hostname", "subdomain"].iter().for_each(|name| spec.at(name).follows(names::dns_label));
    for name in ["nodeName", "serviceAccountName", "priorityClassName", "runtimeClassName"] {
        spec.at(name).follows(names::dns_subdomain);
    }
    if spec.at("dnsPolicy").text() == "None" && !spec.at("dnsConfig").is_set() {
        spec.at("dnsConfig").missing("must provide `dnsConfig` when `dnsPolicy` is None");
    }
    for alias in spec.at("hostAliases").items() {
        if alias.at("ip").text().parse::<std::net::IpAddr>().is_err() {
            alias.at("ip").invalid("must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)");
        }
        alias.at("hostnames").items().for_each(|name| name.follows(names::dns_subdomain));
    }
}
