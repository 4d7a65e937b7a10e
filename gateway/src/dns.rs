//! The DNS server: messages in and out, over UDP and TCP. What the names mean is in `zone`.

mod directory;
#[cfg(test)]
mod tests;
mod zone;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::op::{Edns, Message, MessageType, Metadata, OpCode, Query, ResponseCode};
use skiff_control::Runtime;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::directory::Directory;
use self::zone::Answer;

const PORT: u16 = 53;
const LARGEST_DATAGRAM: u16 = 4096;
const UPSTREAM_PATIENCE: Duration = Duration::from_secs(4);
const IDLE_CONNECTION: Duration = Duration::from_secs(10);
/// Of connections, and of questions passed upstream, so that a flood cannot use up file descriptors.
const MOST_AT_ONCE: usize = 256;

pub async fn start(runtime: &Runtime, address: Ipv4Addr, upstream: Option<SocketAddr>) -> io::Result<()> {
    let (datagrams, streams) = (UdpSocket::bind((address, PORT)).await?, TcpListener::bind((address, PORT)).await?);
    let server =
        Arc::new(Server { directory: Directory::new(runtime), upstream, questions: Semaphore::new(MOST_AT_ONCE) });
    let filled = runtime.all_filled();
    runtime.spawn(async move {
        // Until then questions wait in the sockets. An early "no such name" would be believed.
        filled.await;
        let connections = Arc::new(Semaphore::new(MOST_AT_ONCE));
        let converse = |socket, _| {
            let (server, slot) = (server.clone(), connections.clone().try_acquire_owned());
            async move { if slot.is_ok() { server.converse(socket).await } else { Ok(()) } }
        };
        tokio::join!(server.clone().serve_datagrams(datagrams.into()), crate::accept_all(streams, converse));
    });
    Ok(())
}

struct Server {
    directory: Directory,
    upstream: Option<SocketAddr>,
    questions: Semaphore,
}

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    Udp,
    Tcp,
}

/// A reply, and what must still be asked upstream to complete it.
struct Draft {
    reply: Message,
    open: Option<Query>,
    room: usize,
}

impl Server {
    async fn serve_datagrams(self: Arc<Self>, socket: Arc<UdpSocket>) {
        let mut buffer = vec![0; LARGEST_DATAGRAM.into()];
        loop {
            let Ok((length, client)) = socket.recv_from(&mut buffer).await else { continue };
            let Some(draft) = self.draft(&buffer[..length], Transport::Udp) else { continue };
            let (server, socket, must_wait) = (self.clone(), socket.clone(), draft.open.is_some());
            let finish = async move { socket.send_to(&server.finish(draft).await, client).await };
            if must_wait { drop(tokio::spawn(finish)) } else { drop(finish.await) }
        }
    }

    async fn converse(&self, mut socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        while let Some(draft) = self.draft(&timeout(IDLE_CONNECTION, read_framed(&mut socket)).await??, Transport::Tcp)
        {
            let reply = self.finish(draft).await;
            timeout(IDLE_CONNECTION, write_framed(&mut socket, &reply)).await??;
        }
        Ok(())
    }

    /// `None` for what must not be answered: a reply, or too few bytes to have an ID.
    fn draft(&self, bytes: &[u8], transport: Transport) -> Option<Draft> {
        let id = u16::from_be_bytes(*bytes.first_chunk()?);
        let refusal = |code| Draft { reply: Message::error_msg(id, OpCode::Query, code), open: None, room: 512 };
        let request = match Message::from_vec(bytes) {
            _ if bytes.get(2)? & 0x80 != 0 => return None,
            Ok(request) if request.metadata.op_code != OpCode::Query => return Some(refusal(ResponseCode::NotImp)),
            Ok(request) if request.queries.len() == 1 => request,
            _ => return Some(refusal(ResponseCode::FormErr)),
        };
        let mut reply = Message::new(id, MessageType::Response, OpCode::Query);
        reply.metadata = Metadata::response_from_request(&request.metadata);
        reply.metadata.recursion_available = true;
        reply.edns = request.edns.as_ref().map(|_| edns());
        let Answer { code, records, additional, authority, open } = zone::answer(&request.queries[0], &self.directory);
        reply.metadata.authoritative = open.is_none() || !records.is_empty();
        (reply.metadata.response_code, reply.answers, reply.additionals, reply.authorities) =
            (code, records, additional, authority);
        let room = if transport == Transport::Tcp { u16::MAX } else { request.max_payload().min(LARGEST_DATAGRAM) };
        reply.queries = request.queries;
        Some(Draft { reply, open, room: room.into() })
    }

    async fn finish(&self, Draft { mut reply, open, room }: Draft) -> Vec<u8> {
        if let Some(query) = open {
            match self.ask_upstream(query).await {
                Ok(Some(mut outside)) => {
                    reply.answers.append(&mut outside.answers);
                    (reply.metadata.response_code, reply.authorities) =
                        (outside.metadata.response_code, outside.authorities);
                }
                // An alias is still worth having, even if what it points at cannot be found.
                _ if !reply.answers.is_empty() => {}
                Ok(None) => reply.metadata.response_code = ResponseCode::NXDomain,
                Err(_) => reply.metadata.response_code = ResponseCode::ServFail,
            }
        }
        let whole = reply.to_vec().ok().filter(|bytes| bytes.len() <= room);
        whole.or_else(|| reply.truncate().to_vec().ok()).unwrap_or_default()
    }

    /// `None` if the cluster is offline.
    async fn ask_upstream(&self, query: Query) -> io::Result<Option<Message>> {
        let Some(upstream) = self.upstream else { return Ok(None) };
        let _slot = self.questions.try_acquire().map_err(io::Error::other)?;
        let mut request = Message::query();
        (request.metadata.recursion_desired, request.queries, request.edns) = (true, vec![query], Some(edns()));
        let reply =
            timeout(UPSTREAM_PATIENCE, exchange(upstream, &request.to_vec().map_err(io::Error::other)?)).await??;
        let is_ours = reply.metadata.id == request.metadata.id && reply.queries == request.queries;
        if is_ours { Ok(Some(reply)) } else { Err(io::Error::other("the answer is to another question")) }
    }
}

fn edns() -> Edns {
    let mut edns = Edns::new();
    edns.set_max_payload(LARGEST_DATAGRAM);
    edns
}

/// By UDP, and again by TCP if the answer did not fit.
async fn exchange(server: SocketAddr, request: &[u8]) -> io::Result<Message> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
    socket.connect(server).await?;
    socket.send(request).await?;
    let mut bytes = Vec::with_capacity(LARGEST_DATAGRAM.into());
    socket.recv_buf(&mut bytes).await?;
    if let Some(reply) = Message::from_vec(&bytes).ok().filter(|reply| !reply.metadata.truncation) {
        return Ok(reply);
    }
    let mut socket = TcpStream::connect(server).await?;
    write_framed(&mut socket, request).await?;
    Message::from_vec(&read_framed(&mut socket).await?).map_err(io::Error::other)
}

async fn read_framed(socket: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; socket.read_u16().await?.into()];
    socket.read_exact(&mut message).await.map(|_| message)
}

async fn write_framed(socket: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    socket.write_all(&[&length.to_be_bytes(), message].concat()).await
}
