//! As much of a SPDY/3.1 client as it takes to open a few streams, and to send and receive their data.
//!
//! A frame is a word that says what it is, a byte of flags, three bytes of length, and a payload. The runtime uses
//! no flow control, and says nothing in its headers that we need, so they are never unpacked.

use std::io;

use anyhow::ensure;
use axum::body::Body;
use axum::http::{Request, StatusCode, Uri};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::TcpStream;

/// The first word of a control frame has this and a type; that of a data frame is the ID of a stream.
const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const GO_AWAY: u32 = CONTROL | 7;
const FINAL: u8 = 1;
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];
const MAX_PAYLOAD: usize = (1 << 24) - 1;

pub type Connection = TokioIo<Upgraded>;

/// A client's streams have odd IDs, which rise from this.
pub const FIRST_STREAM: u32 = 1;

/// `protocol` says what the streams will mean.
pub async fn open(socket: TcpStream, url: &Uri, protocol: &str) -> anyhow::Result<Connection> {
    let request = Request::post(url.path())
        .header("host", url.host().unwrap_or_default())
        .header("connection", "Upgrade")
        .header("upgrade", "SPDY/3.1")
        .header("x-stream-protocol-version", protocol);
    let response = skiff_tunnel::send(request.body(Body::empty())?, socket).await?;
    ensure!(response.status() == StatusCode::SWITCHING_PROTOCOLS, "the runtime answered {}", response.status());
    Ok(TokioIo::new(hyper::upgrade::on(response).await?))
}

/// The frame that opens a stream, with the one header `streamtype`.
pub fn new_stream(id: u32, stream_type: &str) -> Vec<u8> {
    let counted = |text: &str| [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
    let headers = [1_u32.to_be_bytes().into(), counted("streamtype"), counted(stream_type)].concat();
    // All of a connection's headers form one zlib stream. A block may be stored as it is, and an empty one flushes.
    let stored = |block: &[u8]| {
        let length = block.len() as u16;
        [&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes(), block].concat()
    };
    let start = if id == FIRST_STREAM { &ZLIB_HEADER[..] } else { &[] };
    // The zeros: it has no parent stream, and the usual priority.
    frame(SYN_STREAM, 0, &[&id.to_be_bytes()[..], &[0; 6], start, &stored(&headers), &stored(&[])].concat())
}

pub fn data(stream: u32, bytes: &[u8]) -> Vec<u8> {
    bytes.chunks(MAX_PAYLOAD).map(|chunk| frame(stream, 0, chunk)).collect::<Vec<_>>().concat()
}

/// Says that we will send no more on a stream.
pub fn end(stream: u32) -> Vec<u8> {
    frame(stream, FINAL, &[])
}

fn frame(word: u32, flags: u8, payload: &[u8]) -> Vec<u8> {
    [&word.to_be_bytes(), &(u32::from(flags) << 24 | payload.len() as u32).to_be_bytes(), payload].concat()
}

/// The next data, and the stream that it came on. `None` when the runtime has finished.
pub async fn receive(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<(u32, Vec<u8>)>> {
    loop {
        let word = from.read_u32().await?;
        let mut payload = vec![0; from.read_u32().await? as usize & MAX_PAYLOAD];
        from.read_exact(&mut payload).await?;
        match word {
            GO_AWAY => return Ok(None),
            stream if stream < CONTROL && !payload.is_empty() => return Ok(Some((stream, payload))),
            _ => {}
        }
    }
}
