//! A port of its node that a pod takes for itself.

use serde::Deserialize;

/// Read from an entry of a container's `ports`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct HostPort {
    /// Zero if the entry asks for none.
    #[serde(rename = "hostPort")]
    pub number: u16,
    protocol: String,
    #[serde(rename = "hostIP")]
    address: String,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && Self::addresses_overlap(&self.address, &other.address)
    }

    pub fn addresses_overlap(one: &str, other: &str) -> bool {
        one == other || [one, other].iter().any(|address| ["", "0.0.0.0"].contains(address))
    }
}
