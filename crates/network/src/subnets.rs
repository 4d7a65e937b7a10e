//! How a cluster divides its block of addresses, and how it finds a free block.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

/// One /16, divided by its third byte:
///
/// | | |
/// |---|---|
/// | 0 | the hub's bridge: the hub is `.1`, and node N is `.(10 + N)` |
/// | N | the pods of node N |
/// | 208 to 223 | load balancers |
/// | 224 to 239 | Services |
/// | 254 | the uplink |
/// | 255 | the link between the hub and the host |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Subnets(Ipv4Net);

impl Subnets {
    pub const MAX_NODES: u16 = 150;
    /// The numbers of nodes on other machines.
    pub const JOINED: RangeInclusive<u16> = Self::MAX_NODES + 1..=200;
    /// Has a /24 for the pods of each simulated node. These addresses lead nowhere, so they clash with nothing.
    pub const SIMULATED_PODS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10);

    pub fn simulated_pods(node: u16) -> Ipv4Net {
        Self(Self::SIMULATED_PODS).pods(node)
    }

    /// The cluster's block and the node's number, from a node's addresses for pods.
    pub fn around(pods: Ipv4Net) -> (Self, u16) {
        let [first, second, number, _] = pods.addr().octets();
        (Self::starting(first, second), number.into())
    }

    const fn starting(first: u8, second: u8) -> Self {
        Self(Ipv4Net::new_assert(Ipv4Addr::new(first, second, 0, 0), 16))
    }

    /// A private block that overlaps nothing `taken`. Clusters made at once avoid one another by their `seed`.
    pub fn free(taken: &[Ipv4Net], seed: usize) -> Option<Self> {
        let mut preferred: Vec<_> = (128..240).map(|second| Self::starting(10, second)).collect();
        let start = seed % preferred.len();
        preferred.rotate_left(start);
        // A VPN may claim the whole of 10.0.0.0/8.
        let others = (20..32).rev().map(|second| Self::starting(172, second));
        preferred.into_iter().chain(others).find(|subnets| subnets.clash(taken).is_none())
    }

    /// The first of `taken` that overlaps this block. Routes that lead to most of the internet don't count.
    pub fn clash(self, taken: &[Ipv4Net]) -> Option<Ipv4Net> {
        taken.iter().copied().find(|net| net.prefix_len() >= 8 && (net.contains(&self.0) || self.0.contains(net)))
    }

    pub fn all(self) -> Ipv4Net {
        self.0
    }

    pub fn hub(self) -> Ipv4Net {
        self.address(0, 1)
    }

    pub fn node(self, number: u16) -> Ipv4Net {
        self.address(0, number + 10)
    }

    pub fn pods(self, node: u16) -> Ipv4Net {
        self.address(node, 0)
    }

    pub fn services(self) -> Ipv4Net {
        Ipv4Net::new_assert(self.address(224, 0).addr(), 20)
    }

    pub fn load_balancers(self) -> Ipv4Net {
        Ipv4Net::new_assert(self.address(208, 0).addr(), 20)
    }

    /// The address of the Service `kubernetes`.
    pub fn api_service(self) -> Ipv4Addr {
        self.address(224, 1).addr()
    }

    /// The address of the Service `kube-dns`.
    pub fn dns(self) -> Ipv4Addr {
        self.address(224, 10).addr()
    }

    /// No load balancer gets it, as it corresponds to the Service `kubernetes`.
    pub fn ingress(self) -> Ipv4Addr {
        self.address(208, 1).addr()
    }

    pub fn uplink_gateway(self) -> Ipv4Net {
        self.address(254, 1)
    }

    pub fn hub_toward_uplink(self) -> Ipv4Net {
        self.address(254, 2)
    }

    pub fn hub_toward_host(self) -> Ipv4Net {
        self.address(255, 1)
    }

    pub fn host(self) -> Ipv4Net {
        self.address(255, 2)
    }

    fn address(self, third: u16, fourth: u16) -> Ipv4Net {
        Ipv4Net::new_assert(
            Ipv4Addr::from_bits(self.0.addr().to_bits() + (u32::from(third) << 8) + u32::from(fourth)),
            24,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free(taken: &[&str]) -> Option<String> {
        let taken: Vec<_> = taken.iter().map(|net| net.parse().unwrap()).collect();
        Subnets::free(&taken, 0).map(|subnets| subnets.all().to_string())
    }

    #[test]
    fn a_block_with_any_route_inside_it_is_passed_over() {
        assert_eq!(free(&["10.128.7.9/32", "10.129.0.0/16"]).unwrap(), "10.130.0.0/16");
    }

    #[test]
    fn routes_to_the_whole_internet_take_nothing() {
        assert_eq!(free(&["0.0.0.0/0", "0.0.0.0/1"]).unwrap(), "10.128.0.0/16");
    }

    #[test]
    fn a_vpn_over_all_of_ten_leaves_another_private_range() {
        assert_eq!(free(&["10.0.0.0/8"]).unwrap(), "172.31.0.0/16");
        assert_eq!(free(&["10.0.0.0/8", "172.16.0.0/12"]), None);
    }
}
