//! Sends all that an HTTP/2 connection writes in one turn together.
//!
//! The h2 library flushes after each frame with a payload. With many watches on a connection, that is a TLS record and
//! a system call for every event. So a write here only asks for another turn, and goes out when that turn reads, as
//! each one does. That makes it unfit for a protocol that may write without reading.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// What rustls takes at once.
const ENOUGH: usize = 60 << 10;

pub(crate) struct Gathering<S> {
    stream: S,
    gathered: Vec<u8>,
    /// How much of that the stream has taken.
    sent: usize,
    owes_flush: bool,
}

impl<S: AsyncWrite + Unpin> Gathering<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, gathered: Vec::new(), sent: 0, owes_flush: false }
    }

    fn poll_send(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while self.sent < self.gathered.len() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, &self.gathered[self.sent..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.sent += count,
            }
        }
        self.gathered.clear();
        self.sent = 0;
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Gathering<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.owes_flush && self.poll_send(cx)?.is_ready() && Pin::new(&mut self.stream).poll_flush(cx)?.is_ready() {
            // Thousands of connections are idle at any time, and keep no buffer.
            (self.owes_flush, self.gathered) = (false, Vec::new());
        }
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Gathering<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.gathered.len() >= ENOUGH {
            ready!(self.poll_send(cx))?;
        }
        if self.gathered.is_empty() {
            cx.waker().wake_by_ref();
        }
        let taken = bytes.len().min(ENOUGH - self.gathered.len());
        self.gathered.extend_from_slice(&bytes[..taken]);
        self.owes_flush = true;
        Poll::Ready(Ok(taken))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn all_that_is_written_reaches_a_slow_peer_while_we_wait_for_its_answer() {
        for length in [1, ENOUGH, 3 * ENOUGH + 7] {
            let ((ours, mut theirs), sent) = (duplex(1000), Vec::from_iter((0..length).map(|index| index as u8)));
            let mut received = vec![0; length];
            let peer = tokio::spawn(async move {
                theirs.read_exact(&mut received).await.unwrap();
                theirs.write_u8(1).await.unwrap();
                received
            });
            let mut ours = Gathering::new(ours);
            ours.write_all(&sent).await.unwrap();
            ours.read_u8().await.unwrap();
            assert_eq!(peer.await.unwrap(), sent);
        }
    }
}
