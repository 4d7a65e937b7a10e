//! The configuration by which the standard CNI plugins wire a node's pods.

use ipnet::Ipv4Net;
use serde_json::{Value, json};

/// The plugins that must be installed. containerd calls `loopback` by itself.
pub const PLUGINS: [&str; 3] = ["ptp", "host-local", "loopback"];

/// Each pod gets a veth and a route of its own, so the node routes, and can filter, all that its pods send.
pub fn configuration(pods: Ipv4Net, mtu: u32) -> Value {
    json!({
        "cniVersion": "0.4.0",
        "name": "pods",
        "plugins": [{
            "type": "ptp",
            "mtu": mtu,
            "ipam": {
                "type": "host-local",
                "subnet": pods,
                "routes": [{ "dst": "0.0.0.0/0" }],
                // Leases are forgotten when the node stops, as its pods' interfaces are.
                "dataDir": "/run/cni",
            },
        }],
    })
}
