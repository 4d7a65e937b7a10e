//! One node of a cluster: what it is, and what has been done to it.

use std::fmt::{self, Display};
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};
use skiff_model::{Labels, Resources, Taint};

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

    /// Also true of one that is partitioned.
    pub fn has_power(&self) -> bool {
        self.state != State::Off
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
    crate::cluster_file::parsed(source, crate::node_options::place)
}
