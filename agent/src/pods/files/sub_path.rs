//! Hands the runtime a part of a volume, though containers may be changing the volume's links all the while.
//!
//! The kernel resolves the path and refuses to leave the volume. What it found is bound, by its descriptor, to a place
//! that no container can reach, and the runtime is given that place.

use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, fchmod, fstat, mkdirat, open, openat2};
use rustix::io::Errno;
use rustix::mount::mount_bind;

use super::remove;

pub struct SubPath {
    pub volume: PathBuf,
    pub path: PathBuf,
    pub bound_at: PathBuf,
    /// Names the mount in an error.
    pub label: String,
}

impl SubPath {
    pub fn bind(&self) -> io::Result<()> {
        let found = resolve(&self.volume, &self.path)?;
        remove::all(&self.bound_at)?;
        fs::create_dir_all(self.bound_at.parent().unwrap_or(&self.bound_at))?;
        match FileType::from_raw_mode(fstat(&found)?.st_mode) {
            FileType::Directory => fs::create_dir(&self.bound_at)?,
            _ => fs::write(&self.bound_at, "")?,
        }
        Ok(mount_bind(format!("/proc/self/fd/{}", found.as_raw_fd()), &self.bound_at)?)
    }
}

/// Makes the folders that are missing, with the volume's own permissions.
pub(super) fn resolve(volume: &Path, path: &Path) -> io::Result<OwnedFd> {
    let volume = open(volume, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let mode = Mode::from_raw_mode(fstat(&volume)?.st_mode);
    let (mut reached, mut walked) = (volume.try_clone()?, PathBuf::new());
    for name in path {
        walked.push(name);
        reached = match beneath(&volume, &walked, OFlags::PATH) {
            Err(Errno::NOENT) => {
                // Another container's mount may have made it just now.
                mkdirat(&reached, name, mode)
                    .or_else(|error| if error == Errno::EXIST { Ok(()) } else { Err(error) })?;
                let made = beneath(&reached, name.as_ref(), OFlags::DIRECTORY | OFlags::NOFOLLOW)?;
                fchmod(&made, mode)?;
                made
            }
            Err(Errno::XDEV) => return Err(io::Error::other("it leads out of the volume")),
            found => found?,
        };
    }
    Ok(reached)
}

fn beneath(folder: impl AsFd, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    openat2(folder, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS)
}
