//! Carries on both sides of a WebSocket at once, and closes it properly.

use std::pin::pin;

use axum::body::Bytes;
use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use futures::{SinkExt, Stream, StreamExt};
use tokio::io::{AsyncWrite, AsyncWriteExt};

/// Sends `output` to the client, and writes what `decode` makes of its messages to `input`, until either side ends.
pub async fn converse(
    client: WebSocket,
    output: impl Stream<Item = impl Into<Message>>,
    decode: impl Fn(Bytes) -> Vec<u8>,
    mut input: impl AsyncWrite + Unpin,
) {
    let (mut to_client, mut from_client) = client.split();
    let mut listening = pin!(async {
        while let Some(Ok(message)) = from_client.next().await {
            if matches!(message, Message::Binary(_) | Message::Text(_)) {
                // A command may exit with input unread, and its output is still wanted.
                let _ = input.write_all(&decode(message.into_data())).await;
            }
        }
    });
    let speaking = async {
        let mut output = pin!(output);
        while let Some(message) = output.next().await.map(Into::into) {
            to_client.send(message).await?;
        }
        to_client.send(Message::Close(Some(CloseFrame { code: close_code::NORMAL, reason: "".into() }))).await
    };
    tokio::select! {
        () = &mut listening => {}
        _ = speaking => drop(tokio::time::timeout(skiff_tunnel::LINGER, listening).await),
    }
}
