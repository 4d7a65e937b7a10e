//! `pods/binding` and `bindings`: gives a pod its node, once.

use axum::response::Response;
use serde_json::{Value, json};

use super::Call;
use crate::kinds::{Subresource, items, remove, spell, text};
use crate::status::{Result, Status};

impl Call<'_> {
    pub(super) async fn bind(&mut self, bytes: &[u8]) -> Result<Response> {
        let (mut binding, dry_run) = self.decode_unstored(bytes)?;
        self.admit_unstored(&mut binding).await?;
        if self.target.name.is_none() {
            self.aim_at_pod(text(&binding["metadata"]["name"]))?;
        }
        loop {
            let old = self.current().await?;
            let (name, pod) = (self.target.name(), &old.object);
            self.require("UID", &binding["metadata"]["uid"], &pod["metadata"]["uid"])?;
            self.require("ResourceVersion", &binding["metadata"]["resourceVersion"], &old.revision.to_string().into())?;
            if pod["metadata"].get("deletionTimestamp").is_some() {
                return Err(self.conflict(format!("pod {name} is being deleted, cannot be assigned to a host")));
            }
            if let Some(node) = pod["spec"].get("nodeName") {
                return Err(self.conflict(format!("pod {name} is already assigned to node {node}")));
            }
            if pod["spec"].get("schedulingGates").is_some() {
                return Err(self.conflict(format!("pod {name} has non-empty .spec.schedulingGates")));
            }
            let bound = bound(pod.clone(), &binding, &spell(self.now));
            if self.swap(Some(old), bound, dry_run).await?.is_some() {
                return Ok(self.format.status(&Status::success().with("code", 201)));
            }
        }
    }

    /// A binding that came to the collection names its pod in the body alone.
    fn aim_at_pod(&mut self, name: &str) -> Result<()> {
        if name.is_empty() {
            return Err(Status::bad_request("a binding needs the name of its pod in metadata.name"));
        }
        self.target.kind = self.server.kinds.snapshot().core("pods")?;
        (self.target.name, self.target.subresource) = (Some(name.into()), Some(Subresource::Binding));
        Ok(())
    }
}

fn bound(mut pod: Value, binding: &Value, now: &str) -> Value {
    pod["spec"]["nodeName"] = text(&binding["target"]["name"]).into();
    for (key, value) in binding["metadata"]["annotations"].as_object().into_iter().flatten() {
        pod["metadata"]["annotations"][key] = value.clone();
    }
    remove(&mut pod["status"], "nominatedNodeName");
    let scheduled = json!({"type": "PodScheduled", "status": "True", "lastProbeTime": null, "lastTransitionTime": now});
    let others = items(&pod["status"]["conditions"]).iter().filter(|condition| condition["type"] != "PodScheduled");
    pod["status"]["conditions"] = others.cloned().chain([scheduled]).collect();
    pod
}
