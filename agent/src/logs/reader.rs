//! Reads a log in the CRI format, where each record is a line: `TIME STREAM TAG TEXT`.
//!
//! The tag is `F` if the text ends a line of the container's, and `P` if that line goes on in the next record.

use std::io::{self, SeekFrom, Write};
use std::path::Path;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use skiff_model::Timestamp;
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt, BufReader};
use tokio::net::unix::pipe::Receiver;

const CHUNK_BYTES: usize = 64 << 10;
/// The runtime may still be writing a container's last words when it reports the exit.
const LAST_WORDS: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Selection {
    pub tail_lines: Option<u64>,
    pub since: Option<Timestamp>,
    pub limit_bytes: Option<u64>,
    pub timestamps: bool,
}

pub struct Reader {
    file: BufReader<File>,
    selection: Selection,
    /// A record whose end has not been written yet.
    record: Vec<u8>,
    is_mid_line: bool,
    following: Option<Following>,
}

struct Following {
    /// An inotify descriptor, which tokio reads as it would a pipe.
    writes: Receiver,
    /// `None` once the container has exited.
    exit: Option<BoxFuture<'static, ()>>,
}

impl Reader {
    pub async fn open(path: &Path, selection: Selection) -> io::Result<Self> {
        let mut file = File::open(path).await?;
        if let Some(lines) = selection.tail_lines {
            let start = start_of_tail(&mut file, lines).await?;
            file.seek(SeekFrom::Start(start)).await?;
        }
        let file = BufReader::with_capacity(CHUNK_BYTES, file);
        Ok(Self { file, selection, record: vec![], is_mid_line: false, following: None })
    }

    /// Goes on past the end of the file, until `exit`.
    pub fn follow(&mut self, path: &Path, exit: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
        let writes = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
        inotify::add_watch(&writes, path, WatchFlags::MODIFY)?;
        self.following =
            Some(Following { writes: Receiver::from_owned_fd_unchecked(writes)?, exit: Some(exit.boxed()) });
        Ok(())
    }

    pub fn into_stream(self) -> impl Stream<Item = io::Result<Vec<u8>>> {
        futures::stream::try_unfold(self, async |mut reader| Ok(reader.next().await?.map(|chunk| (chunk, reader))))
    }

    async fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        while self.selection.limit_bytes != Some(0) {
            let mut chunk = self.read_available().await?;
            if let Some(left) = &mut self.selection.limit_bytes {
                chunk.truncate(usize::try_from(*left).unwrap_or(usize::MAX));
                *left -= chunk.len() as u64;
            }
            if !chunk.is_empty() {
                return Ok(Some(chunk));
            }
            if !self.wait_for_more().await? {
                break;
            }
        }
        Ok(None)
    }

    async fn read_available(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = vec![];
        while chunk.len() < CHUNK_BYTES && self.file.read_until(b'\n', &mut self.record).await? > 0 {
            if self.record.ends_with(b"\n") {
                if let Some((time, text)) = parse(&self.record).filter(|(time, _)| Some(*time) >= self.selection.since)
                {
                    if self.selection.timestamps && !self.is_mid_line {
                        write!(chunk, "{time:.9} ")?;
                    }
                    chunk.extend_from_slice(text);
                    self.is_mid_line = !text.ends_with(b"\n");
                }
                self.record.clear();
            }
        }
        Ok(chunk)
    }

    /// False if there will be no more.
    async fn wait_for_more(&mut self) -> io::Result<bool> {
        let Some(Following { writes, exit }) = &mut self.following else { return Ok(false) };
        let mut events = [0; 1024];
        let Some(exited) = exit else {
            return Ok(tokio::time::timeout(LAST_WORDS, writes.read(&mut events)).await.is_ok());
        };
        tokio::select! {
            read = writes.read(&mut events) => drop(read?),
            () = exited => *exit = None,
        }
        Ok(true)
    }
}

/// A record's time, and its text with a line end if it has one.
fn parse(record: &[u8]) -> Option<(Timestamp, &[u8])> {
    let mut fields = record.splitn(4, |&byte| byte == b' ');
    let (time, _stream, tag, text) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
    let text = if tag.starts_with(b"P") { text.strip_suffix(b"\n")? } else { text };
    Some((str::from_utf8(time).ok()?.parse().ok()?, text))
}

/// Where the last `records` whole records start. It reads backward, so a long log costs no more than a short one.
async fn start_of_tail(file: &mut File, mut records: u64) -> io::Result<u64> {
    let mut end = file.metadata().await?.len();
    while end > 0 {
        let start = end.saturating_sub(CHUNK_BYTES as u64);
        let mut block = vec![0; (end - start) as usize];
        file.seek(SeekFrom::Start(start)).await?;
        file.read_exact(&mut block).await?;
        for (offset, _) in block.iter().enumerate().rev().filter(|&(_, &byte)| byte == b'\n') {
            let Some(fewer) = records.checked_sub(1) else { return Ok(start + offset as u64 + 1) };
            records = fewer;
        }
        end = start;
    }
    Ok(0)
}

#[cfg(test)]
mod tests {
    use futures::TryStreamExt;

    use super::*;

    const LOG: &str = "\
2030-01-01T01:00:01.5+01:00 stdout F one
2030-01-01T00:00:02Z stderr P tw
2030-01-01T00:00:02Z stderr F o  2
2030-01-01T00:00:03Z stdout F \n\
2030-01-01T00:00:04Z stdout F fo";

    async fn read(log: &str, selection: Selection) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, log).unwrap();
        let reader = Reader::open(file.path(), selection).await.unwrap();
        String::from_utf8(reader.into_stream().try_concat().await.unwrap()).unwrap()
    }

    #[tokio::test]
    async fn parts_of_a_line_are_joined_under_one_timestamp() {
        assert_eq!(read(LOG, Selection::default()).await, "one\ntwo  2\n\n");
        let stamped = read(LOG, Selection { timestamps: true, ..Selection::default() }).await;
        assert!(stamped.starts_with("2030-01-01T00:00:01.500000000Z one\n2030-01-01T00:00:02.000000000Z two  2\n"));
    }

    #[tokio::test]
    async fn a_selection_cuts_by_time_and_by_size() {
        let since = "2030-01-01T00:00:02Z".parse().ok();
        assert_eq!(read(LOG, Selection { since, limit_bytes: Some(3), ..Selection::default() }).await, "two");
    }

    #[tokio::test]
    async fn a_tail_can_be_empty_or_span_blocks_or_exceed_the_log() {
        let log: String = (0..5000).map(|line| format!("2030-01-01T00:00:00Z stdout F {line}\n")).collect();
        for lines in [0, 1, 3000, 5000, 9000] {
            let expected: String = (5000_u64.saturating_sub(lines)..5000).map(|line| format!("{line}\n")).collect();
            assert_eq!(read(&log, Selection { tail_lines: Some(lines), ..Selection::default() }).await, expected);
        }
    }

    #[tokio::test]
    async fn following_picks_up_a_half_written_record_and_ends_with_the_container() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(LOG.as_bytes()).unwrap();
        let (exit, exited) = tokio::sync::oneshot::channel::<()>();
        let mut reader = Reader::open(file.path(), Selection::default()).await.unwrap();
        reader.follow(file.path(), exited.map(drop)).unwrap();
        reader.next().await.unwrap();

        let (next, ()) = tokio::join!(reader.next(), async { file.write_all(b"ur\n").unwrap() });
        assert_eq!(next.unwrap().unwrap(), b"four\n");
        drop(exit);
        assert_eq!(reader.next().await.unwrap(), None);
    }
}
