//! A node's first process. It makes the node's view of the file system, and then holds its namespaces open.

mod shared_folders;

use std::fs;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::process::{WaitOptions, wait};
use tokio::signal::unix::{SignalKind, signal};

const RESOLV_CONF: &str = "/etc/resolv.conf";

#[derive(clap::Args, Debug)]
pub struct Options {
    host_name: String,
    name_server: Ipv4Addr,
    /// As JSON.
    folders: String,
}

/// Starts in the node's folder and new namespaces, and writes a line when other processes may join it.
pub fn main(options: Options) -> Result<()> {
    anyhow::ensure!(std::process::id() == 1, "only `skiff up` can start a node");
    furnish(&options).context("cannot set up the node's file system")?;
    crate::block_on(async {
        let mut ended = signal(SignalKind::child())?;
        writeln!(std::io::stdout(), "ready")?;
        // containerd's shims leave their parent, and so become ours to reap.
        while ended.recv().await.is_some() {
            while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        }
        Ok(())
    })
}

fn furnish(options: &Options) -> Result<()> {
    rustix::system::sethostname(options.host_name.as_bytes())?;
    let host_resolv_conf = Path::new(RESOLV_CONF).canonicalize();
    // Before any is covered by the node's own /run and /var/lib.
    let shared = shared_folders::take(serde_json::from_str(&options.folders)?)?;
    let restricted = MountFlags::NOSUID | MountFlags::NODEV;
    mount("proc", "/proc", "proc", restricted | MountFlags::NOEXEC, None)?;
    mount("tmpfs", "/run", "tmpfs", restricted, c"mode=755")?;
    mount_bind(".", "/var/lib")?;

    // With systemd-resolved the file is a link into the /run that we have just covered.
    if let Ok(file) = host_resolv_conf {
        if !file.exists() {
            fs::create_dir_all(file.parent().unwrap_or(&file))?;
            fs::write(&file, "")?;
        }
        fs::write("/run/node-resolv.conf", format!("nameserver {}\n", options.name_server))?;
        mount_bind("/run/node-resolv.conf", &file)?;
    }
    shared_folders::show(shared)?;
    // Shared among the node's own containers; toward the host, mounts still pass only one way.
    Ok(mount_change("/", MountPropagationFlags::SHARED | MountPropagationFlags::REC)?)
}
