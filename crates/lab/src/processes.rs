//! Starting, finding and stopping a cluster's processes.
//!
//! Each carries its role as its first argument, such as `skiff-3fa2c1d0/node-1/agent`. So what runs is read from
//! the kernel, and there is no list of process IDs to go stale, or to miss one because its writer was killed.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, Signal, getrlimit, pidfd_open, pidfd_send_signal, setrlimit};
use serde::{Deserialize, Serialize};
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;
use tokio::time::timeout;

pub const SUPERVISOR: &str = "supervisor";
pub const APISERVER: &str = "apiserver";
pub const AGENT: &str = "agent";
pub const INIT: &str = "init";
/// The running program, even if its file has since been replaced or is out of the new process's sight.
pub const SKIFF: &str = "/proc/self/exe";

const MAX_OPEN_FILES: u64 = 1 << 20;
const TIME_TO_FINISH: Duration = Duration::from_secs(5);
const TIME_TO_DIE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Role {
    pub node: Option<String>,
    pub component: String,
}

impl Role {
    pub fn new(node: Option<&str>, component: &str) -> Self {
        Self { node: node.map(str::to_owned), component: component.into() }
    }

    /// Within the cluster's folder.
    pub fn log(&self) -> PathBuf {
        format!("logs/{}.log", self.to_string().replace('/', "-")).into()
    }

    /// A command that `find` will recognize, and whose output goes to its log under `folder`.
    pub fn command(&self, id: &str, folder: &Path, program: impl AsRef<Path>) -> Result<Command> {
        let log = File::options().create(true).append(true).open(folder.join(self.log()));
        let log = log.with_context(|| format!("cannot open {}", self.log().display()))?;
        let mut command = Command::new(program.as_ref());
        command.arg0(format!("{id}/{self}")).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }
}

impl Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.node {
            Some(node) => write!(formatter, "{node}/{}", self.component),
            None => self.component.fmt(formatter),
        }
    }
}

/// Held by a descriptor, so that a signal can never reach a later process with the same ID.
#[derive(Serialize)]
pub struct Process {
    #[serde(flatten)]
    pub role: Role,
    pub pid: u32,
    #[serde(skip)]
    descriptor: OwnedFd,
}

impl Process {
    pub fn open(role: Role, pid: u32) -> Option<Self> {
        let descriptor = pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()?;
        Some(Self { role, pid, descriptor })
    }

    pub fn is(&self, component: &str) -> bool {
        self.role.component == component
    }

    /// A path as this process sees it.
    pub fn at(&self, absolute: &str) -> PathBuf {
        format!("/proc/{}/root{absolute}", self.pid).into()
    }

    pub fn signal(&self, signal: Signal) {
        // It fails only if the process is gone already.
        let _ = pidfd_send_signal(self, signal);
    }

    pub async fn exited(&self) -> Result<()> {
        // The descriptor turns readable when the process ends, and tokio can wait for that as it does for a pipe.
        Ok(Receiver::from_owned_fd_unchecked(self.descriptor.try_clone()?)?.readable().await?)
    }
}

impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// The live processes of a cluster that belongs to `owner`, apart from the caller.
pub fn find(id: &str, owner: u32) -> Result<Vec<Process>> {
    allow_many_files()?;
    let entries = fs::read_dir("/proc").context("cannot list processes")?;
    let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let recognize = |pid| {
        let process = Process::open(role_of(id, pid)?, pid)?;
        // Looking again, now that we hold it, rules out that the ID changed hands in between.
        (role_of(id, pid).as_ref() == Some(&process.role) && could_be_ours(pid, owner)?).then_some(process)
    };
    let mut found: Vec<_> = pids.filter(|&pid| pid != std::process::id()).filter_map(recognize).collect();
    found.sort_by(|a, b| a.role.cmp(&b.role));
    Ok(found)
}

/// A shell's usual limit of 1,024 is too few for a large cluster's processes, and for those that inherit it from us.
pub fn allow_many_files() -> Result<()> {
    let limit = getrlimit(Resource::Nofile);
    let current = limit.maximum.map(|maximum| maximum.min(MAX_OPEN_FILES));
    setrlimit(Resource::Nofile, Rlimit { current, ..limit }).context("cannot raise the limit on open files")
}

fn role_of(id: &str, pid: u32) -> Option<Role> {
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let first = str::from_utf8(arguments.split(|&byte| byte == 0).next()?).ok()?;
    let role = first.strip_prefix(id)?.strip_prefix('/')?;
    Some(role.split_once('/').map_or_else(|| Role::new(None, role), |(node, it)| Role::new(Some(node), it)))
}

/// Any process can choose its first argument, but not its user, nor how deep it is in PID namespaces.
fn could_be_ours(pid: u32, owner: u32) -> Option<bool> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let field = |name| Some(status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace());
    let in_a_container = field("NSpid:")?.count() > 2;
    Some(field("Uid:")?.next()?.parse() == Ok(owner) && !in_a_container)
}

/// Ends the chosen processes, and any more like them that turn up meanwhile.
pub async fn stop(id: &str, owner: u32, signal: Signal, chosen: impl Fn(&Process) -> bool) -> Result<()> {
    let remaining = || anyhow::Ok(find(id, owner)?.into_iter().filter(&chosen).collect::<Vec<_>>());
    for (signal, patience) in [(signal, TIME_TO_FINISH), (Signal::KILL, TIME_TO_DIE)] {
        let processes = remaining()?;
        if processes.is_empty() {
            return Ok(());
        }
        processes.iter().for_each(|process| process.signal(signal));
        // The next look shows whether the time was enough.
        let _ = timeout(patience, join_all(processes.iter().map(Process::exited))).await;
    }
    match remaining()?.first() {
        Some(process) => bail!("{} (process {}) does not end, though it was killed", process.role, process.pid),
        None => Ok(()),
    }
}
