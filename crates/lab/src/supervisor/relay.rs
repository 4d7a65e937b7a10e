//! Carries connections and name look-ups between networks, as to services that listen only on the host's loopback.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::PROXY_VARIABLES;
use crate::checks::listen;
use crate::namespaces::in_network_of;
use crate::processes::Process;
use crate::settings::Settings;

const DNS_PORT: u16 = 53;
const DNS_TIMEOUT: Duration = Duration::from_secs(2);
const BUFFER_BYTES: usize = 32 << 10;
const MAX_DNS_BYTES: usize = 4096;
/// So that a flood from a pod cannot use up the supervisor's file descriptors.
pub const FEW: usize = 128;
/// For a user's own traffic. Further connections wait.
pub const MANY: usize = 2048;

/// Repeats the host's local proxy and registries on a node's own loopback, which its pods cannot reach.
pub fn to_host_loopback(init: &Process, settings: &Settings) -> Result<JoinSet<()>> {
    let mirrors = settings.mirrors.values().filter_map(|url| crate::mirror::local_port(url));
    let registries =
        settings.local_registries.iter().copied().chain(mirrors).map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let proxies = PROXY_VARIABLES.iter().filter_map(|variable| local_proxy(&std::env::var(variable).ok()?));
    let addresses: BTreeSet<SocketAddr> = registries.chain(proxies.filter(|_| !settings.offline)).collect();

    let mut relays = JoinSet::new();
    for address in addresses {
        relays.spawn(tcp(in_network_of(init, || listen(address))?, FEW, move || vec![address])?);
    }
    Ok(relays)
}

/// The address in a proxy's URL, if it is on the loopback.
fn local_proxy(url: &str) -> Option<SocketAddr> {
    let url: http::Uri = url.parse().ok()?;
    let host = url.host()?.trim_matches(['[', ']']);
    let address: IpAddr = if host == "localhost" { Ipv4Addr::LOCALHOST.into() } else { host.parse().ok()? };
    let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
    address.is_loopback().then_some((address, port).into())
}

pub struct DnsSockets(UdpSocket, std::net::TcpListener);

impl DnsSockets {
    pub fn bind(address: Ipv4Addr) -> Result<Self> {
        let datagrams = std::net::UdpSocket::bind((address, DNS_PORT))?;
        datagrams.set_nonblocking(true)?;
        Ok(Self(datagrams.try_into()?, listen((address, DNS_PORT).into())?))
    }
}

/// Passes the questions of nodes and pods on to the host's name servers.
pub fn dns(DnsSockets(datagrams, streams): DnsSockets) -> Result<()> {
    tokio::spawn(tcp(streams, FEW, name_servers)?);
    tokio::spawn(async {
        let (socket, slots) = (Arc::new(datagrams), Arc::new(Semaphore::new(FEW)));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let mut question = Vec::with_capacity(MAX_DNS_BYTES);
            let Ok((_, client)) = socket.recv_buf_from(&mut question).await else { continue };
            let socket = socket.clone();
            tokio::spawn(async move {
                let _slot = slot;
                for server in name_servers() {
                    if let Ok(answer) = ask(server, &question).await {
                        return socket.send_to(&answer, client).await.map(drop);
                    }
                }
                Ok(())
            });
        }
    });
    Ok(())
}

/// Read afresh each time, since a laptop changes networks.
pub fn name_servers() -> Vec<SocketAddr> {
    let text = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let address = |line: &str| line.strip_prefix("nameserver")?.split_whitespace().next()?.parse::<IpAddr>().ok();
    text.lines().filter_map(address).map(|address| (address, DNS_PORT).into()).collect()
}

async fn ask(server: SocketAddr, question: &[u8]) -> io::Result<Vec<u8>> {
    let any: IpAddr = if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(question).await?;
    let mut answer = Vec::with_capacity(MAX_DNS_BYTES);
    tokio::time::timeout(DNS_TIMEOUT, socket.recv_buf(&mut answer)).await??;
    Ok(answer)
}

/// Joins each connection to the first of `targets` that answers on the host.
pub fn tcp(
    listener: std::net::TcpListener,
    at_once: usize,
    targets: impl Fn() -> Vec<SocketAddr>,
) -> Result<impl Future<Output = ()>> {
    listener.set_nonblocking(true)?;
    let (listener, slots) = (TcpListener::from_std(listener)?, Arc::new(Semaphore::new(at_once)));
    Ok(async move {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((mut client, _)) = listener.accept().await else { continue };
            let targets = targets();
            tokio::spawn(async move {
                let (_slot, mut target) = (slot, TcpStream::connect(&*targets).await?);
                [&client, &target].into_iter().try_for_each(|socket| socket.set_nodelay(true))?;
                tokio::io::copy_bidirectional_with_sizes(&mut client, &mut target, BUFFER_BYTES, BUFFER_BYTES).await
            });
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_proxy_on_the_loopback_is_relayed() {
        let relayed = |url| local_proxy(url).map(|address| address.to_string());
        assert_eq!(relayed("http://me:secret@localhost:3128/").unwrap(), "127.0.0.1:3128");
        assert_eq!(relayed("127.0.0.2:8080").unwrap(), "127.0.0.2:8080");
        assert_eq!(relayed("https://[::1]").unwrap(), "[::1]:443");
        assert_eq!(relayed("http://proxy.example:3128"), None);
    }
}
