//! Clears away the cgroups that runc made for containers, on v1 and v2 alike.

use std::fs;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const ROOT: &str = "/sys/fs/cgroup";

/// Lets frozen containers under `group` run again. On v1 not even SIGKILL ends a frozen process.
pub fn thaw(group: &str) {
    for cgroup in deepest_first(Path::new(ROOT).join("freezer").join(group)) {
        // It fails only if the cgroup has just gone.
        let _ = fs::write(cgroup.join("freezer.state"), "THAWED");
    }
}

/// Removes `group` and all below it, which must hold no process.
pub fn remove(group: &str) -> Result<()> {
    // v2 is one hierarchy at the root, and v1 is one in each folder there.
    let is_v2 = Path::new(ROOT).join("cgroup.controllers").exists();
    let hierarchies = if is_v2 { vec![ROOT.into()] } else { subfolders(Path::new(ROOT)) };
    for cgroup in hierarchies.iter().flat_map(|hierarchy| deepest_first(hierarchy.join(group))) {
        match fs::remove_dir(&cgroup) {
            Err(error) if error.kind() == NotFound => {}
            outcome => outcome.with_context(|| format!("cannot remove {}", cgroup.display()))?,
        }
    }
    Ok(())
}

fn deepest_first(cgroup: PathBuf) -> Vec<PathBuf> {
    let below = subfolders(&cgroup).into_iter().flat_map(deepest_first);
    below.chain(cgroup.exists().then_some(cgroup)).collect()
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()).collect()
}
