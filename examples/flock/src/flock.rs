//! A Flock asks for a number of pods, and its status says how many it has.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skiff_model::{Kind, Meta, Object, object};

#[derive(Deserialize)]
pub struct Flock {
    pub metadata: Meta,
    pub spec: Size,
    #[serde(default)]
    pub status: Size,
}
object!(Flock, Kind::namespaced("example.com/v1", "Flock", "flocks"));

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Size {
    pub size: usize,
}

impl Flock {
    /// It names the flock as its owner, and so is collected when the flock is deleted.
    pub fn new_pod(&self) -> Value {
        json!({
            "metadata": {
                "namespace": self.metadata.namespace,
                "generateName": format!("{}-", self.metadata.name),
                "ownerReferences": [self.as_controller()],
            },
            "spec": {"containers": [{"name": "sheep", "image": "skiff.local/hello:1"}]},
        })
    }
}
