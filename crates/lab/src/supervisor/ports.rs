//! The ports of the host that a cluster file leads into the cluster.

use std::net::SocketAddr;

use anyhow::Result;
use tokio::task::spawn_local;

use super::{Supervisor, relay};
use crate::checks;
use crate::node::State;
use crate::settings::Port;

impl Supervisor {
    pub(super) fn open_ports(&'static self) -> Result<()> {
        for port in &self.settings.ports {
            spawn_local(relay::tcp(checks::listen(port.on_host().into())?, relay::MANY, || self.behind(port))?);
        }
        Ok(())
    }

    fn behind(&self, Port { to, port, .. }: &Port) -> Vec<SocketAddr> {
        let (Some(hub), nodes) = (self.hub.get(), self.nodes.borrow()) else { return vec![] };
        let fits = nodes.iter().filter(|node| to.as_ref().map_or(node.state == State::On, |name| *name == node.name));
        let addresses = match to.as_deref() {
            Some(Port::INGRESS) => vec![hub.subnets.ingress()],
            _ => fits.filter(|node| node.is_real()).map(|node| hub.subnets.node(node.number).addr()).collect(),
        };
        addresses.into_iter().map(|address| (address, port.get()).into()).collect()
    }
}
