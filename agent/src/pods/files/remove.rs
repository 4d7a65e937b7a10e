//! Deletes a tree that containers have had their hands on. What is mounted in it is detached, and never entered.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, Dir, Mode, OFlags, ResolveFlags, fstat, open, openat2, unlinkat};
use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags, UnmountFlags, mount_change, unmount};

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// Holds one folder open at a time and does not recurse, so a tree of any depth will do.
pub fn all(path: &Path) -> io::Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    let mut here = match open(parent, FOLDER, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(()),
        opened => opened?,
    };
    // For each folder on the way down: its inode, and the names in it that are still to go.
    let mut levels = vec![(fstat(&here)?.st_ino, vec![CString::new(name.as_bytes())?])];
    while let Some((_, names)) = levels.last_mut() {
        let Some(name) = names.last() else {
            levels.pop();
            let Some((above, _)) = levels.last() else { break };
            here = step(&here, c"..")?;
            if fstat(&here)?.st_ino != *above {
                return Err(io::Error::other("a folder was moved meanwhile"));
            }
            continue;
        };
        let unlinked = match unlinkat(&here, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => unlinkat(&here, name, AtFlags::REMOVEDIR),
            unlinked => unlinked,
        };
        match unlinked {
            Ok(()) | Err(Errno::NOENT) => drop(names.pop()),
            Err(Errno::BUSY) => detach(&here, name)?,
            Err(Errno::NOTEMPTY) => {
                here = step(&here, name)?;
                levels.push((fstat(&here)?.st_ino, list(&here)?));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn step(from: &OwnedFd, name: &std::ffi::CStr) -> Result<OwnedFd, Errno> {
    openat2(from, name, FOLDER, Mode::empty(), ResolveFlags::NO_XDEV | ResolveFlags::NO_SYMLINKS)
}

fn list(folder: &OwnedFd) -> Result<Vec<CString>, Errno> {
    let names = Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_owned()));
    names.filter(|name| !name.as_ref().is_ok_and(|name| [c".", c".."].contains(&&**name))).collect()
}

fn detach(folder: &OwnedFd, name: &CString) -> Result<(), Errno> {
    let path = Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(OsStr::from_bytes(name.as_bytes()));
    // Otherwise the mounts inside it would also go from the place that it was bound from.
    mount_change(&path, MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    unmount(&path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)
}
