//! Rules that volumes, claims and the templates of claims share.

use skiff_model::{Quantity, names};

use super::{Check, label_selector};
use crate::kinds::items;

pub fn claim_spec(spec: &Check) {
    access_modes(&spec.at("accessModes"));
    label_selector(&spec.at("selector"));
    size(spec.at("resources").key("storage").showing(&spec.value["resources"]["requests"]["storage"]).required());
    ["storageClassName", "volumeAttributesClassName"]
        .iter()
        .for_each(|class| spec.at(class).follows(names::dns_subdomain));
    for source in [spec.at("dataSource"), spec.at("dataSourceRef")].iter().filter(|source| source.is_set()) {
        source.at("name").required();
        source.at("kind").required();
        source.at("apiGroup").follows(names::dns_subdomain);
        if source.at("apiGroup").text().is_empty() && source.value["kind"] != "PersistentVolumeClaim" {
            source.invalid("must be 'PersistentVolumeClaim' when referencing the default apiGroup");
        }
    }
}

pub fn access_modes(modes: &Check) {
    let listed = items(modes.value);
    if listed.is_empty() {
        modes.missing("at least 1 access mode is required");
    }
    for mode in listed {
        modes.showing(mode).required().one_of(&["ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"]);
    }
    if listed.iter().any(|mode| mode == "ReadWriteOncePod") && listed.iter().any(|mode| mode != "ReadWriteOncePod") {
        modes.forbidden("may not use ReadWriteOncePod with other access modes");
    }
}

pub fn size(amount: &Check) {
    if amount.text().parse().is_ok_and(|amount: Quantity| amount <= Quantity::default()) {
        amount.invalid("must be greater than zero");
    }
}
