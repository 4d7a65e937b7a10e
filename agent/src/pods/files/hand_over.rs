//! Gives a tree to a pod's `fsGroup`, though other pods may be changing it all the while.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};
use rustix::io::Errno;

use crate::pods::claims::Group;

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const FOR_FILES: u32 = 0o660;
/// With the bit by which new files get the folder's group.
const FOR_FOLDERS: u32 = 0o2770;

/// It follows no link and enters no mount. The top comes last, so that it can vouch for the rest.
pub fn to_group(tree: &Path, Group { id, trusts_root }: Group) -> io::Result<()> {
    let root = open(tree, HANDLE, Mode::empty())?;
    if trusts_root && is_handed_over(&fs::metadata(by_handle(&root))?, id) {
        return Ok(());
    }
    let mut pending = entries(&root, Path::new(""))?;
    while let Some(path) = pending.pop() {
        let strictly = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        let file = match openat2(&root, &path, HANDLE, Mode::empty(), strictly) {
            Err(Errno::LOOP | Errno::XDEV | Errno::NOENT | Errno::NOTDIR) => continue,
            opened => opened?,
        };
        if give(&file, id)?.is_dir() {
            pending.extend(entries(&file, &path)?);
        }
    }
    give(&root, id).map(drop)
}

fn entries(folder: &OwnedFd, path: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(by_handle(folder))?.map(|entry| Ok(path.join(entry?.file_name()))).collect()
}

fn give(file: &OwnedFd, group: u32) -> io::Result<fs::Metadata> {
    let path = by_handle(file);
    let found = fs::metadata(&path)?;
    if !is_handed_over(&found, group) {
        chown(&path, None, Some(group))?;
        fs::set_permissions(&path, Permissions::from_mode(found.mode() | rights(&found)))?;
    }
    Ok(found)
}

fn is_handed_over(file: &fs::Metadata, group: u32) -> bool {
    file.gid() == group && file.mode() & rights(file) == rights(file)
}

fn rights(file: &fs::Metadata) -> u32 {
    if file.is_dir() { FOR_FOLDERS } else { FOR_FILES }
}

/// Leads to that very file, whatever has become of its name.
fn by_handle(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
