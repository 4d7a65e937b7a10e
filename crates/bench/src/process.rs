//! The memory and CPU time of a cluster's processes, from `/proc`.

use std::fs;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;

/// skiff's supervisor is counted too, though it is no part of Kubernetes' control plane.
pub const CONTROL_PLANE: &[&str] =
    &["etcd", "apiserver", "scheduler", "controllers", "controller-manager", "supervisor", "gateway"];
pub const SERVER: &[&str] = &["etcd", "apiserver"];
pub const NODE_AGENTS: &[&str] = &["agent", "kubelet", "proxy"];
pub const AGENT: &[&str] = &["agent", "kubelet"];
/// The unit of times in `/proc`.
pub const SECONDS_PER_TICK: f64 = 0.01;

#[derive(Deserialize)]
pub struct Process {
    #[serde(rename = "component")]
    pub label: String,
    pub pid: u32,
}

/// The sum of a measure over the processes in a role, if there are any.
pub fn total(processes: &[Process], role: &[&str], measure: fn(&Process) -> Result<f64>) -> Result<Option<f64>> {
    let chosen = processes.iter().filter(|process| role.iter().any(|name| process.label.ends_with(name)));
    let values: Vec<f64> =
        chosen.map(|process| measure(process).context(process.label.clone())).collect::<Result<_>>()?;
    Ok((!values.is_empty()).then(|| values.iter().sum()))
}

impl Process {
    /// The proportional set size, in which each shared page is split among those who share it.
    pub fn megabytes(&self) -> Result<f64> {
        self.memory("smaps_rollup", "Pss:")
    }

    /// The most that was ever resident. Shared pages count in full.
    pub fn peak_megabytes(&self) -> Result<f64> {
        self.memory("status", "VmHWM:")
    }

    fn memory(&self, file: &str, field: &str) -> Result<f64> {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.pid))?;
        let kibibytes = text.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        Ok(kibibytes.with_context(|| format!("it has no {field}"))?.parse::<f64>()? * 1024.0 / 1e6)
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_raw(self.pid.try_into()?).context("0 is no process")?, signal)?)
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid))?;
        // User and system time are the 12th and 13th fields after the command, which may hold spaces.
        let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        Ok(times.map(str::parse::<f64>).sum::<Result<f64, _>>()? * SECONDS_PER_TICK)
    }
}
