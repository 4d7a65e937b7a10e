//! What a node is and has, real or simulated.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use serde_json::{Value, json};
use skiff_cri::ARCHITECTURE;
use skiff_model::storage::VOLUMES_FOLDER;
use skiff_model::{Quantity, Resources, Taint};

use crate::Options;
use crate::pods::{Folders, Settings, Turns};
use crate::pressure::Thresholds;

const VERSION: &str = "v1.34.0+skiff";
const MAX_PODS: &str = "110";

#[derive(Debug)]
pub struct Machine {
    pub name: String,
    /// Where the agent serves logs.
    pub endpoint: SocketAddr,
    pub pod_cidr: Ipv4Net,
    /// The Node's `status.capacity`.
    pub capacity: Value,
    pub labels: Value,
    /// Those that it registers with.
    pub taints: Vec<Taint>,
    /// `skiff join` made its Node, and one who deletes that means the machine to leave.
    pub has_joined: bool,
    /// The Node's `status.nodeInfo`, apart from the runtime's version.
    pub info: Value,
    /// `None` if pods are simulated, and so have no files.
    pub pod_dir: Option<PathBuf>,
    /// Where provisioned volumes are kept. `None` if they are simulated.
    pub volume_dir: Option<PathBuf>,
    pub cgroup_parent: String,
    pub(crate) settings: Settings,
    pub(crate) thresholds: Thresholds,
    /// A file that names the images which cannot be pulled again.
    pub(crate) loaded_images: Option<PathBuf>,
    /// Set if other nodes run in the same process.
    pub(crate) turns: Option<Arc<Turns>>,
}

impl Machine {
    /// The same on every host, so that simulations repeat.
    pub fn simulated(name: &str, pod_cidr: Ipv4Net) -> Self {
        let mut labels = labels(name, "amd64");
        // A role, since `kubectl get nodes` shows roles.
        labels[skiff_model::Node::SIMULATED_LABEL] = "".into();
        Self {
            name: name.into(),
            endpoint: (Ipv4Addr::LOCALHOST, 10250).into(),
            pod_cidr,
            capacity: json!({"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": MAX_PODS}),
            labels,
            taints: Vec::new(),
            has_joined: false,
            info: info("amd64", "Simulated node", ""),
            pod_dir: None,
            volume_dir: None,
            cgroup_parent: String::new(),
            settings: Settings::default(),
            thresholds: Thresholds::default(),
            loaded_images: None,
            turns: None,
        }
    }

    pub(crate) fn this_one(options: &Options) -> Result<Self> {
        let pod_dir = std::path::absolute(&options.pod_dir)?;
        std::fs::create_dir_all(&pod_dir).with_context(|| format!("cannot make {}", pod_dir.display()))?;
        Folders::prepare(&pod_dir)?;
        let (disk, system) = (rustix::fs::statvfs(&pod_dir)?, rustix::system::sysinfo());
        let mut info = info(ARCHITECTURE, &distribution(), &rustix::system::uname().release().to_string_lossy());
        // The same for all nodes on one machine.
        info["bootID"] = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().into();
        let bytes = |count: u64, unit: u64| format!("{}Ki", count * unit / 1024).parse::<Quantity>();
        Ok(Self {
            name: options.node_name.clone(),
            endpoint: (options.address, options.port).into(),
            pod_cidr: options.pod_cidr,
            capacity: json!({
                "cpu": std::thread::available_parallelism()?.to_string(),
                "memory": bytes(system.totalram, system.mem_unit.into())?,
                "ephemeral-storage": bytes(disk.f_blocks, disk.f_frsize)?,
                "pods": MAX_PODS,
            }),
            labels: labels(&options.node_name, ARCHITECTURE),
            taints: options.taint.clone(),
            has_joined: options.joined,
            info,
            pod_dir: Some(pod_dir),
            volume_dir: Some(VOLUMES_FOLDER.into()),
            cgroup_parent: options.cgroup_parent.clone(),
            settings: options.settings.clone(),
            thresholds: options.thresholds.clone(),
            loaded_images: options.loaded_images.clone(),
            turns: None,
        }
        .sized(&options.size.clone().unwrap_or_default()))
    }

    /// Offers these amounts, whatever it has.
    pub(crate) fn sized(mut self, size: &Resources) -> Self {
        json_patch::merge(&mut self.capacity, &json!(size));
        self
    }

    pub(crate) fn is_simulated(&self) -> bool {
        self.pod_dir.is_none()
    }

    /// Zero of a resource that it lacks.
    pub(crate) fn amount_of(&self, resource: &str) -> Quantity {
        self.capacity[resource].as_str().and_then(|amount| amount.parse().ok()).unwrap_or_default()
    }

    /// A pod's logs and files. A UID that is read back from the runtime could be anything, so it is checked.
    pub(crate) fn folder_of(&self, pod_uid: &str) -> Option<PathBuf> {
        let is_plain = !pod_uid.is_empty() && !pod_uid.contains(['/', '.']);
        self.pod_dir.as_ref().filter(|_| is_plain).map(|folder| folder.join(pod_uid))
    }
}

fn labels(name: &str, architecture: &str) -> Value {
    json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture})
}

fn info(architecture: &str, image: &str, kernel: &str) -> Value {
    json!({
        "architecture": architecture,
        "operatingSystem": "linux",
        "osImage": image,
        "kernelVersion": kernel,
        "kubeletVersion": VERSION,
    })
}

fn distribution() -> String {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("Linux").trim_matches('"').into()
}
