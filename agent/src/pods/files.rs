//! A pod's files on its node. Logs and empty folders are on disk; all that is projected stays in memory.
//!
//! ```text
//! pods/UID/CONTAINER.RUN.log, CONTAINER.RUN.message, CONTAINER.hosts
//! pods/UID/fixtures/volumes/NAME            an emptyDir, or a link to a persistent volume
//! pods.memory/UID/NAME                      a projected volume, on one tmpfs that all pods share
//! pods.memory/UID/.sub-paths/CONTAINER.N    a part of a volume, bound here for the runtime to mount
//! ```

mod hand_over;
pub mod remove;
mod sub_path;
mod swap;
#[cfg(test)]
mod tests;

use std::ffi::CString;
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::mount::{MountFlags, mount, mount_remount};

pub use self::sub_path::SubPath;
use super::claims::{Persistent, Place};
use super::volumes::Contents;
use crate::Machine;
use crate::pod::{HostPath, Volume};

const TMPFS_FLAGS: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

pub struct Folders {
    pub disk: PathBuf,
    memory: PathBuf,
}

impl Folders {
    /// Readies a node's `pod_dir`. One tmpfs serves all pods, since every further mount slows each container's start.
    pub fn prepare(pod_dir: &Path) -> Result<()> {
        let memory = in_memory(pod_dir);
        fs::create_dir_all(&memory)?;
        if !is_mount_point(&memory)? {
            let mounted = mount("tmpfs", &memory, "tmpfs", TMPFS_FLAGS, c"mode=700");
            mounted.with_context(|| format!("cannot mount a tmpfs for Secrets at {}", memory.display()))?;
        }
        Ok(())
    }

    /// `None` on a simulated node.
    pub fn of(machine: &Machine, pod_uid: &str) -> Option<Self> {
        Some(Self { disk: machine.folder_of(pod_uid)?, memory: in_memory(machine.pod_dir.as_ref()?).join(pod_uid) })
    }

    /// The UIDs of the pods that have files.
    pub fn owners(machine: &Machine) -> impl Iterator<Item = String> {
        let entries = machine.pod_dir.iter().flat_map(fs::read_dir).flatten().flatten();
        let is_uid = |name: &String| name.len() >= 32 && name.chars().all(|it| it == '-' || it.is_ascii_hexdigit());
        entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(is_uid)
    }

    pub fn exist(&self) -> bool {
        self.disk.exists()
    }

    pub fn hold_fixtures(&self) -> bool {
        self.fixtures().exists()
    }

    pub fn volume(&self, volume: &Volume) -> PathBuf {
        match &volume.host_path {
            Some(host_path) => host_path.path.clone().into(),
            None if volume.is_projected() => self.memory.join(&volume.name),
            None => self.on_disk(&volume.name),
        }
    }

    pub fn sub_path(&self, container: &str, mount: usize) -> PathBuf {
        self.memory.join(format!(".sub-paths/{container}.{mount}"))
    }

    /// Is there if the pod may have rules for host ports.
    pub fn ports_marker(&self) -> PathBuf {
        self.fixtures().join("host-ports")
    }

    fn on_disk(&self, name: &str) -> PathBuf {
        self.fixtures().join("volumes").join(name)
    }

    fn fixtures(&self) -> PathBuf {
        self.disk.join("fixtures")
    }

    /// They are closed to the node's users, as a container may leave anything in a volume.
    pub fn make(&self) -> Result<()> {
        Ok(DirBuilder::new().recursive(true).mode(0o700).create(self.fixtures())?)
    }

    pub fn fill(&self, name: &str, contents: &Contents) -> Result<()> {
        match contents {
            Contents::Empty { memory_bytes, group } => make_empty(&self.on_disk(name), *memory_bytes, *group),
            Contents::Host(host_path) => check(host_path),
            Contents::Persistent(volume) => link(&self.on_disk(name), volume),
            Contents::Files(files) => Ok(swap::write(&self.memory.join(name), files)?),
        }
    }

    /// The folder by which the rest would be found again goes last.
    pub fn clear(&self, logs_too: bool) -> Result<()> {
        for folder in [self.memory.clone(), if logs_too { self.disk.clone() } else { self.fixtures() }] {
            remove::all(&folder).with_context(|| format!("cannot remove {}", folder.display()))?;
        }
        Ok(())
    }
}

/// A disk can be slow, and a host path can hang, while the agent has one thread.
pub async fn in_background(work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    tokio::task::spawn_blocking(work).await?
}

fn in_memory(pod_dir: &Path) -> PathBuf {
    pod_dir.with_added_extension("memory")
}

fn is_mount_point(folder: &Path) -> Result<bool> {
    Ok(fs::metadata(folder)?.dev() != fs::metadata(folder.join(".."))?.dev())
}

fn make_empty(folder: &Path, memory_bytes: Option<i64>, group: Option<u32>) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o000).create(folder)?;
    if let Some(bytes) = memory_bytes {
        match is_mount_point(folder)? {
            true => mount_remount(folder, TMPFS_FLAGS, format!("size={bytes}"))?,
            false => mount("tmpfs", folder, "tmpfs", TMPFS_FLAGS, &*CString::new(format!("size={bytes},mode=0"))?)?,
        }
    }
    // Only a new folder has no permissions. Those of one in use are the pod's own business.
    if fs::metadata(folder)?.mode() & 0o777 == 0 {
        let sticky = memory_bytes.map_or(0, |_| 0o1000);
        share(folder, 0o777 | sticky, group)?;
    }
    Ok(())
}

/// With an `fsGroup`, a folder belongs to that group, and so will all that is made in it.
fn share(folder: &Path, mode: u32, group: Option<u32>) -> std::io::Result<()> {
    chown(folder, None, group)?;
    fs::set_permissions(folder, Permissions::from_mode(mode | group.map_or(0, |_| 0o2000)))
}

/// Clearing up after the pod takes the link and leaves the data. It is made last, and so shows that the rest is done.
fn link(at: &Path, Persistent { place, group }: &Persistent) -> Result<()> {
    if at.is_symlink() {
        return Ok(());
    }
    let data = match place {
        Place::Provisioned(folder) => folder.make().map(|()| folder.path())?,
        Place::Given(given) => {
            let data = Path::new("/").join(&given.path);
            // The runtime would make a missing one, but not through a link.
            let r#type = if given.r#type.is_empty() && !data.exists() { "DirectoryOrCreate" } else { &given.r#type };
            check(&HostPath { path: data.display().to_string(), r#type: r#type.into() })?;
            data
        }
    };
    if let Some(group) = group {
        hand_over::to_group(&data, *group).context("cannot give it to the fsGroup")?;
    }
    fs::create_dir_all(at.parent().unwrap_or(at))?;
    Ok(symlink(data, at)?)
}

fn check(HostPath { path, r#type }: &HostPath) -> Result<()> {
    match r#type.as_str() {
        "" => return Ok(()),
        _ if Path::new(path).exists() => {}
        "DirectoryOrCreate" => DirBuilder::new().recursive(true).mode(0o755).create(path)?,
        "FileOrCreate" => drop(fs::File::options().append(true).create(true).mode(0o644).open(path)?),
        _ => {}
    }
    let (fits, what): (fn(&fs::FileType) -> bool, _) = match r#type.trim_end_matches("OrCreate") {
        "Directory" => (fs::FileType::is_dir, "directory"),
        "Socket" => (fs::FileType::is_socket, "socket file"),
        "CharDevice" => (fs::FileType::is_char_device, "character device"),
        "BlockDevice" => (fs::FileType::is_block_device, "block device"),
        _ => (fs::FileType::is_file, "file"),
    };
    ensure!(
        fs::metadata(path).is_ok_and(|it| fits(&it.file_type())),
        "hostPath type check failed: {path} is not a {what}"
    );
    Ok(())
}
