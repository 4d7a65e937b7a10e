//! Reads a log in the CRI format, where each record is a line: `TIME STREAM TAG TEXT`.
//!
//! The tag is `F` if the text ends a line of the container's, and `P` if that line goes on in the next record.

use std::collections::VecDeque;
use std::io::{self, SeekFrom, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use skiff_model::Timestamp;
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt, BufReader};
use tokio::net::unix::pipe::Receiver;

use super::rotation::older;

const CHUNK_BYTES: usize = 64 << 10;
/// The runtime may still be writing a container's last words when it reports the exit, or has begun a new file.
const LAST_WORDS: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Selection {
    /// Counts down as records are read, since the container may write more meanwhile.
    pub tail_lines: Option<u64>,
    pub since: Option<Timestamp>,
    pub limit_bytes: Option<u64>,
    pub timestamps: bool,
}

pub struct Reader {
    path: PathBuf,
    file: BufReader<File>,
    /// The files that go on where `file` ends.
    later: VecDeque<File>,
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
        let mut later = files_after(path, None).await?;
        if let Some(lines) = selection.tail_lines {
            skip_to_tail(&mut later, lines).await?;
        }
        let file = BufReader::with_capacity(CHUNK_BYTES, later.pop_front().ok_or(io::ErrorKind::NotFound)?);
        Ok(Self { path: path.into(), file, later, selection, record: vec![], is_mid_line: false, following: None })
    }

    /// Goes on past the end of the log, until `exit`.
    pub fn follow(&mut self, exit: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
        let writes = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
        inotify::add_watch(&writes, self.path.with_file_name(""), WatchFlags::CREATE)?;
        watch(&writes, &self.file)?;
        self.selection.tail_lines = None;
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
            if !self.move_on().await? && !self.wait_for_more().await? {
                break;
            }
        }
        Ok(None)
    }

    async fn read_available(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = vec![];
        while chunk.len() < CHUNK_BYTES
            && self.selection.tail_lines != Some(0)
            && self.file.read_until(b'\n', &mut self.record).await? > 0
        {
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
                self.selection.tail_lines = self.selection.tail_lines.map(|left| left - 1);
            }
        }
        Ok(chunk)
    }

    /// At the end of a file that was rotated away, turns to the next. False if this is the newest.
    async fn move_on(&mut self) -> io::Result<bool> {
        if let Some(next) = self.later.pop_front() {
            self.file = BufReader::with_capacity(CHUNK_BYTES, next);
            self.following.iter().try_for_each(|following| watch(&following.writes, &self.file))?;
            return Ok(true);
        }
        if self.following.is_some() {
            self.later = files_after(&self.path, Some(self.file.get_ref())).await?;
        }
        if !self.later.is_empty() {
            tokio::time::sleep(LAST_WORDS).await;
        }
        Ok(!self.later.is_empty())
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

/// The files of a log that are newer than `known`, oldest first.
async fn files_after(log: &Path, known: Option<&File>) -> io::Result<VecDeque<File>> {
    let known = if let Some(file) = known { Some(file.metadata().await?.ino()) } else { None };
    let (mut files, mut newer) = (VecDeque::new(), None);
    // Newest first, so that a rotation in between shows one file twice, and hides none.
    for path in [log.into(), older(log)] {
        let file = match File::open(path).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            opened => opened?,
        };
        let inode = Some(file.metadata().await?.ino());
        if inode == known || inode == newer {
            break;
        }
        files.push_front(file);
        newer = inode;
    }
    Ok(files)
}

/// By the descriptor, since the name may have passed to another file.
fn watch(inotify: impl AsFd, file: &BufReader<File>) -> io::Result<()> {
    inotify::add_watch(inotify, format!("/proc/self/fd/{}", file.get_ref().as_raw_fd()), WatchFlags::MODIFY)?;
    Ok(())
}

/// A record's time, and its text with a line end if it has one.
fn parse(record: &[u8]) -> Option<(Timestamp, &[u8])> {
    let mut fields = record.splitn(4, |&byte| byte == b' ');
    let (time, _stream, tag, text) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
    let text = if tag.starts_with(b"P") { text.strip_suffix(b"\n")? } else { text };
    Some((str::from_utf8(time).ok()?.parse().ok()?, text))
}

/// Leaves the last `records` whole records to be read. It reads backward, so a long log costs no more than a short one.
async fn skip_to_tail(files: &mut VecDeque<File>, mut records: u64) -> io::Result<()> {
    for index in (0..files.len()).rev() {
        let file = &mut files[index];
        let mut end = file.metadata().await?.len();
        while end > 0 {
            let start = end.saturating_sub(CHUNK_BYTES as u64);
            let mut block = vec![0; (end - start) as usize];
            file.seek(SeekFrom::Start(start)).await?;
            file.read_exact(&mut block).await?;
            for (offset, _) in block.iter().enumerate().rev().filter(|&(_, &byte)| byte == b'\n') {
                if records == 0 {
                    file.seek(SeekFrom::Start(start + offset as u64 + 1)).await?;
                    files.drain(..index);
                    return Ok(());
                }
                records -= 1;
            }
            end = start;
        }
        file.rewind().await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
