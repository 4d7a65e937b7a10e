//! The step *validate*: the rules that more than one kind needs. Each kind's own stand with the kind.

mod check;
mod container;
pub mod formats;
mod metadata;
pub mod pattern;
mod placement;
mod pod_spec;
pub mod status;
mod storage;
mod volume;
mod webhook;

use std::net::IpAddr;

pub use check::{Check, Problem};
pub use container::{amount, amounts, port_name, resource_name};
pub use metadata::{
    annotations, finalizers, is_qualified_finalizer, label_selector, labels, metadata, only_labels_and_annotations,
    standard_finalizers,
};
pub use placement::{node_selector, placement};
pub use pod_spec::pod_spec;
use skiff_schema::table::Presence;
use skiff_schema::{Shape, Struct};
pub use storage::{access_modes, claim_spec, size};
pub use volume::node_path;
pub use webhook::client_config;

/// Checks every field whose schema lists its values. A status may hold values that a later version adds.
pub fn choices(object: &Check, schema: &Struct) {
    for (name, _) in object.value.as_object().into_iter().flatten().filter(|(name, _)| *name != "status") {
        let Some(field) = schema.field(name) else { continue };
        let value = object.at(name);
        match &field.shape {
            Shape::Struct(inner) => choices(&value, inner),
            Shape::List(item) if let Shape::Struct(inner) = &**item => {
                value.items().for_each(|item| choices(&item, inner))
            }
            _ if field.facts.choices.is_empty() => {}
            // Where an empty text is kept, it is a choice like any other.
            _ if value.value == ""
                && field.facts.presence == Presence::KeepZero
                && !field.facts.choices.contains(&String::new()) =>
            {
                value.missing("must not be empty")
            }
            _ => value.one_of(&field.facts.choices),
        }
    }
}

/// Checks a `maxSurge` or `maxUnavailable`, and returns its number, be that of pods or a percentage.
pub fn update_limit(limit: &Check, most_percent: i64) -> Option<i64> {
    limit.non_negative();
    let Some(text) = limit.value.as_str() else { return limit.value.as_i64() };
    let digits = text.strip_suffix('%').filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()));
    let percent = digits.and_then(|digits| digits.parse::<i32>().ok()).map(i64::from);
    match percent {
        None => limit
            .invalid("a valid percent string must be a numeric string followed by an ending '%' (e.g. '1%', or '93%')"),
        Some(percent) if percent > most_percent => limit.invalid(format!("must not be greater than {most_percent}%")),
        Some(_) => {}
    }
    percent
}

/// A key of a ConfigMap or a Secret, which may become a file's name.
pub fn config_key(key: &str) -> Vec<String> {
    let is_plain = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    broken([
        (key.len() <= 253, "must be no more than 253 characters"),
        (is_plain, "a valid config key must consist of alphanumeric characters, '-', '_' or '.'"),
        (key != "." && !key.starts_with(".."), "must not be '.' or start with '..'"),
    ])
}

/// An address to send other people's traffic to. The loopback of whoever forwards it must never be one.
pub fn reachable_address(text: &str) -> Vec<String> {
    let Ok(address) = text.parse::<IpAddr>().map(|address| address.to_canonical()) else {
        return broken([(false, "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)")]);
    };
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    broken([
        (!address.is_unspecified() && !address.is_multicast(), "may not be unspecified or multicast"),
        (!address.is_loopback(), "may not be in the loopback range (127.0.0.0/8, ::1/128)"),
        (!is_link_local, "may not be in the link-local range (169.254.0.0/16, fe80::/10)"),
    ])
}

pub fn app_protocol(port: &Check) {
    port.at("appProtocol").if_set().follows(skiff_model::names::qualified_name);
}

pub fn cidr(text: &str) -> Vec<String> {
    broken([(text.parse::<ipnet::IpNet>().is_ok(), "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)")])
}

pub fn kind_name(name: &str) -> Vec<String> {
    let loosely = |why| format!("may have mixed case, but should otherwise match: {why}");
    formats::dns_1035_label(&name.to_lowercase()).into_iter().map(loosely).collect()
}

/// As in `v1` or `apps/v1`.
pub fn api_version(text: &str) -> Vec<String> {
    let (group, version) = text.split_once('/').unwrap_or(("", text));
    let of_group = if group.is_empty() { Vec::new() } else { skiff_model::names::dns_subdomain(group) };
    [of_group, formats::dns_1035_label(version)].concat()
}

/// The loosest rule for a name.
pub fn path_segment(name: &str) -> Vec<String> {
    broken([
        (name != "." && name != "..", "may not be '.' or '..'"),
        (!name.contains(['/', '%']), "may not contain '/' or '%'"),
    ])
}

/// The rules that do not hold.
pub fn broken<const N: usize>(rules: [(bool, &str); N]) -> Vec<String> {
    rules.into_iter().filter(|(holds, _)| !holds).map(|(_, rule)| rule.into()).collect()
}
