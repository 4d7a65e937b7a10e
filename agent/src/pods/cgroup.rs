//! The cgroup around all of a pod's containers, on v1 and v2. The runtime makes it with the sandbox, and we limit it.
//!
//! Pods' cgroups are siblings. Their weights come from their requests, so a BestEffort pod gets what the others leave.

use std::fs;
use std::io::ErrorKind::NotFound;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::history::History;
use super::resize::{Allowance, CPU_PERIOD_MICROSECONDS, MAX_SHARES, MIN_SHARES};
use crate::Machine;
use crate::pod::{Container, Spec};

const ROOT: &str = "/sys/fs/cgroup";

#[derive(Clone, Debug, Hash, PartialEq)]
pub struct Limits {
    pub allowance: Allowance,
    pub processes: u32,
}

pub fn path(machine: &Machine, pod_uid: &str) -> String {
    format!("{}/pod{pod_uid}", machine.cgroup_parent)
}

/// Room for what each container has and for what it should have, so it grows before them and shrinks after them.
pub fn limits(spec: &Spec, history: &History, machine: &Machine) -> Limits {
    let roomier = |container: &Container, part: fn(Allowance) -> i64| {
        let wanted = part(Allowance::of(&container.resources));
        let running = history.latest(&container.name).filter(|run| run.is_alive()).and_then(|run| run.allowance);
        running.map(part).map_or(wanted, |held| if wanted.min(held) == 0 { 0 } else { wanted.max(held) })
    };
    let overhead = Allowance::exactly(&spec.overhead);
    let total = |part: fn(Allowance) -> i64| total(spec, part(overhead), |container| roomier(container, part));
    let requested =
        spec.peak(|it| it.resources.requests.get("cpu").milli()).saturating_add(spec.overhead.get("cpu").milli());
    let allowance = Allowance {
        cpu_shares: Allowance::shares(requested),
        cpu_quota: total(|it| it.cpu_quota),
        memory_bytes: total(|it| it.memory_bytes),
    };
    Limits { allowance, processes: machine.settings.pod_pid_limit }
}

pub fn memory_limit(spec: &Spec) -> i64 {
    total(spec, spec.overhead.get("memory").units(), |container| container.resources.limits.get("memory").units())
}

/// A pod has a limit only if every container has. Zero means none.
fn total(spec: &Spec, overhead: i64, limit: impl Fn(&Container) -> i64) -> i64 {
    if spec.own_containers().all(|it| limit(it) > 0) { spec.peak(limit).saturating_add(overhead) } else { 0 }
}

pub fn limit(cgroup: &str, Limits { allowance, processes }: &Limits) -> Result<()> {
    let Allowance { cpu_shares, cpu_quota, memory_bytes } = *allowance;
    let (quota, memory) = ((cpu_quota > 0).then_some(cpu_quota), (memory_bytes > 0).then_some(memory_bytes));
    let settings = if is_v2() {
        let weight = 1 + (cpu_shares - MIN_SHARES) * 9999 / (MAX_SHARES - MIN_SHARES);
        [
            ("", "cpu.weight", Some(weight.to_string())),
            ("", "cpu.max", quota.map(|quota| format!("{quota} {CPU_PERIOD_MICROSECONDS}"))),
            ("", "memory.max", memory.map(|bytes| bytes.to_string())),
            ("", "pids.max", Some(processes.to_string())),
        ]
    } else {
        [
            ("cpu", "cpu.shares", Some(cpu_shares.to_string())),
            ("cpu", "cpu.cfs_quota_us", quota.map(|quota| quota.to_string())),
            ("memory", "memory.limit_in_bytes", memory.map(|bytes| bytes.to_string())),
            ("pids", "pids.max", Some(processes.to_string())),
        ]
    };
    // A resize never takes a limit away, so there is nothing to write for one that is not set.
    for (hierarchy, file, value) in settings {
        let (Some(value), file) = (value, format!("{ROOT}/{hierarchy}/{cgroup}/{file}")) else { continue };
        let written = fs::File::options().write(true).open(&file).and_then(|mut it| it.write_all(value.as_bytes()));
        written.with_context(|| format!("cannot write {value} to {file}"))?;
    }
    Ok(())
}

pub fn remove(cgroup: &str) -> Result<()> {
    let hierarchies: Vec<PathBuf> = match is_v2() {
        true => vec![ROOT.into()],
        false => fs::read_dir(ROOT)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect(),
    };
    for folder in hierarchies.iter().map(|hierarchy| hierarchy.join(cgroup.trim_start_matches('/'))) {
        remove_with_children(&folder).with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    Ok(())
}

/// A runtime that was killed leaves its containers' cgroups behind.
fn remove_with_children(cgroup: &Path) -> std::io::Result<()> {
    let entries = match fs::read_dir(cgroup) {
        Err(error) if error.kind() == NotFound => return Ok(()),
        entries => entries?.flatten(),
    };
    for child in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        remove_with_children(&child.path())?;
    }
    fs::remove_dir(cgroup)
}

fn is_v2() -> bool {
    Path::new(ROOT).join("cgroup.controllers").exists()
}
