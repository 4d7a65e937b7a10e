//! The recent changes, from which a watch catches up and a list's later pages look back.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::{Error, Object, Revision};

const KEPT_FOR: Duration = Duration::from_secs(5 * 60);
const KEPT_BYTES: usize = 64 << 20;
/// Roughly what a change holds on to, beside the JSON.
const OVERHEAD_BYTES: usize = 512;

#[derive(Clone)]
pub(crate) struct Change {
    pub before: Option<Arc<Object>>,
    /// What was written or, if `removed`, the last content under the removal's revision.
    pub object: Arc<Object>,
    pub removed: bool,
}

impl Change {
    /// What would be freed if this were forgotten. A written object is counted by the change that replaces it.
    fn bytes(&self) -> usize {
        OVERHEAD_BYTES + self.before.as_ref().map_or(0, |object| object.packed().weight())
    }
}

pub(crate) struct History {
    changes: VecDeque<(Instant, Change)>,
    bytes: usize,
    /// Nothing is known from before this process began.
    start: Revision,
    /// The last forgotten change of each collection. A quiet kind stays watchable however busy the others are.
    forgotten: BTreeMap<Box<str>, Revision>,
}

impl History {
    pub fn starting_at(start: Revision) -> History {
        History { changes: VecDeque::new(), bytes: 0, start, forgotten: BTreeMap::new() }
    }

    pub fn record(&mut self, change: Change) {
        let now = Instant::now();
        self.bytes += change.bytes();
        self.changes.push_back((now, change));
        while let Some((_, old)) = self.changes.pop_front_if(|(at, _)| self.bytes > KEPT_BYTES || now - *at > KEPT_FOR)
        {
            self.bytes -= old.bytes();
            self.forgotten.insert(old.object.key.collection().into(), old.object.revision);
        }
    }

    /// Every change to `collection` after `revision`, oldest first.
    pub fn since(&self, collection: &str, revision: Revision) -> Result<impl Iterator<Item = &Change>, Error> {
        let oldest = self.forgotten.get(collection).copied().unwrap_or(self.start);
        if revision < oldest {
            return Err(Error::HistoryGone { asked: revision, oldest });
        }
        let first = self.changes.partition_point(|(_, change)| change.object.revision <= revision);
        let later = self.changes.range(first..).map(|(_, change)| change);
        Ok(later.filter(move |change| change.object.key.collection() == collection))
    }
}
