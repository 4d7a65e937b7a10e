//! A cluster's network: who has which address, the links between them, and the rules for Services and policies.

pub mod cni;
pub mod host_ports;
mod netlink;
pub mod nft;
pub mod policy;
mod programs;
pub mod services;
mod subnets;

pub use netlink::{Error, Netlink, VXLAN_PORT};
pub use programs::search_path;
pub use subnets::Subnets;

/// The hub's end of its link to the host.
pub const HOST_LINK: &str = "to-host";
