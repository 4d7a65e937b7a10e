//! The backend on redb. One thread takes all the writes that are waiting, and commits them with one sync.
//!
//! The folder holds `format`, and `objects.redb` with the two tables below.

use std::collections::HashMap;
use std::fs::{self, File};
use std::future::Future;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use lz4_flex::block::{compress_prepend_size, decompress_size_prepended};
use redb::{Database, DatabaseError, ReadableTable, TableDefinition};
use tokio::sync::oneshot;

use crate::backend::{Backend, Commit, Feed, Outcome, Swap};
use crate::encoded::Place;
use crate::{Encoded, Error, Key, Revision};

const FORMAT: &str = "2";
/// By a key's path: the revision, the layout, and the JSON as an LZ4 block behind its length.
const OBJECTS: TableDefinition<&str, (u64, [Place; 5], &[u8])> = TableDefinition::new("objects");
/// Keeps the revision of the last removal, which no object carries, so that revisions never go back.
const REMOVAL: TableDefinition<(), u64> = TableDefinition::new("removal");
const LARGEST_GROUP: usize = 256;
/// Reads never come to the disk, so this only has to hold the way to where a write goes.
const CACHE_BYTES: usize = 8 << 20;

struct Request {
    swap: Swap,
    /// The swap's value, compressed by the caller so that the one writer need not.
    record: Option<Vec<u8>>,
    reply: oneshot::Sender<Outcome>,
}

pub(crate) struct OnDisk {
    // Fields drop in this order: closing the queue ends the writer, which is then waited for.
    queue: mpsc::Sender<Request>,
    _writer: JoinOnDrop,
}

impl OnDisk {
    pub fn open(folder: &Path, feed: Arc<dyn Feed>) -> Result<OnDisk, Error> {
        let db = open_database(folder)?;
        let latest = restore(&db, &*feed)?;
        let (queue, requests) = mpsc::channel();
        let writer = thread::Builder::new().name("store".into()).spawn(move || {
            // After a failed sync nobody knows what is on disk, so no further revision may be given out.
            if let Err(error) = (Writer { db, latest, feed: &*feed }).run(&requests) {
                feed.fail(failed(error));
            }
        })?;
        Ok(OnDisk { queue, _writer: JoinOnDrop(Some(writer)) })
    }
}

impl Backend for OnDisk {
    fn swap(&self, swap: Swap) -> Pin<Box<dyn Future<Output = Outcome> + Send + '_>> {
        let (reply, outcome) = oneshot::channel();
        let record = swap.value.as_ref().map(|draft| compress_prepend_size(&draft.encoded.json));
        // If the writer has stopped, this drops `reply`, and the line below reports it.
        let _ = self.queue.send(Request { swap, record, reply });
        Box::pin(async { outcome.await.unwrap_or_else(|_| Err(Error::Failed("cannot write to disk".into()))) })
    }
}

/// The version is in a plain file, since a later format may be one that this redb cannot open.
fn open_database(folder: &Path) -> Result<Database, Error> {
    // Secrets are kept here.
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let (format, path) = (folder.join("format"), folder.join("objects.redb"));
    let is_new = !format.try_exists()?;
    if !is_new
        && let found = fs::read_to_string(&format)?.trim()
        && found != FORMAT
    {
        return Err(Error::Format { folder: folder.into(), found: found.into(), known: FORMAT });
    }
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES);
    let db = if is_new { builder.create(path) } else { builder.open(path) }.map_err(|error| match error {
        DatabaseError::DatabaseAlreadyOpen => Error::InUse(folder.into()),
        other => failed(other),
    })?;
    if is_new {
        let draft = folder.join("format.new");
        let mut file = File::create(&draft)?;
        writeln!(file, "{FORMAT}")?;
        file.sync_all()?;
        fs::rename(draft, format)?;
        File::open(folder)?.sync_all()?;
    }
    Ok(db)
}

fn restore(db: &Database, feed: &dyn Feed) -> Result<Revision, Error> {
    // It is never committed, but unlike a read it finds empty tables in a new database.
    let transaction = db.begin_write().map_err(failed)?;
    let removal = transaction.open_table(REMOVAL).map_err(failed)?;
    let mut latest = removal.get(()).map_err(failed)?.map_or(Revision::FIRST, |it| Revision(it.value()));
    for entry in transaction.open_table(OBJECTS).map_err(failed)?.iter().map_err(failed)? {
        let (path, value) = entry.map_err(failed)?;
        let (revision, layout, record) = value.value();
        latest = latest.max(Revision(revision));
        let json = decompress_size_prepended(record).map_err(failed)?;
        feed.restore(Key::from_path(path.value()), Revision(revision), Encoded { json, layout: layout.into() })?;
    }
    feed.start(latest);
    Ok(latest)
}

/// Of the store in a folder, which no process may have open.
pub fn latest_revision(folder: &Path) -> Result<Revision, Error> {
    let db = open_database(folder)?;
    let read = || {
        let transaction = db.begin_write()?;
        let removal = transaction.open_table(REMOVAL)?.get(())?.map_or(Revision::FIRST.0, |it| it.value());
        let objects = transaction.open_table(OBJECTS)?;
        objects.iter()?.try_fold(removal, |latest, entry| Ok::<_, redb::Error>(latest.max(entry?.1.value().0)))
    };
    read().map(Revision).map_err(failed)
}

/// Has such a store go on from a later revision than its own. Whoever watched from before that must list again.
pub fn skip_to(folder: &Path, revision: Revision) -> Result<(), Error> {
    let db = open_database(folder)?;
    let write = || {
        let transaction = db.begin_write()?;
        transaction.open_table(REMOVAL)?.insert((), revision.0)?;
        Ok::<_, redb::Error>(transaction.commit()?)
    };
    write().map_err(failed)
}

fn failed(cause: impl ToString) -> Error {
    Error::Failed(cause.to_string())
}

struct Writer<'a> {
    db: Database,
    latest: Revision,
    feed: &'a dyn Feed,
}

impl Writer<'_> {
    fn run(mut self, requests: &mpsc::Receiver<Request>) -> Result<(), redb::Error> {
        while let Ok(first) = requests.recv() {
            self.commit([first].into_iter().chain(requests.try_iter().take(LARGEST_GROUP - 1)))?;
        }
        Ok(())
    }

    fn commit(&mut self, group: impl Iterator<Item = Request>) -> Result<(), redb::Error> {
        let transaction = self.db.begin_write()?;
        let (mut objects, mut written) = (transaction.open_table(OBJECTS)?, HashMap::new());
        let (mut commits, mut winners, mut losers) = (Vec::new(), Vec::new(), Vec::new());
        for Request { swap: Swap { key, expected, value }, record, reply } in group {
            if expected != written.get(&key).copied().unwrap_or_else(|| self.feed.revision_of(&key)) {
                losers.push(reply);
                continue;
            }
            self.latest = self.latest.next();
            match value.as_ref().zip(record.as_deref()) {
                Some((draft, record)) => {
                    drop(objects.insert(key.path(), (self.latest.0, draft.encoded.layout.into(), record))?)
                }
                None => drop(objects.remove(key.path())?),
            }
            written.insert(key.clone(), value.is_some().then_some(self.latest));
            commits.push(Commit { key, revision: self.latest, value });
            winners.push(reply);
        }
        drop(objects);
        if let Some(removal) = commits.iter().rfind(|commit| commit.value.is_none()) {
            transaction.open_table(REMOVAL)?.insert((), removal.revision.0)?;
        }
        if !commits.is_empty() {
            transaction.commit()?;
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
