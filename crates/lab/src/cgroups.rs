//! Freezes and clears away the cgroups that runc made for containers, on v1 and v2 alike.

use std::fs;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

const ROOT: &str = "/sys/fs/cgroup";

const TIME_TO_FREEZE: Duration = Duration::from_secs(10);

/// v2 is one hierarchy at the root, and v1 is one in each folder there.
pub fn is_v2() -> bool {
    Path::new(ROOT).join("cgroup.controllers").exists()
}

/// Inside a container, what looks like the root of v2 is not, and so can pass on no controller while it holds
/// processes. They move one level down. On a machine's own root this does nothing.
pub fn make_room_in_container() -> Result<()> {
    let root = Path::new(ROOT);
    if root.join("cgroup.type").exists() {
        fs::create_dir_all(root.join("init")).context("cannot make a cgroup; the container must be privileged")?;
        // Some will have ended by their turn.
        fs::read_to_string(root.join("cgroup.procs"))?
            .lines()
            .for_each(|pid| _ = fs::write(root.join("init/cgroup.procs"), pid));
    }
    Ok(())
}

/// Returns when no process under `group` can run.
pub async fn freeze(group: &str) -> Result<()> {
    if !set_frozen(group, true) {
        return Ok(());
    }
    let (file, sign) = if is_v2() { ("cgroup.events", "frozen 1") } else { ("freezer.state", "FROZEN") };
    let frozen = async {
        // v1 has no event for it.
        while !fs::read_to_string(freezer(group).join(file))?.contains(sign) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    };
    tokio::time::timeout(TIME_TO_FREEZE, frozen).await.context("some container cannot be paused")?
}

/// False if there is no such group.
pub fn set_frozen(group: &str, is_frozen: bool) -> bool {
    let (file, words) = if is_v2() { ("cgroup.freeze", ["0", "1"]) } else { ("freezer.state", ["THAWED", "FROZEN"]) };
    fs::write(freezer(group).join(file), words[usize::from(is_frozen)]).is_ok()
}

fn freezer(group: &str) -> PathBuf {
    Path::new(ROOT).join(if is_v2() { "" } else { "freezer" }).join(group)
}

/// Lets every frozen container under `group` run again. On v1 not even SIGKILL ends a frozen process.
pub fn thaw_all(group: &str) {
    for cgroup in deepest_first(Path::new(ROOT).join("freezer").join(group)) {
        // It fails only if the cgroup has just gone.
        let _ = fs::write(cgroup.join("freezer.state"), "THAWED");
    }
}

/// Removes `group` and all below it, which must hold no process.
pub fn remove(group: &str) -> Result<()> {
    let hierarchies = if is_v2() { vec![ROOT.into()] } else { subfolders(Path::new(ROOT)) };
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
