//! Links, addresses and routes of one network namespace.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, BorrowedFd};

use futures::{StreamExt, TryStreamExt};
use ipnet::Ipv4Net;
use rtnetlink::packet_route::link::{InfoData, InfoVeth};
use rtnetlink::packet_route::route::{RouteAddress, RouteAttribute, RouteMessage, RouteType};
use rtnetlink::{Handle, LinkBridge, LinkUnspec, LinkVeth, LinkVxlan, RouteMessageBuilder};

const NO_SUCH_DEVICE: i32 = 19;
pub const VXLAN_PORT: u16 = 4789;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action}")]
pub struct Error {
    action: String,
    source: io::Error,
}

type Result<T> = std::result::Result<T, Error>;

/// Stays with the namespace in which it was opened, whichever thread uses it.
#[derive(Clone)]
pub struct Netlink(Handle);

impl Netlink {
    /// Opens the calling thread's namespace. Needs a tokio runtime.
    pub fn open() -> io::Result<Self> {
        let (connection, handle, _) = rtnetlink::new_connection()?;
        tokio::spawn(connection);
        Ok(Self(handle))
    }

    pub async fn add_bridge(&self, name: &str, address: Ipv4Net) -> Result<()> {
        // Without a hardware address of its own, a bridge changes it as ports come and go.
        let hardware = [[0x02, 0].as_slice(), &address.addr().octets()].concat();
        let request = self.0.link().add(LinkBridge::new(name).address(hardware).build());
        request.execute().await.map_err(failed(format!("make the bridge {name}")))?;
        self.configure(name, address).await
    }

    /// Makes a pair of links: `name` here, and `peer` in another namespace.
    pub async fn add_veth(&self, name: &str, peer: &str, peer_namespace: BorrowedFd<'_>) -> Result<()> {
        let far_end = LinkUnspec::new_with_name(peer).setns_by_fd(peer_namespace.as_raw_fd()).build();
        let pair = LinkVeth::new(name, peer).set_info_data(InfoData::Veth(InfoVeth::Peer(far_end))).build();
        self.0.link().add(pair).execute().await.map_err(failed(format!("make the link {name}")))
    }

    /// Makes a link in another namespace, whose frames travel to `remote` as UDP packets of this one.
    pub async fn add_vxlan(
        &self,
        name: &str,
        namespace: BorrowedFd<'_>,
        id: u32,
        remote: Ipv4Addr,
        mtu: u32,
    ) -> Result<()> {
        // With learning, whoever sent us a frame would get the answers.
        let link = LinkVxlan::new(name, id).remote(remote).port(VXLAN_PORT).learning(false);
        let request = self.0.link().add(link.mtu(mtu).setns_by_fd(namespace.as_raw_fd()).build());
        request.execute().await.map_err(failed(format!("make a VXLAN link to {remote}")))
    }

    pub async fn join_bridge(&self, name: &str, bridge: &str) -> Result<()> {
        let change = LinkUnspec::new_with_name(name).controller(self.index(bridge).await?).up().build();
        self.0.link().set(change).execute().await.map_err(failed(format!("join {name} to {bridge}")))
    }

    /// Gives a link an address, and brings it up.
    pub async fn configure(&self, name: &str, address: Ipv4Net) -> Result<()> {
        let request = self.0.address().add(self.index(name).await?, address.addr().into(), address.prefix_len());
        request.execute().await.map_err(failed(format!("give {name} the address {address}")))?;
        self.bring_up(name).await
    }

    pub async fn bring_up(&self, name: &str) -> Result<()> {
        let change = LinkUnspec::new_with_name(name).up().build();
        self.0.link().set(change).execute().await.map_err(failed(format!("bring up {name}")))
    }

    /// Pulls a link's plug or puts it back, if there is such a link.
    pub async fn set_connected(&self, name: &str, is_connected: bool) -> Result<()> {
        let link = LinkUnspec::new_with_name(name);
        let request = self.0.link().set(if is_connected { link.up() } else { link.down() }.build());
        unless_missing(request.execute().await.map_err(failed(format!("change {name}"))))
    }

    /// Removes a link, if it exists, with its peer, addresses and routes.
    pub async fn remove(&self, name: &str) -> Result<()> {
        let removal = async {
            self.0.link().del(self.index(name).await?).execute().await.map_err(failed(format!("remove {name}")))
        };
        unless_missing(removal.await)
    }

    /// Adds a route, or replaces the one to the same destination.
    pub async fn route(&self, destination: Ipv4Net, gateway: Ipv4Addr) -> Result<()> {
        let route = RouteMessageBuilder::<Ipv4Addr>::new()
            .destination_prefix(destination.addr(), destination.prefix_len())
            .gateway(gateway);
        let request = self.0.route().add(route.build()).replace();
        request.execute().await.map_err(failed(format!("route {destination} through {gateway}")))
    }

    /// Answers "unreachable" for all of `destination` that no narrower route leads to.
    pub async fn refuse(&self, destination: Ipv4Net) -> Result<()> {
        let route =
            RouteMessageBuilder::<Ipv4Addr>::new().destination_prefix(destination.network(), destination.prefix_len());
        let request = self.0.route().add(route.kind(RouteType::Unreachable).build()).replace();
        request.execute().await.map_err(failed(format!("refuse {destination}")))
    }

    /// Where the routes of all tables lead.
    pub async fn destinations(&self) -> Result<Vec<Ipv4Net>> {
        let routes = self.0.route().get(RouteMessageBuilder::<Ipv4Addr>::new().build()).execute();
        let routes: Vec<_> = routes.try_collect().await.map_err(failed("list routes".into()))?;
        let usable = |route: &&RouteMessage| matches!(route.header.kind, RouteType::Unicast | RouteType::Local);
        Ok(routes.iter().filter(usable).filter_map(destination).collect())
    }

    async fn index(&self, name: &str) -> Result<u32> {
        let link = self.0.link().get().match_name(name).execute().boxed().next().await;
        let link = link.unwrap_or(Err(rtnetlink::Error::RequestFailed));
        Ok(link.map_err(failed(format!("find the link {name}")))?.header.index)
    }
}

fn unless_missing(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| if error.source.raw_os_error() == Some(NO_SUCH_DEVICE) { Ok(()) } else { Err(error) })
}

fn destination(route: &RouteMessage) -> Option<Ipv4Net> {
    let address = route.attributes.iter().find_map(|attribute| match attribute {
        RouteAttribute::Destination(RouteAddress::Inet(address)) => Some(*address),
        _ => None,
    });
    Ipv4Net::new(address.unwrap_or(Ipv4Addr::UNSPECIFIED), route.header.destination_prefix_length).ok()
}

fn failed(action: String) -> impl FnOnce(rtnetlink::Error) -> Error {
    |error| match error {
        rtnetlink::Error::NetlinkError(message) => Error { action, source: message.to_io() },
        other => Error { action, source: io::Error::other(other) },
    }
}
