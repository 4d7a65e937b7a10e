//! What a node's owner decides for all of its pods.

use std::net::IpAddr;
use std::path::PathBuf;

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Settings {
    /// The name server of pods whose dnsPolicy is ClusterFirst; without it they use the node's
    #[arg(long, value_name = "ADDRESS")]
    pub cluster_dns: Option<IpAddr>,
    /// The address from which the built-in Ingress controller calls pods
    #[arg(long, value_name = "ADDRESS")]
    pub ingress_address: Option<IpAddr>,
    /// The most processes and threads that one pod may have
    #[arg(long, value_name = "COUNT", default_value_t = 4096, value_parser = clap::value_parser!(u32).range(16..=1 << 22))]
    pub pod_pid_limit: u32,
    /// Holds the manifests of static pods
    #[arg(long, value_name = "DIR", default_value = "/var/lib/skiff/manifests")]
    pub static_pod_dir: PathBuf,
    /// Holds the seccomp profiles of type Localhost
    #[arg(long, value_name = "DIR", default_value = "/var/lib/skiff/seccomp")]
    pub seccomp_dir: PathBuf,
    /// The node's own `/etc/hosts`.
    #[arg(skip = read("/etc/hosts"))]
    pub hosts: String,
    /// The node's own `/etc/resolv.conf`.
    #[arg(skip = read("/etc/resolv.conf"))]
    pub resolv_conf: String,
}

fn read(file: &str) -> String {
    std::fs::read_to_string(file).unwrap_or_default()
}
