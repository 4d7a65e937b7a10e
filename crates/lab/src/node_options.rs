//! What a node is asked to be, by `node add` or by a cluster file, and the checks on each word of that.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use skiff_model::{Quantity, Taint, names};

use crate::node::{CONTAINERD_SOCKET, FOLDER, Folder, Runtime, Traits};
use crate::settings::Request;

const ZONE: &str = "topology.kubernetes.io/zone";

#[derive(clap::Args, Debug, Default)]
pub struct NodeOptions {
    /// [default: the first of node-1, node-2 and so on that is free]
    #[arg(value_name = "NODE", value_parser = name)]
    pub node: Option<String>,
    /// What runs its containers [default: what the cluster was made with]
    #[arg(long)]
    pub runtime: Option<Runtime>,
    /// Its label topology.kubernetes.io/zone
    #[arg(long, value_parser = label_value)]
    pub zone: Option<String>,
    /// A label. Can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    pub label: Vec<(String, String)>,
    /// A taint. Can be repeated
    #[arg(long, value_name = "KEY=VALUE:EFFECT")]
    pub taint: Vec<Taint>,
    /// What it offers to pods, as in cpu=2,memory=4Gi
    #[arg(long, value_name = "RESOURCE=AMOUNT", value_delimiter = ',', value_parser = size)]
    pub size: Vec<(String, Quantity)>,
    /// Show a folder of this machine at another place in the node. Can be repeated
    #[arg(long, value_name = "HOST:NODE[:ro]", value_parser = folder)]
    pub folder: Vec<Folder>,
}

impl NodeOptions {
    /// Folders of the host are relative to `base`.
    pub(crate) fn request(self, base: &Path) -> Result<Request> {
        let zone = self.zone.map(|zone| (ZONE.into(), zone));
        anyhow::ensure!(
            zone.is_none() || self.label.iter().all(|(key, _)| key != ZONE),
            "the zone is given as a label too"
        );
        let settle = |folder: Folder| {
            let host = base.join(&folder.host).canonicalize();
            Ok(Folder { host: host.with_context(|| format!("cannot share {}", folder.host.display()))?, ..folder })
        };
        let traits = Traits {
            labels: self.label.into_iter().chain(zone).collect(),
            taints: self.taint,
            size: self.size.iter().map(|(resource, amount)| (&**resource, *amount)).collect(),
            folders: self.folder.into_iter().map(settle).collect::<Result<_>>()?,
        };
        let mut seen = std::collections::HashSet::new();
        if let Some(taint) = traits.taints.iter().find(|taint| !seen.insert((&taint.key, taint.effect))) {
            anyhow::bail!("the taint {} is given twice with one effect", taint.key);
        }
        Ok(Request { name: self.node, runtime: self.runtime, traits })
    }
}

pub fn label_value(text: &str) -> Result<String, String> {
    names::check_label("key", text).map(|()| text.into())
}

fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((label_key(key)?, label_value(value)?))
}

pub fn label_key(text: &str) -> Result<String, String> {
    if ["kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch"].contains(&text) {
        return Err(format!("a node sets the label {text} itself"));
    }
    names::check_label(text, "").map(|()| text.into())
}

fn size(text: &str) -> Result<(String, Quantity), String> {
    let (what, much) = text.split_once('=').ok_or("write it as cpu=2,memory=4Gi")?;
    Ok((resource(what)?, amount(much)?))
}

fn folder(text: &str) -> Result<Folder, String> {
    let paths = text.strip_suffix(":ro").unwrap_or(text);
    let (host, node) = paths.rsplit_once(':').ok_or("write it as HOST:NODE, such as ./site:/srv/site")?;
    Ok(Folder { host: host.into(), node: place(node)?, read_only: paths != text })
}

/// A path in a node at which a folder of the host can be shown.
pub fn place(text: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(text);
    let is_plain = path.is_absolute() && path.components().all(|part| part != Component::ParentDir);
    let hides = |own: &str| PathBuf::from(own).starts_with(&path);
    let is_in_the_way = ["/proc", "/sys", "/dev", "/usr", "/etc", CONTAINERD_SOCKET, FOLDER].into_iter().any(hides);
    match is_plain && !is_in_the_way {
        true => Ok(path),
        false => {
            Err("the place in the node must be an absolute path that the node does not need, such as /data".into())
        }
    }
}

pub fn name(text: &str) -> Result<String, String> {
    names::dns_label(text).into_iter().next().map_or_else(|| Ok(text.into()), Err)
}

pub fn resource(text: &str) -> Result<String, String> {
    let usual = ["cpu", "memory", "pods", "ephemeral-storage"];
    if usual.contains(&text) || (text.contains('/') && names::qualified_name(text).is_empty()) {
        return Ok(text.into());
    }
    let nearest = skiff_model::nearest(text, usual).unwrap_or_default();
    Err(format!("there is no resource {text:?}; the nearest is {nearest:?}, and your own are named as example.com/gpu"))
}

pub fn amount(text: &str) -> Result<Quantity, String> {
    let amount = text.parse::<Quantity>().ok().filter(|it| !it.is_negative());
    amount.ok_or_else(|| "write an amount such as 2, 500m or 4Gi".into())
}
