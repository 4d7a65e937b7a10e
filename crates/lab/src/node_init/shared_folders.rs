//! Shows folders of the host at other places in a node, without making those places on the host.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::CWD;
use rustix::io::Errno;
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags, mount_remount, move_mount, open_tree};

use crate::node::{FOLDER, Folder};
use crate::sha256;

/// A copy of each folder's mounts, which is attached nowhere yet.
pub fn take(folders: Vec<Folder>) -> Result<Vec<(Folder, OwnedFd)>> {
    let take = |folder: Folder| {
        // A mount further down would stay writable.
        let tree = copy_mounts(&folder.host, !folder.read_only);
        let tree = tree.with_context(|| format!("cannot share {}", folder.host.display()))?;
        Ok((folder, tree))
    };
    folders.into_iter().map(take).collect()
}

pub fn show(mut shared: Vec<(Folder, OwnedFd)>) -> Result<()> {
    let missing = shared.iter().map(|(folder, _)| &folder.node).filter(|place| !place.exists());
    let parents: BTreeSet<_> =
        missing.filter_map(|place| place.ancestors().find_map(|it| it.canonicalize().ok())).collect();
    for parent in parents.iter().filter(|it| !it.starts_with("/run") && !it.starts_with("/var/lib")) {
        make_our_own(parent).with_context(|| format!("cannot make room in {}", parent.display()))?;
    }
    shared.sort_by(|a, b| a.0.node.cmp(&b.0.node));
    shared.iter().try_for_each(|(folder, tree)| make_mount_point(&folder.node, tree))?;
    for (Folder { node, read_only, .. }, tree) in shared {
        attach(&tree, &node).with_context(|| format!("cannot mount a folder at {}", node.display()))?;
        if read_only {
            mount_remount(&node, MountFlags::BIND | MountFlags::RDONLY, "")?;
        }
    }
    Ok(())
}

/// Covers a folder with one on the node's own disk, and mounts all that was in it back.
fn make_our_own(folder: &Path) -> Result<()> {
    let cover = PathBuf::from(format!("{FOLDER}/covers/{}", &sha256(folder.as_os_str().as_bytes())[..16]));
    fs::create_dir_all(&cover)?;
    fs::set_permissions(&cover, folder.metadata()?.permissions())?;
    // Only what pods have filled stays from the last boot. The rest stood for entries that may have changed since.
    for (entry, metadata) in fs::read_dir(&cover)?.flatten().filter_map(|it| Some((it.path(), it.metadata().ok()?))) {
        _ = if metadata.is_symlink() || metadata.len() == 0 && !metadata.is_dir() {
            fs::remove_file(entry)
        } else {
            fs::remove_dir(entry)
        };
    }
    let mut trees = Vec::new();
    for entry in fs::read_dir(folder)? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        if cover.join(&name).exists() {
            continue;
        } else if let Ok(target) = path.read_link() {
            std::os::unix::fs::symlink(target, cover.join(&name))?;
        } else if let Ok(tree) = copy_mounts(&path, true) {
            // What cannot be copied has just been deleted, as happens in /tmp.
            make_mount_point(&cover.join(&name), &tree)?;
            trees.push((path, tree));
        }
    }
    let cover = copy_mounts(&cover, false)?;
    attach(&cover, folder)?;
    if folder.parent().is_none() {
        // Whoever enters the node later starts at the topmost root by itself.
        rustix::process::fchdir(&cover)?;
        rustix::process::chroot(".")?;
    }
    let failure = trees.iter().filter_map(|(path, tree)| attach(tree, path).err()).find(|it| *it != Errno::NOENT);
    Ok(failure.map_or(Ok(()), Err)?)
}

fn copy_mounts(path: &Path, with_those_below: bool) -> rustix::io::Result<OwnedFd> {
    let mut flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    flags.set(OpenTreeFlags::AT_RECURSIVE, with_those_below);
    open_tree(CWD, path, flags)
}

fn attach(tree: impl AsFd, place: &Path) -> rustix::io::Result<()> {
    move_mount(tree, "", CWD, place, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS)
}

fn make_mount_point(place: &Path, tree: &OwnedFd) -> Result<()> {
    let is_folder = rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode).is_dir();
    if !place.exists() {
        fs::create_dir_all(place.parent().filter(|_| !is_folder).unwrap_or(place))?;
        if !is_folder {
            fs::write(place, "")?;
        }
    }
    Ok(())
}
