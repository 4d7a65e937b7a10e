//! The kinds through which CSI drivers and Kubernetes tell each other about volumes.

use serde_json::Value;
use skiff_model::names;

use super::{driver_name, joined, kind, unchanged};
use crate::kinds::{Check, Column, Kind, Subresource, items};
use crate::validation::label_selector;

const GROUP: &str = "storage.k8s.io";

pub fn kinds() -> [Kind; 5] {
    let columns = [
        Column::field("AttachRequired", "/spec/attachRequired", true),
        Column::field("PodInfoOnMount", "/spec/podInfoOnMount", false),
        Column::field("StorageCapacity", "/spec/storageCapacity", false),
        Column::computed("TokenRequests", |driver, _| joined(&driver["spec"]["tokenRequests"], "<unset>")),
        Column::field("RequiresRepublish", "/spec/requiresRepublish", false),
        Column::computed("Modes", |driver, _| joined(&driver["spec"]["volumeLifecycleModes"], "<none>")),
    ];
    let mut driver = kind(GROUP, "CSIDriver", "csidrivers", columns, validate_driver);
    driver.rules.put_needs_version = true;
    driver.rules.prepare = count_changes;

    let drivers = Column::computed("Drivers", |node, _| items(&node["spec"]["drivers"]).len().into());
    let mut node = kind(GROUP, "CSINode", "csinodes", [drivers], validate_node);
    node.rules.put_needs_version = true;

    let mut capacity = kind(GROUP, "CSIStorageCapacity", "csistoragecapacities", [], validate_capacity);
    (capacity.namespaced, capacity.rules.put_needs_version) = (true, true);
    capacity.columns[1] = Column::field("Created At", "/metadata/creationTimestamp", "");

    let columns = [
        Column::field("Attacher", "/spec/attacher", ""),
        Column::field("PV", "/spec/source/persistentVolumeName", ""),
        Column::field("Node", "/spec/nodeName", ""),
        Column::field("Attached", "/status/attached", false),
    ];
    let mut attachment = kind(GROUP, "VolumeAttachment", "volumeattachments", columns, validate_attachment);
    (attachment.subresources, attachment.rules.put_needs_version) = (vec![Subresource::Status], true);

    let columns = [Column::field("DriverName", "/driverName", "")];
    let class = kind(GROUP, "VolumeAttributesClass", "volumeattributesclasses", columns, validate_class);
    [driver, node, capacity, attachment, Kind { short_names: vec!["vac".into()], ..class }]
}

/// Its generation starts at none, and not at 1.
fn count_changes(driver: &mut Value, old: Option<&Value>) {
    if let Some(old) = old.filter(|old| old["spec"] != driver["spec"]) {
        driver["metadata"]["generation"] = (crate::kinds::count(&old["metadata"]["generation"]) + 1).into();
    }
}

fn validate_driver(driver: &Check, old: Option<&Value>) {
    let spec = driver.at("spec");
    spec.at("fsGroupPolicy").if_set().one_of(&["File", "None", "ReadWriteOnceWithFSType"]);
    let modes = spec.at("volumeLifecycleModes");
    items(modes.value).iter().for_each(|mode| modes.showing(mode).required().one_of(&["Persistent", "Ephemeral"]));
    spec.at("tokenRequests").unique_by("audience");
    spec.at("tokenRequests").items().for_each(|request| request.at("expirationSeconds").between(600, 1 << 32));
    ["attachRequired", "volumeLifecycleModes"].iter().for_each(|it| unchanged(&spec, old.map(|old| &old["spec"]), it));
}

fn validate_node(node: &Check, old: Option<&Value>) {
    let spec = node.at("spec");
    spec.at("drivers").unique_by("name");
    for driver in spec.at("drivers").items() {
        driver_name(&driver.at("name"));
        driver.at("nodeID").required().at_most_bytes(256);
        driver.at("allocatable").at("count").non_negative();
        items(&driver.value["topologyKeys"])
            .iter()
            .for_each(|key| driver.showing(key).required().follows(names::qualified_name));
        let before =
            old.and_then(|old| items(&old["spec"]["drivers"]).iter().find(|it| it["name"] == driver.value["name"]));
        spec.at("drivers").showing(driver.value).unchanged(before);
    }
}

fn validate_capacity(capacity: &Check, old: Option<&Value>) {
    label_selector(&capacity.at("nodeTopology"));
    capacity.at("storageClassName").required().follows(names::dns_subdomain);
    if capacity.at("capacity").text().starts_with('-') {
        capacity.at("capacity").invalid("must be greater than or equal to 0");
    }
    ["nodeTopology", "storageClassName"].iter().for_each(|field| unchanged(capacity, old, field));
}

fn validate_attachment(attachment: &Check, old: Option<&Value>) {
    let spec = attachment.at("spec");
    driver_name(&spec.at("attacher"));
    spec.at("nodeName").required().follows(names::dns_subdomain);
    spec.at("source").exactly_one("volume", |_| true);
    spec.at("source").at("persistentVolumeName").if_set().follows(names::dns_subdomain);
    unchanged(attachment, old, "spec");
}

fn validate_class(class: &Check, old: Option<&Value>) {
    class.at("driverName").required().follows(|name| names::qualified_name(&name.to_lowercase()));
    if class.at("parameters").required().value.get("").is_some() {
        class.at("parameters").invalid("no key may be empty");
    }
    ["driverName", "parameters"].iter().for_each(|field| unchanged(class, old, field));
}
