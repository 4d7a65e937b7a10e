//! A cluster's network: who has which address, the links and routes between them, and how pods are wired.

pub mod cni;
pub mod host_ports;
mod netlink;
mod subnets;

pub use netlink::{Error, Netlink};
pub use subnets::Subnets;
