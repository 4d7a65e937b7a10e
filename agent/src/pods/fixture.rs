//! What the agent itself keeps on the node for a pod: volumes, a cgroup and host ports.
//!
//! Installing a fixture is safe to repeat. So the agent need only remember what it last installed, and may forget.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON};
use skiff_cri::PodId;
use skiff_model::{Key, Kind};
use skiff_network::host_ports::{self, HostPort};

use super::volumes::{Contents, Files};
use super::{Folders, Pods, cgroup, files};

#[derive(Clone, Hash)]
pub enum Fixture {
    Volume(String, Contents),
    /// With the number of the sandbox, for each of which the runtime may make it anew.
    Cgroup(u32, cgroup::Limits),
    Ports(Ipv4Addr, Vec<HostPort>),
}

impl Fixture {
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }

    pub fn good_for_seconds(&self) -> Option<i64> {
        if let Self::Volume(_, Contents::Files(files)) = self { files.good_for_seconds() } else { None }
    }

    pub async fn install(mut self, pod: &PodId, pods: &Pods) -> Result<()> {
        let Some(folders) = Folders::of(&pods.machine, &pod.uid) else { return Ok(()) };
        if let Self::Volume(_, Contents::Files(files)) = &mut self {
            fetch_tokens(files, pod, pods.control.api()).await.context("failed to fetch token")?;
        }
        let (uid, cgroup) = (pod.uid.clone(), cgroup::path(&pods.machine, &pod.uid));
        files::in_background(move || {
            folders.make()?;
            match self {
                Self::Volume(name, contents) => folders.fill(&name, &contents),
                Self::Cgroup(_, limits) => cgroup::limit(&cgroup, &limits),
                Self::Ports(address, ports) => {
                    std::fs::write(folders.ports_marker(), "")?;
                    Ok(host_ports::open(&uid, address, &ports)?)
                }
            }
        })
        .await
    }
}

/// The tokens are bound to the pod, and so are worth nothing once it is gone.
async fn fetch_tokens(files: &mut Files, pod: &PodId, api: &Api) -> Result<()> {
    let path = Kind::SERVICE_ACCOUNT.path(&Key::new(&pod.namespace, &files.account)) + "/token";
    for token in &files.tokens {
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {
            "audiences": Vec::from_iter(token.audience.iter().filter(|it| !it.is_empty())),
            "expirationSeconds": token.lifetime_seconds(),
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid},
        }});
        let head = http::Request::post(&path).header(http::header::CONTENT_TYPE, JSON);
        let answer: Value = serde_json::from_slice(api.send(head, request.to_string().into()).await?.body())?;
        let text = answer["status"]["token"].as_str().context("the answer holds none")?;
        files.files.entry(Path::new(&token.path).into()).or_default().content = text.to_owned().into();
    }
    Ok(())
}

/// Removes every fixture of a pod that has stopped, and if it `is_gone` its logs too.
pub async fn release(pod: &PodId, pods: &Pods, is_gone: bool) -> Result<()> {
    let Some(folders) = Folders::of(&pods.machine, &pod.uid) else { return Ok(()) };
    let (uid, cgroup) = (pod.uid.clone(), cgroup::path(&pods.machine, &pod.uid));
    files::in_background(move || {
        if folders.ports_marker().exists() {
            host_ports::close(&uid)?;
        }
        cgroup::remove(&cgroup)?;
        folders.clear(is_gone)
    })
    .await
}
