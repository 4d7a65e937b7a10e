//! Rules for a pod's spec as a whole.

use std::collections::HashSet;

use serde_json::Value;
use skiff_model::names;

use super::container::{amounts, container, resources, security_context};
use super::placement::placement;
use super::volume::volume;
use super::{Check, broken};
use crate::kinds::items;

pub fn pod_spec(spec: &Check) {
    let volumes = spec.at("volumes");
    volumes.items().for_each(|one| volume(&one));
    volumes.unique_by("name");
    let volumes: HashSet<_> = volumes.items().filter_map(|volume| volume.value["name"].as_str()).collect();

    spec.at("containers").required();
    let mut names = HashSet::new();
    for list in ["containers", "initContainers", "ephemeralContainers"] {
        for one in spec.at(list).items() {
            container(&one, &volumes);
            limits_of_list(&one, list);
            ties_to_pod(&one, spec);
            if !names.insert(one.at("name").text().to_owned()) {
                one.at("name").duplicate();
            }
        }
    }

    for target in spec.at("ephemeralContainers").items().filter(|one| one.at("targetContainerName").is_set()) {
        if !names.contains(target.at("targetContainerName").text()) {
            target.at("targetContainerName").not_found();
        }
    }

    placement(spec);
    security_context(&spec.at("securityContext"));
    resources(&spec.at("resources"));
    network(spec);
    extras(spec);
    spec.at("activeDeadlineSeconds").between(1, i32::MAX.into());
    ["hostname", "subdomain"].iter().for_each(|name| spec.at(name).follows(names::dns_label));
    for name in ["nodeName", "serviceAccountName", "priorityClassName", "runtimeClassName"] {
        spec.at(name).if_set().follows(names::dns_subdomain);
    }
    if spec.value["shareProcessNamespace"] == true && spec.value["hostPID"] == true {
        spec.at("shareProcessNamespace").invalid("ShareProcessNamespace and HostPID cannot both be enabled");
    }
}

fn ties_to_pod(container: &Check, spec: &Check) {
    let (lifecycle, grace) = (container.at("lifecycle"), spec.at("terminationGracePeriodSeconds").count());
    for hook in ["postStart", "preStop"].map(|hook| lifecycle.at(hook)) {
        let sleep = hook.at("sleep");
        sleep.showing(&sleep.value["seconds"]).between(0, grace);
    }
    let is_host_process = |owner: &Check| owner.value["securityContext"]["windowsOptions"]["hostProcess"].as_bool();
    if is_host_process(container).or(is_host_process(spec)) == Some(true) && spec.value["hostNetwork"] != true {
        spec.at("hostNetwork").invalid("hostNetwork must be true if pod contains any hostProcess containers");
    }
    let is_known = |name: &Value| items(&spec.value["resourceClaims"]).iter().any(|claim| claim["name"] == *name);
    container
        .at("resources")
        .at("claims")
        .items()
        .filter(|claim| !is_known(&claim.value["name"]))
        .for_each(|it| it.not_found());
}

/// The fields that few pods set.
fn extras(spec: &Check) {
    let (os, resources) = (spec.at("os"), spec.at("resources"));
    if os.is_set() {
        os.showing(&os.value["name"]).required().one_of(&["linux", "windows"]);
    }
    amounts(&spec.at("overhead"));
    spec.at("readinessGates")
        .items()
        .for_each(|gate| gate.at("conditionType").required().follows(names::qualified_name));
    spec.at("resourceClaims").unique_by("name");
    for claim in spec.at("resourceClaims").items() {
        claim.at("name").required().follows(names::dns_label);
        claim.exactly_one("claim or template", |field| field != "name");
        ["resourceClaimName", "resourceClaimTemplateName"]
            .iter()
            .for_each(|it| claim.at(it).follows(names::dns_subdomain));
    }
    if resources.at("claims").is_set() {
        resources.at("claims").forbidden("claims may not be set for Resources at pod-level");
    }
    for side in [resources.at("limits"), resources.at("requests")] {
        let others = side.entries().filter(|(name, _)| !name.starts_with("hugepages-"));
        others.for_each(|(name, amount)| amount.showing(&name.into()).one_of(&["cpu", "memory"]));
    }
}

/// A container that runs once, or that is added for debugging, cannot have what a lasting one has.
fn limits_of_list(container: &Check, list: &str) {
    let hooks = ["lifecycle", "livenessProbe", "readinessProbe", "startupProbe"];
    let (fields, why) = match list {
        "initContainers" if container.at("restartPolicy").text() != "Always" => {
            (&[][..], "may not be set for init containers without restartPolicy=Always")
        }
        "ephemeralContainers" => {
            (&["ports", "resources", "resizePolicy"][..], "cannot be set for an Ephemeral Container")
        }
        _ => return,
    };
    let asked = hooks.iter().chain(fields).map(|field| container.at(field));
    asked
        .filter(|field| field.is_set() && *field.value != serde_json::json!({}))
        .for_each(|field| field.forbidden(why));
}

fn network(spec: &Check) {
    let mut taken = HashSet::new();
    for container in spec.at("containers").items() {
        for port in container.at("ports").items().filter(|port| port.at("hostPort").is_set()) {
            let host_port = port.at("hostPort");
            if !taken.insert(["hostIP", "hostPort", "protocol"].map(|field| port.value[field].clone())) {
                host_port.duplicate();
            }
            if spec.value["hostNetwork"] == true && *host_port.value != port.value["containerPort"] {
                host_port.invalid("must match `containerPort` when `hostNetwork` is true");
            }
            port.at("hostIP").follows(address);
        }
    }
    let dns = spec.at("dnsConfig");
    dns.at("nameservers").items().for_each(|server| server.required().follows(address));
    for domain in dns.at("searches").items().filter(|domain| domain.text() != ".") {
        domain.required().follows(|name| names::dns_subdomain(&name.trim_end_matches('.').replace('_', "a")));
    }
    for option in dns.at("options").items() {
        option.at("name").required().follows(one_word);
        option.at("value").follows(one_word);
    }
    if spec.at("dnsPolicy").text() == "None" && !spec.at("dnsConfig").is_set() {
        spec.at("dnsConfig").missing("must provide `dnsConfig` when `dnsPolicy` is None");
    }
    for alias in spec.at("hostAliases").items() {
        alias.at("ip").required().follows(address);
        alias.at("hostnames").items().for_each(|name| name.follows(names::dns_subdomain));
    }
}

pub fn address(text: &str) -> Vec<String> {
    broken([(
        text.parse::<std::net::IpAddr>().is_ok(),
        "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)",
    )])
}

/// It will stand in a line of `resolv.conf`.
fn one_word(text: &str) -> Vec<String> {
    broken([(!text.contains(char::is_whitespace), "must not contain white space")])
}
