//! A port of its node that a pod takes for itself.

use crate::service::Protocol;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub number: u16,
    pub protocol: Protocol,
    /// Empty for every address of the node.
    pub address: String,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.number, self.protocol) == (other.number, other.protocol)
            && Self::addresses_overlap(&self.address, &other.address)
    }

    pub fn addresses_overlap(one: &str, other: &str) -> bool {
        one == other || [one, other].iter().any(|address| ["", "0.0.0.0"].contains(address))
    }
}
