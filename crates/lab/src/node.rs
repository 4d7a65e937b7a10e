//! One node of a cluster: what it is, and what has been done to it.

use std::fmt::{self, Display};
use std::path::{Component, PathBuf};

use serde::{Deserialize, Deserializer, Serialize};
use skiff_model::{Labels, Quantity, Resources, Taint, names};

/// Where a real node sees its `skiff` folder.
pub const FOLDER: &str = "/var/lib/skiff";
pub const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub runtime: Runtime,
    /// Gives it its addresses. Real and simulated nodes are counted apart.
    pub number: u16,
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: State,
    #[serde(default, skip_serializing_if = "is_default")]
    pub traits: Traits,
}

pub fn folder(node: &str) -> String {
    format!("nodes/{node}")
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Node {
    pub fn is_real(&self) -> bool {
        self.runtime == Runtime::Containerd
    }

    /// Within the cluster's folder. A real node sees it as `/var/lib`.
    pub fn folder(&self) -> String {
        folder(&self.name)
    }

    /// The part of the node's folder that holds credentials, configuration, volumes and logs.
    pub fn skiff_folder(&self) -> String {
        format!("{}/skiff", self.folder())
    }

    pub fn containerd_folder(&self) -> String {
        format!("{}/containerd", self.folder())
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    /// Real containers; needs root
    #[default]
    Containerd,
    /// Pretend containers that run nothing; needs no root
    Sim,
}

impl Display for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(if *self == Self::Sim { "sim" } else { "containerd" })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    #[default]
    On,
    Off,
    Partitioned(Cut),
}

impl Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::On => formatter.write_str("on"),
            Self::Off => formatter.write_str("stopped"),
            Self::Partitioned(from) => write!(formatter, "cut off from {from}"),
        }
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cut {
    /// As if its cable were pulled
    Everything,
    /// Its pods go on serving, but it and the API server cannot reach each other
    ControlPlane,
}

impl Display for Cut {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if *self == Self::Everything { "everything" } else { "the control plane" })
    }
}

/// What sets a node apart from the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traits {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// What it offers to pods, in place of what it has.
    pub size: Resources,
    pub folders: Vec<Folder>,
}

/// A folder or file of the host, and where the node shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Folder {
    pub host: PathBuf,
    #[serde(deserialize_with = "read_place")]
    pub node: PathBuf,
    #[serde(default)]
    pub read_only: bool,
}

fn read_place<'de, D: Deserializer<'de>>(source: D) -> Result<PathBuf, D::Error> {
    crate::cluster_file::parsed(source, place)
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
