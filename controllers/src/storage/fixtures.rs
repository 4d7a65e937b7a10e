//! Claims and volumes for decision tests. All are of the class `disk`.

use serde_json::json;

use crate::fixtures::Draft;

/// It is called `data`.
pub fn claim(size: &str) -> Draft {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    Draft::named("data").with(json!({"spec": spec})).with(json!({"spec": {"storageClassName": "disk"}}))
}

pub fn volume(name: &str, size: &str) -> Draft {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, "storageClassName": "disk"});
    Draft::named(name).with(json!({"spec": spec}))
}

/// Keeps a volume for the claim `data` that has this UID.
pub fn kept(volume: Draft, uid: &str) -> Draft {
    volume.with(json!({"spec": {"claimRef": {"namespace": "test", "name": "data", "uid": uid}}}))
}

pub fn naming(claim: Draft, volume: &str) -> Draft {
    claim.with(json!({"spec": {"volumeName": volume}}))
}
