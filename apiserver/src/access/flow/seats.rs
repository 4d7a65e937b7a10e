//! The seats of each priority level, and the fair queues in front of them.
//!
//! Kubernetes deals each flow a hand of shared queues. Here a flow has a queue of its own, as long as that hand.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skiff_store::Decoded;
use tokio::sync::oneshot;

use super::schema::{Level, Limits, Queuing};

/// For the whole server. Levels divide them by their shares.
const SEATS: usize = 600;
const LONGEST_WAIT: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Seats(Mutex<Hall>);

#[derive(Default)]
struct Hall {
    /// What the sections were last sized by.
    levels: Arc<Decoded<Level>>,
    sections: BTreeMap<Arc<str>, Section>,
}

/// The part of the hall for one level.
#[derive(Default)]
struct Section {
    own: usize,
    lendable: usize,
    most_borrowed: usize,
    queuing: Queuing,
    taken: usize,
    flows: BTreeMap<Arc<str>, Flow>,
    /// Each flow, with the seats that it has had. That with the fewest goes next.
    line: BTreeSet<(usize, Arc<str>)>,
    /// In all flows.
    waiting: usize,
    /// The place in line of the flow that went last. A new flow starts here, with neither credit nor debt.
    round: usize,
}

/// Its requests, each with its width. It is never empty.
type Flow = VecDeque<(usize, oneshot::Sender<Seat>)>;

/// Dropping it lets the next request in.
pub struct Seat {
    seats: Arc<Seats>,
    level: Arc<str>,
    width: usize,
}

impl Seats {
    /// `None` if the queue is full, or the wait too long.
    pub async fn take(
        self: &Arc<Self>,
        levels: &Arc<Decoded<Level>>,
        level: &str,
        flow: &str,
        width: usize,
    ) -> Option<Seat> {
        let turn = {
            let mut hall = self.0.lock();
            if !Arc::ptr_eq(&hall.levels, levels) {
                hall.resize(levels);
            }
            let (level, section) = hall.sections.get_key_value(level)?;
            let (level, width) = (level.clone(), width.min(section.own).max(1));
            let is_free = section.flows.is_empty() && hall.has_room(section, width);
            let section = hall.sections.get_mut(&level)?;
            if is_free {
                section.taken += width;
                return Some(Seat { seats: self.clone(), level, width });
            }
            section.enqueue(flow, width)?
        };
        self.dispatch();
        tokio::time::timeout(LONGEST_WAIT, turn).await.ok()?.ok()
    }

    fn dispatch(self: &Arc<Self>) {
        let called = Vec::from_iter(std::iter::from_fn(|| self.0.lock().call_next()));
        for (level, width, waiter) in called {
            // If the client has gone, the seat comes back and is freed again.
            drop(waiter.send(Seat { seats: self.clone(), level, width }));
        }
    }
}

impl Hall {
    /// A section whose level is gone keeps one seat, for those who still wait in it.
    fn resize(&mut self, levels: &Arc<Decoded<Level>>) {
        self.sections.retain(|_, section| section.taken > 0 || !section.flows.is_empty());
        self.sections.values_mut().for_each(|section| (section.own, section.lendable) = (1, 0));
        let limits = |level: &Level| level.spec.limited.or(level.spec.exempt).unwrap_or_default();
        let all_shares: usize = levels.all().map(|level| limits(level).nominal_concurrency_shares).sum();
        for level in levels.all() {
            let Limits { nominal_concurrency_shares, lendable_percent, borrowing_limit_percent, limit_response } =
                limits(level);
            let section = self.sections.entry(level.metadata.name.as_str().into()).or_default();
            section.own = (SEATS * nominal_concurrency_shares).div_ceil(all_shares.max(1));
            section.lendable = section.own * lendable_percent / 100;
            section.most_borrowed = borrowing_limit_percent.map_or(SEATS, |percent| section.own * percent / 100);
            section.queuing = limit_response.queuing;
        }
        self.levels = levels.clone();
    }

    /// A level always gets its own seats, even those that it has lent: loans are short.
    fn has_room(&self, section: &Section, width: usize) -> bool {
        let total = |count: fn(&Section) -> usize| self.sections.values().map(count).sum::<usize>();
        let wanted = section.taken + width;
        wanted <= section.own
            || wanted <= section.own + section.most_borrowed
                && total(|it| it.taken.saturating_sub(it.own)) + width
                    <= total(|it| it.own.saturating_sub(it.taken).min(it.lendable))
    }

    fn call_next(&mut self) -> Option<(Arc<str>, usize, oneshot::Sender<Seat>)> {
        loop {
            let heads = self.sections.iter().filter_map(|(level, section)| {
                let (width, _) = section.flows.get(&section.line.first()?.1)?.front()?;
                self.has_room(section, *width).then_some((section.taken.saturating_sub(section.own), level))
            });
            // Seats on loan go to the level that has borrowed least.
            let level = heads.min()?.1.clone();
            let section = self.sections.get_mut(&level)?;
            let (width, waiter) = section.dequeue()?;
            if !waiter.is_closed() {
                section.taken += width;
                return Some((level, width, waiter));
            }
        }
    }
}

impl Section {
    fn enqueue(&mut self, flow: &str, width: usize) -> Option<oneshot::Receiver<Seat>> {
        let Queuing { queues, hand_size, queue_length_limit } = self.queuing;
        let own = self.flows.get_mut(flow).map_or(0, |own| {
            // Those who gave up are at the front, as they have waited longest.
            while own.len() > 1 && own.pop_front_if(|(_, waiter)| waiter.is_closed()).is_some() {
                self.waiting -= 1;
            }
            own.len()
        });
        if own >= hand_size * queue_length_limit || self.waiting >= queues * queue_length_limit {
            return None;
        }
        let ((waiter, turn), name) = (oneshot::channel(), Arc::<str>::from(flow));
        self.line.extend((own == 0).then(|| (self.round, name.clone())));
        self.flows.entry(name).or_default().push_back((width, waiter));
        self.waiting += 1;
        Some(turn)
    }

    fn dequeue(&mut self) -> Option<(usize, oneshot::Sender<Seat>)> {
        let (served, name) = self.line.pop_first()?;
        let flow = self.flows.get_mut(&name)?;
        let (width, waiter) = flow.pop_front()?;
        (self.round, self.waiting) = (served, self.waiting - 1);
        if flow.is_empty() {
            self.flows.remove(&name);
        } else {
            self.line.insert((served + width, name));
        }
        Some((width, waiter))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.0.lock().sections.get_mut(&self.level).into_iter().for_each(|section| section.taken -= self.width);
        self.seats.dispatch();
    }
}
