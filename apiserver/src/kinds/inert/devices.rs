//! The kinds of dynamic resource allocation.

use serde_json::Value;
use skiff_model::names;

use super::{driver_name, kind, unchanged};
use crate::cel::{Expression, Type};
use crate::kinds::json::{fill, items_mut};
use crate::kinds::{Check, Column, Kind, Selectable, Subresource, items};
use crate::validation::{self, broken, node_selector};

const GROUP: &str = "resource.k8s.io";

pub fn kinds() -> [Kind; 4] {
    let mut class = kind(GROUP, "DeviceClass", "deviceclasses", [], |class, _| validate_choice(&class.at("spec")));
    class.rules.generation_counts = &["/spec"];

    let mut claim =
        kind(GROUP, "ResourceClaim", "resourceclaims", [Column::computed("State", |it, _| state(it))], validate_claim);
    (claim.namespaced, claim.subresources) = (true, vec![Subresource::Status]);
    claim.rules.defaults = |claim| count_devices(&mut claim["spec"]);

    let mut template = kind(GROUP, "ResourceClaimTemplate", "resourceclaimtemplates", [], validate_template);
    template.namespaced = true;
    template.rules.defaults = |template| count_devices(&mut template["spec"]["spec"]);

    let columns = [("Node", "/spec/nodeName"), ("Driver", "/spec/driver"), ("Pool", "/spec/pool/name")];
    let mut slice = kind(
        GROUP,
        "ResourceSlice",
        "resourceslices",
        columns.map(|(name, at)| Column::field(name, at, "")),
        validate_slice,
    );
    slice.selectable = Selectable::metadata_and(["spec.nodeName", "spec.driver"].map(Selectable::new));
    slice.rules.generation_counts = &["/spec"];
    [class, claim, template, slice]
}

fn state(claim: &Value) -> Value {
    let signs = [
        ("/metadata/deletionTimestamp", "deleted"),
        ("/status/allocation", "allocated"),
        ("/status/reservedFor", "reserved"),
    ];
    let words: Vec<_> = signs.into_iter().filter(|(at, _)| claim.pointer(at).is_some()).map(|(_, word)| word).collect();
    if words.is_empty() { "pending".into() } else { words.join(",").into() }
}

fn count_devices(spec: &mut Value) {
    let one = |wish: &mut Value| _ = (wish["allocationMode"] == "ExactCount").then(|| fill(wish, "count", 1));
    for request in items_mut(&mut spec["devices"], "requests") {
        request.get_mut("exactly").map(one);
        items_mut(request, "firstAvailable").iter_mut().for_each(one);
    }
}

fn validate_claim(claim: &Check, old: Option<&Value>) {
    validate_wishes(&claim.at("spec").at("devices"));
    unchanged(claim, old, "spec");
}

fn validate_template(template: &Check, old: Option<&Value>) {
    let spec = template.at("spec");
    validation::only_labels_and_annotations(&spec.at("metadata"));
    validate_wishes(&spec.at("spec").at("devices"));
    unchanged(template, old, "spec");
}

fn validate_wishes(devices: &Check) {
    devices.at("requests").unique_by("name");
    for request in devices.at("requests").items() {
        request.at("name").required().follows(names::dns_label);
        request.exactly_one("way to choose", |field| field != "name");
        let (exactly, alternatives) = (request.at("exactly"), request.at("firstAvailable"));
        alternatives.unique_by("name");
        alternatives.items().for_each(|it| it.at("name").required().follows(names::dns_label));
        for wish in alternatives.items().chain(exactly.is_set().then_some(exactly)) {
            wish.at("deviceClassName").required().follows(names::dns_subdomain);
            wish.at("allocationMode").one_of(&["All", "ExactCount"]);
            wish.at("count").between(1, if wish.value["allocationMode"] == "All" { 0 } else { i64::MAX });
            validate_choice(&wish);
        }
    }
    validate_choice(devices);
    let is_request = |name: &str| {
        items(&devices.value["requests"])
            .iter()
            .any(|it| Some(&it["name"]).and_then(Value::as_str) == name.split('/').next())
    };
    for list in [devices.at("constraints"), devices.at("config")] {
        for item in list.items() {
            item.at("requests")
                .items()
                .filter(|name| !is_request(name.text()))
                .for_each(|it| it.invalid("must be the name of a request in the claim"));
        }
    }
    devices.at("constraints").items().for_each(|constraint| {
        constraint
            .at("matchAttribute")
            .required()
            .follows(|name| [broken([(name.contains('/'), "must include a domain")]), attribute_name(name)].concat());
    });
}

/// The `selectors` and `config` that classes and claims share.
fn validate_choice(choice: &Check) {
    for selector in choice.at("selectors").items().filter(|selector| selector.at("cel").required().is_set()) {
        selector.at("cel").at("expression").required().at_most_bytes(10 << 10);
        selector.at("cel").at("expression").follows(device_test);
    }
    for config in choice.at("config").items().filter(|config| config.at("opaque").required().is_set()) {
        let opaque = config.at("opaque");
        driver_name(&opaque.at("driver"));
        if opaque.at("parameters").required().is_set() && !opaque.value["parameters"].is_object() {
            opaque.at("parameters").invalid("must be a JSON object");
        }
    }
}

fn validate_slice(slice: &Check, old: Option<&Value>) {
    let (spec, old) = (slice.at("spec"), old.map(|old| &old["spec"]));
    let pool = spec.at("pool");
    driver_name(&spec.at("driver"));
    pool.at("name").required().follows(|name| name.split('/').flat_map(names::dns_subdomain).collect());
    pool.at("generation").non_negative();
    pool.at("resourceSliceCount").positive();
    spec.exactly_one("choice of nodes", |field| ["nodeName", "nodeSelector", "allNodes"].contains(&field));
    spec.at("nodeName").if_set().follows(names::dns_subdomain);
    node_selector(&spec.at("nodeSelector"));
    spec.at("devices").unique_by("name");
    for device in spec.at("devices").items() {
        device.at("name").required().follows(names::dns_label);
        for (_, attribute) in device.at("attributes").entries() {
            attribute.exactly_one("value", |_| true);
            ["string", "version"].iter().for_each(|field| attribute.at(field).at_most_bytes(64));
            if attribute.at("version").is_set() && attribute.at("version").text().parse::<semver::Version>().is_err() {
                attribute.at("version").invalid("must be a string compatible with semver.org spec 2.0.0");
            }
        }
        for named in [device.at("attributes"), device.at("capacity")] {
            named.entries().for_each(|(name, entry)| entry.key_follows(name, attribute_name));
        }
    }
    ["driver", "nodeName"].iter().for_each(|field| unchanged(&spec, old, field));
    unchanged(&pool, old.map(|old| &old["pool"]), "name");
}

fn device_test(source: &str) -> Vec<String> {
    match Expression::compile(source, &["device"]) {
        // Kubernetes has this macro for devices alone.
        Err(_) if source.contains("cel.bind") => Vec::new(),
        Ok(test) => broken([(test.result.may_be(&Type::Bool), "must evaluate to bool")]),
        Err(why) => vec![format!("compilation failed: {why}")],
    }
}

fn attribute_name(name: &str) -> Vec<String> {
    let (domain, word) = name.split_once('/').unwrap_or(("a", name));
    let is_word =
        word.starts_with(|c: char| !c.is_ascii_digit()) && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    [
        names::dns_subdomain(domain),
        broken([(is_word && word.len() <= 32, "must end in a C identifier of at most 32 characters")]),
    ]
    .concat()
}
