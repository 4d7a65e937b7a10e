//! The seats of each priority level, and the fair queues in front of them.
//!
//! Kubernetes deals each flow a hand of shared queues. Here a flow has a queue of its own, as long as that hand.

use std::collections::{BTreeMap, VecDeque};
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
    flows: BTreeMap<String, Flow>,
    /// The `served` of the flow that went last. A new flow starts here, with neither credit nor debt.
    round: usize,
}

struct Flow {
    /// In seats. The flow that has had the fewest goes next.
    served: usize,
    waiting: VecDeque<(usize, oneshot::Sender<Seat>)>,
}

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
                let (name, flow) = section.flows.iter().min_by_key(|(_, flow)| flow.served)?;
                let (width, _) = flow.waiting.front()?;
                self.has_room(section, *width).then_some((section.taken.saturating_sub(section.own), level, name))
            });
            // Seats on loan go to the level that has borrowed least.
            let (level, name) = heads.min().map(|(_, level, name)| (level.clone(), name.clone()))?;
            let section = self.sections.get_mut(&level)?;
            let flow = section.flows.get_mut(&name)?;
            let (width, waiter) = flow.waiting.pop_front()?;
            section.round = flow.served;
            flow.served += width;
            if flow.waiting.is_empty() {
                section.flows.remove(&name);
            }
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
        // Those who gave up are at the front, as they have waited longest.
        self.flows.retain(|_, flow| {
            while flow.waiting.pop_front_if(|(_, waiter)| waiter.is_closed()).is_some() {}
            !flow.waiting.is_empty()
        });
        let own = self.flows.get(flow).map_or(0, |flow| flow.waiting.len());
        let all: usize = self.flows.values().map(|flow| flow.waiting.len()).sum();
        if own >= hand_size * queue_length_limit || all >= queues * queue_length_limit {
            return None;
        }
        let (waiter, turn) = oneshot::channel();
        let flow = self.flows.entry(flow.to_owned()).or_insert(Flow { served: self.round, waiting: VecDeque::new() });
        flow.waiting.push_back((width, waiter));
        Some(turn)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.0.lock().sections.get_mut(&self.level).into_iter().for_each(|section| section.taken -= self.width);
        self.seats.dispatch();
    }
}
