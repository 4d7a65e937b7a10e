//! A SubPool, as the operator sees it. The API server has checked it against `definition.yaml`, and filled in defaults.

use serde::{Deserialize, Serialize};
use skiff_model::{Conditions, Kind, Meta, object};

#[derive(Deserialize)]
pub struct SubPool {
    pub metadata: Meta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}
object!(SubPool, Kind::cluster_wide("example.com/v1", "SubPool", "subpools"));

#[derive(Deserialize)]
pub struct Spec {
    pub size: usize,
    pub access: Access,
}

#[derive(PartialEq, Deserialize)]
pub enum Access {
    Shared,
    /// Its nodes take only the pods that tolerate its taint.
    Exclusive,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub size: usize,
    pub conditions: Conditions,
}
