//! What a machine can run short of, and how to tell. Thresholds are amounts, so a large disk may be nearly full.

use std::fs::read_to_string;
use std::path::Path;

use anyhow::{Context, Result};
use skiff_model::{Condition, Quantity};

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Thresholds {
    /// Evict pods while the machine has less memory available than this
    #[arg(long, value_name = "BYTES", default_value = "100Mi")]
    min_free_memory: Quantity,
    /// Clean up, and then evict pods, while their disk has less room than this
    #[arg(long, value_name = "BYTES", default_value = "500Mi")]
    min_free_disk: Quantity,
    /// Evict pods while the machine has fewer process IDs left than this
    #[arg(long, value_name = "COUNT", default_value = "500")]
    min_free_pids: Quantity,
}

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Memory,
    ProcessIds,
    Disk,
}

impl Thresholds {
    pub(super) fn crossed(&self, pod_dir: &Path) -> Result<Vec<Resource>> {
        let disk = rustix::fs::statvfs(pod_dir)?;
        let free = [
            (Resource::Memory, available_memory().context("cannot read /proc/meminfo")?, self.min_free_memory),
            (Resource::ProcessIds, free_process_ids().context("cannot count processes")?, self.min_free_pids),
            (Resource::Disk, disk.f_bavail.saturating_mul(disk.f_frsize), self.min_free_disk),
        ];
        let is_short = |free: u64, least: Quantity| i128::from(free) < least.units().into();
        Ok(free.into_iter().filter(|&(_, free, least)| is_short(free, least)).map(|(resource, ..)| resource).collect())
    }
}

fn available_memory() -> Option<u64> {
    let text = read_to_string("/proc/meminfo").ok()?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}

/// Every thread takes one. `loadavg` counts those of the whole machine, after a slash.
fn free_process_ids() -> Option<u64> {
    let limit = |name| read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse::<u64>().ok();
    let threads = read_to_string("/proc/loadavg").ok()?.split_once('/')?.1.split(' ').next()?.parse().ok()?;
    Some(limit("pid_max")?.min(limit("threads-max")?).saturating_sub(threads))
}

impl Resource {
    pub const ALL: [Self; 3] = [Self::Memory, Self::Disk, Self::ProcessIds];

    /// As in a pod's requests.
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::ProcessIds => "pids",
            Self::Disk => "ephemeral-storage",
        }
    }

    pub fn condition(self, is_pressed: bool) -> Condition {
        let (r#type, calm, pressed) = match self {
            Self::Memory => ("MemoryPressure", "KubeletHasSufficientMemory", "KubeletHasInsufficientMemory"),
            Self::ProcessIds => ("PIDPressure", "KubeletHasSufficientPID", "KubeletHasInsufficientPID"),
            Self::Disk => ("DiskPressure", "KubeletHasNoDiskPressure", "KubeletHasDiskPressure"),
        };
        let (reason, state) = if is_pressed { (pressed, "is low on") } else { (calm, "has enough") };
        Condition::new(r#type, is_pressed, reason, format!("the machine {state} {}", self.name()))
    }
}
