//! Serves the WebSocket protocols that the runtime lacks, over a SPDY connection to it.

use axum::body::Bytes;
use axum::extract::ws::WebSocket;
use futures::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};

use super::spdy::{self, Connection};
use crate::websocket::converse;

/// In v5 each message starts with the number of its channel, which is its place in this list.
const CHANNELS: [&str; 5] = ["stdin", "stdout", "stderr", "error", "resize"];
/// What v5 adds to v4: a message on this channel names another that has ended.
const CLOSE: u8 = 255;
const CHUNK_BYTES: usize = 32 << 10;

#[derive(Clone, Copy)]
pub struct Channels {
    pub stdin: bool,
    pub stdout: bool,
    pub stderr: bool,
    pub tty: bool,
}

/// Each channel becomes a stream. What they carry, exit codes and terminal sizes too, is the same in both protocols.
pub async fn command(client: WebSocket, runtime: Connection, Channels { stdin, stdout, stderr, tty }: Channels) {
    let is_open = [stdin, stdout, stderr, true, tty];
    let stream_of = move |channel: u8| {
        let place = is_open.get(..channel.into())?.iter().filter(|&&open| open).count() as u32;
        is_open.get(usize::from(channel))?.then_some(spdy::FIRST_STREAM + 2 * place)
    };
    let channel_of = move |stream| (0..CHANNELS.len() as u8).find(|&channel| stream_of(channel) == Some(stream));

    let (from_runtime, mut to_runtime) = tokio::io::split(runtime);
    let openings = (0..).zip(CHANNELS).filter_map(|(channel, name)| Some(spdy::new_stream(stream_of(channel)?, name)));
    if to_runtime.write_all(&openings.flatten().collect::<Vec<_>>()).await.is_err() {
        return;
    }
    let output = stream::unfold(BufReader::new(from_runtime), move |mut from| async move {
        let (stream, data) = spdy::receive(&mut from).await.ok()??;
        Some(([&[channel_of(stream)?], &data[..]].concat(), from))
    });
    let input = move |message: Bytes| match message[..] {
        [CLOSE, channel] => stream_of(channel).map(spdy::end),
        [channel, ref data @ ..] => stream_of(channel).map(|stream| spdy::data(stream, data)),
        [] => None,
    };
    // Clients take a first, empty message as the sign that the session is up.
    let greeting = [1, 2, 3].into_iter().find(|&channel| stream_of(channel).is_some()).map(|channel| vec![channel]);
    converse(client, stream::iter(greeting).chain(output), move |it| input(it).unwrap_or_default(), to_runtime).await;
}

/// The messages are pieces of a SPDY connection as it is.
pub async fn tunnel(client: WebSocket, runtime: Connection) {
    let (from_runtime, to_runtime) = tokio::io::split(runtime);
    let output = stream::unfold(from_runtime, |mut from| async move {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        from.read_buf(&mut chunk).await.is_ok_and(|count| count > 0).then_some((chunk, from))
    });
    converse(client, output, Vec::from, to_runtime).await;
}
