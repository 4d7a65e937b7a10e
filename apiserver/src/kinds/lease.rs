//! Lease.

use serde_json::Value;

use super::{Check, Column, Kind, Rules};

pub fn kind() -> Kind {
    Kind {
        columns: vec![Column::name(), Column::field("Holder", "/spec/holderIdentity", ""), Column::age()],
        // A lease is a lock, so nobody may overwrite it unseen.
        rules: Rules { validate, put_creates: true, put_needs_version: true, ..Rules::PLAIN },
        ..Kind::builtin("coordination.k8s.io", "Lease", "leases")
    }
}

fn validate(lease: &Check, _: Option<&Value>) {
    let spec = lease.at("spec");
    spec.at("leaseDurationSeconds").positive();
    spec.at("leaseTransitions").non_negative();
}
