//! Working inside Linux namespaces, from a thread that ends with the work, so that the rest of the process stays put.

use std::os::fd::AsFd;

use anyhow::{Context, Result, anyhow};
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::thread::{ThreadNameSpaceType, UnshareFlags, move_into_thread_name_spaces};

use crate::processes::Process;

/// What a node has of its own. A thread never enters a PID namespace itself, but the processes that it starts do.
pub const NODE: UnshareFlags = UnshareFlags::NEWNET
    .union(UnshareFlags::NEWNS)
    .union(UnshareFlags::NEWUTS)
    .union(UnshareFlags::NEWIPC)
    .union(UnshareFlags::NEWPID);

/// Does some work in fresh namespaces, which last as long as a process, socket or open file refers to them.
pub fn in_new<T: Send>(kinds: UnshareFlags, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    on_own_thread(|| {
        unshare(kinds).map_err(|error| {
            let help = "in a container, make it privileged; or run without containers: `skiff up --runtime sim`";
            crate::problem(format!("cannot make namespaces: {error}"), help)
        })?;
        if kinds.contains(UnshareFlags::NEWNS) {
            // The host's mounts and unmounts reach us, and ours never reach the host.
            mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
                .context("cannot keep new mounts from the host")?;
        }
        work()
    })
}

/// Does some work in the namespaces of a node's first process.
pub fn in_node<T: Send>(init: &Process, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    on_own_thread(|| {
        unshare(UnshareFlags::FS)?;
        let kinds = ThreadNameSpaceType::from_bits_retain(NODE.bits());
        move_into_thread_name_spaces(init.as_fd(), kinds).context("cannot enter the node")?;
        work()
    })
}

/// Does some work in a network namespace, given as itself or as a process in it.
pub fn in_network_of<T: Send>(holder: impl AsFd + Send, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    on_own_thread(move || {
        move_into_thread_name_spaces(holder.as_fd(), ThreadNameSpaceType::NETWORK).context("cannot enter a network")?;
        work()
    })
}

/// Waits for work done on a new thread, which can use the caller's tokio runtime, if there is one.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let runtime = tokio::runtime::Handle::try_current().ok();
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || {
            let _context = runtime.as_ref().map(|runtime| runtime.enter());
            work()
        })?;
        thread.join().map_err(|_| anyhow!("a thread panicked"))?
    })
}

#[expect(unsafe_code)]
fn unshare(kinds: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: the call is unsound only if threads stop sharing their file descriptors, and that flag is left out.
    unsafe { rustix::thread::unshare_unsafe(kinds.difference(UnshareFlags::FILES)) }
}
