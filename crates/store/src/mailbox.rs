//! The queue between the writer and one watcher. It never makes the writer wait.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A watcher this far behind is dropped. It can come back and catch up from the history.
const MOST_ITEMS: usize = 16_384;
const MOST_BYTES: usize = 128 << 20;
const ROOM_KEPT: usize = 16;

pub(crate) struct Mailbox<T> {
    /// `None` once it has overflowed. A client that has stopped reading then holds on to nothing.
    waiting: Mutex<Option<Waiting<T>>>,
    stirred: Notify,
}

struct Waiting<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
}

impl<T> Mailbox<T> {
    pub fn new() -> Self {
        Self { waiting: Mutex::new(Some(Waiting { items: VecDeque::new(), bytes: 0 })), stirred: Notify::new() }
    }

    /// Whether it is still open.
    pub fn put(&self, item: T, bytes: usize) -> bool {
        let mut waiting = self.waiting.lock();
        waiting.take_if(|waiting| waiting.items.len() >= MOST_ITEMS || waiting.bytes >= MOST_BYTES);
        if let Some(waiting) = &mut *waiting {
            waiting.items.push_back((item, bytes));
            waiting.bytes += bytes;
        }
        let is_open = waiting.is_some();
        drop(waiting);
        self.stirred.notify_one();
        is_open
    }

    pub fn try_take(&self) -> Option<T> {
        let mut waiting = self.waiting.lock();
        let waiting = waiting.as_mut()?;
        let (item, bytes) = waiting.items.pop_front()?;
        waiting.bytes -= bytes;
        if waiting.items.is_empty() {
            waiting.items.shrink_to(ROOM_KEPT);
        }
        Some(item)
    }

    /// `None` once it has overflowed. Safe to cancel.
    pub async fn take(&self) -> Option<T> {
        loop {
            match self.try_take() {
                None if self.waiting.lock().is_some() => self.stirred.notified().await,
                outcome => return outcome,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[tokio::test]
    async fn a_few_large_items_overflow_it_and_are_let_go() {
        let (mailbox, item) = (Mailbox::new(), Arc::new(()));
        let accepted = std::iter::repeat_with(|| mailbox.put(item.clone(), 1 << 20)).take_while(|open| *open).count();
        assert_eq!((accepted, Arc::strong_count(&item)), (128, 1));
        assert_eq!(mailbox.take().await, None);
    }
}
