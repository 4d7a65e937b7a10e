//! PersistentVolumeClaim.

use super::Kind;

pub fn claim_kind() -> Kind {
    Kind::builtin("", "PersistentVolumeClaim", "persistentvolumeclaims")
}

pub fn volume_kind() -> Kind {
    Kind::builtin("", "PersistentVolume", "persistentvolumes")
}

pub fn class_kind() -> Kind {
    Kind::builtin("storage.k8s.io", "StorageClass", "storageclasses")
}
