//! The programs that real nodes need from the machine, and the packages that they come in.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::Access;
use skiff_network::{cni, search_path};

use crate::problem;
use crate::settings::Settings;

const CNI_FOLDERS: [&str; 3] = ["/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"];

/// What is not installed, each thing with its Debian package.
pub fn missing(settings: &Settings) -> Vec<(&'static str, &'static str)> {
    let mut programs = vec![("nft", "nftables"), ("conntrack", "conntrack")];
    programs.extend(["containerd", "containerd-shim-runc-v2", "ctr"].map(|name| (name, "containerd")));
    programs.extend(settings.oci_runtime.is_none().then_some(("runc", "runc")));
    programs.extend(settings.uplink.then_some(("pasta", "passt")));
    programs.retain(|(name, _)| node_program(settings, name).is_err());
    programs.extend(cni_folder().err().map(|_| ("the CNI plugins", "containernetworking-plugins")));
    programs.extend(busybox().err().map(|_| ("a static busybox", "busybox-static")));
    programs
}

pub fn program(name: &str) -> Result<PathBuf> {
    candidates(name, search_path()).next().with_context(|| format!("{name} is not installed"))
}

/// A program as a node finds it.
pub fn node_program(settings: &Settings, name: &str) -> Result<PathBuf> {
    let chosen = settings.containerd.clone().filter(|_| name == "containerd");
    chosen.or_else(|| candidates(name, node_path(settings)).next()).with_context(|| format!("{name} is not installed"))
}

/// The `PATH` in a node. What was built along with a chosen containerd comes first.
pub fn node_path(settings: &Settings) -> OsString {
    let beside = settings.containerd.as_deref().and_then(Path::parent);
    [beside.map(OsString::from), Some(search_path())].into_iter().flatten().collect::<Vec<_>>().join(OsStr::new(":"))
}

/// A program that the user names, by a path or as a shell would find it.
pub fn chosen_program(word: &Path) -> Result<PathBuf> {
    let found = match word.to_str().filter(|name| !name.contains('/')) {
        Some(name) => program(name).ok(),
        None => word.canonicalize().ok().filter(|file| is_executable(file)),
    };
    let found = found
        .ok_or_else(|| problem(format!("there is no program {}", word.display()), "install it, or give its path"))?;
    if ["/run", "/var/lib"].iter().any(|own| found.starts_with(own)) {
        return Err(problem(format!("nodes cannot see {}", found.display()), "copy it out of /run and /var/lib"));
    }
    Ok(found)
}

fn candidates(name: &str, path: OsString) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect();
    folders.into_iter().map(move |folder| folder.join(name)).filter(|file| is_executable(file))
}

fn is_executable(file: &Path) -> bool {
    file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok()
}

pub fn cni_folder() -> Result<&'static str> {
    let complete = |folder: &&str| cni::PLUGINS.iter().all(|plugin| is_executable(&Path::new(folder).join(plugin)));
    CNI_FOLDERS.into_iter().find(complete).context("the CNI plugins are not installed")
}

/// A busybox that runs in an image with no libraries.
pub fn busybox() -> Result<PathBuf> {
    // A program that needs a loader names it in its first page.
    let is_static = |file: &PathBuf| {
        let mut page = [0; 4096];
        let read = std::fs::File::open(file).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut page));
        read.is_ok() && !page.windows(4).any(|bytes| bytes == b"/ld-")
    };
    candidates("busybox", search_path()).find(is_static).context("a static busybox is not installed")
}
