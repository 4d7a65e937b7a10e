//! The programs that real nodes need from the machine, and the packages that they come in.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::Access;
use skiff_network::{cni, search_path};

/// Each program with its Debian package.
const FOR_NODES: [(&str, &str); 6] = [
    ("nft", "nftables"),
    ("conntrack", "conntrack"),
    ("containerd", "containerd"),
    ("containerd-shim-runc-v2", "containerd"),
    ("ctr", "containerd"),
    ("runc", "runc"),
];
const FOR_UPLINK: [(&str, &str); 1] = [("pasta", "passt")];
const CNI_FOLDERS: [&str; 3] = ["/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"];

/// What is not installed, each thing with its package.
pub fn missing(uplink: bool) -> Vec<(&'static str, &'static str)> {
    let programs = FOR_NODES.into_iter().chain(FOR_UPLINK.into_iter().filter(|_| uplink));
    let mut missing: Vec<_> = programs.filter(|(name, _)| program(name).is_err()).collect();
    missing.extend(cni_folder().err().map(|_| ("the CNI plugins", "containernetworking-plugins")));
    missing.extend(busybox().err().map(|_| ("a static busybox", "busybox-static")));
    missing
}

pub fn program(name: &str) -> Result<PathBuf> {
    candidates(name).next().with_context(|| format!("{name} is not installed"))
}

fn candidates(name: &str) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&search_path()).filter(|folder| folder.is_absolute()).collect();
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
    candidates("busybox").find(is_static).context("a static busybox is not installed")
}
