//! The backend on sled. One thread takes all the writes that are waiting, and commits them with one flush.
//!
//! The folder holds `lock`, `format` and `sled/`. In sled, a key's path maps to its revision (eight bytes, big-endian)
//! followed by its JSON, and [`LATEST`] to a revision alone.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::future::Future;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use tokio::sync::oneshot;

use crate::backend::{Backend, Commit, Feed, Outcome, Swap};
use crate::{Error, Key, Revision};

const FORMAT: &str = "1";
/// Keeps the revision of a removal, which no object carries, so that revisions never go back.
const LATEST: &[u8] = b"\0latest";
const LARGEST_GROUP: usize = 256;

/// sled rewrites a whole leaf to change one object in it, so leaves are small.
type Db = sled::Db<4>;
type Request = (Swap, oneshot::Sender<Outcome>);

pub(crate) struct OnDisk {
    // Fields drop in this order: closing the queue ends the writer, which is then waited for, and last the lock goes.
    queue: mpsc::Sender<Request>,
    _writer: JoinOnDrop,
    _lock: File,
}

impl OnDisk {
    pub fn open(folder: &Path, feed: Arc<dyn Feed>) -> Result<OnDisk, Error> {
        // Secrets are kept here.
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let lock = lock(folder)?;
        check_format(folder)?;
        // Reads never come to sled, so it needs next to no cache.
        let config = sled::Config::new().path(folder.join("sled")).cache_capacity_bytes(1 << 20);
        let db = config.flush_every_ms(None).zstd_compression_level(1).open()?;
        let latest = restore(&db, &*feed)?;

        let (queue, requests) = mpsc::channel();
        let writer = thread::Builder::new().name("store".into()).spawn(move || {
            // After a failed flush nobody knows what is on disk, so no further revision may be given out.
            if let Err(error) = (Writer { db, latest, feed: &*feed }).run(&requests) {
                feed.fail(error.into());
            }
        })?;
        Ok(OnDisk { queue, _writer: JoinOnDrop(Some(writer)), _lock: lock })
    }
}

impl Backend for OnDisk {
    fn swap(&self, swap: Swap) -> Pin<Box<dyn Future<Output = Outcome> + Send + '_>> {
        let (reply, outcome) = oneshot::channel();
        // If the writer has stopped, this drops `reply`, and the line below reports it.
        let _ = self.queue.send((swap, reply));
        Box::pin(async { outcome.await.unwrap_or_else(|_| Err(Error::Failed("cannot write to disk".into()))) })
    }
}

fn lock(folder: &Path) -> Result<File, Error> {
    let file = File::create(folder.join("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::InUse(folder.into())),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// The version is in a plain file, since a later format may be one that this sled cannot open.
fn check_format(folder: &Path) -> Result<(), Error> {
    let path = folder.join("format");
    if !folder.join("sled").try_exists()? {
        let mut file = File::create(&path)?;
        writeln!(file, "{FORMAT}")?;
        file.sync_all()?;
        fs::create_dir(folder.join("sled"))?;
        File::open(folder)?.sync_all()?;
    }
    match fs::read_to_string(&path)?.trim() {
        FORMAT => Ok(()),
        found => Err(Error::Format { folder: folder.into(), found: found.into(), known: FORMAT }),
    }
}

fn restore(db: &Db, feed: &dyn Feed) -> Result<Revision, Error> {
    let mut latest = Revision::FIRST;
    for entry in db.iter() {
        let (path, record) = entry?;
        let (revision, json) = split(&record)?;
        latest = latest.max(revision);
        if &*path != LATEST {
            let key = Key::from_path(str::from_utf8(&path).map_err(io::Error::other)?);
            feed.restore(key, revision, json.to_vec())?;
        }
    }
    feed.start(latest);
    Ok(latest)
}

fn split(record: &[u8]) -> io::Result<(Revision, &[u8])> {
    let (revision, json) = record.split_first_chunk().ok_or_else(|| io::Error::other("a record has no revision"))?;
    Ok((Revision(u64::from_be_bytes(*revision)), json))
}

struct Writer<'a> {
    db: Db,
    latest: Revision,
    feed: &'a dyn Feed,
}

impl Writer<'_> {
    fn run(mut self, requests: &mpsc::Receiver<Request>) -> io::Result<()> {
        while let Ok(first) = requests.recv() {
            self.commit([first].into_iter().chain(requests.try_iter().take(LARGEST_GROUP - 1)))?;
        }
        Ok(())
    }

    fn commit(&mut self, group: impl Iterator<Item = Request>) -> io::Result<()> {
        let mut batch = sled::Batch::default();
        let mut written = HashMap::new();
        let (mut commits, mut winners, mut losers) = (Vec::new(), Vec::new(), Vec::new());
        for (Swap { key, expected, value }, reply) in group {
            if expected != written.get(&key).copied().unwrap_or_else(|| self.feed.revision_of(&key)) {
                losers.push(reply);
                continue;
            }
            self.latest = self.latest.next();
            let stamp = self.latest.0.to_be_bytes();
            match &value {
                Some(draft) => batch.insert(key.path(), [&stamp[..], &draft.json].concat()),
                None => {
                    batch.remove(key.path());
                    batch.insert(LATEST, stamp);
                }
            }
            written.insert(key.clone(), value.is_some().then_some(self.latest));
            commits.push(Commit { key, revision: self.latest, value });
            winners.push(reply);
        }
        if !commits.is_empty() {
            self.db.apply_batch(batch)?;
            self.db.flush()?;
        }
        let won = winners.into_iter().zip(self.feed.publish(commits));
        for (reply, outcome) in won.chain(losers.into_iter().map(|reply| (reply, Err(Error::Conflict)))) {
            // A client that has gone away needs no answer.
            let _ = reply.send(outcome);
        }
        Ok(())
    }
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}
