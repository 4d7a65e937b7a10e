//! Where the loops of one process can be watched and held. Each has a dial, which all its copies share.

mod routes;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skiff_model::{Clock, Key, Timestamp};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

pub use self::routes::{Batch, routes};
use crate::hold::{Hold, Line, Mode, Place};
use crate::trace::journal::Journal;
use crate::trace::{Outcome, Pass, Record};

const PLANS_SHOWN: usize = 20;

/// Set in a component's process. Elsewhere, as in a simulation, each runtime has its own.
pub(crate) static OF_PROCESS: OnceLock<Arc<Panel>> = OnceLock::new();

type Explainer = Box<dyn Fn(&Key) -> Option<serde_json::Value> + Send>;

pub struct Panel {
    dials: Mutex<BTreeMap<&'static str, Arc<Dial>>>,
    wire: Arc<Wire>,
    explainer: Mutex<Option<Explainer>>,
}

/// What all dials share.
struct Wire {
    clock: Clock,
    /// Starts at the time in microseconds, so that a restarted component repeats no number.
    serial: AtomicU64,
    recorded: Notify,
}

/// A loop as `skiff loop list` shows it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LoopState {
    pub name: String,
    pub hold: Hold,
    pub passes: u64,
    pub failures: u64,
    pub waiting: usize,
    /// The first few that wait, next in line first, each with the time since which its key has.
    pub plans: Vec<(Timestamp, Arc<Pass>)>,
}

impl Panel {
    pub(crate) fn new(clock: Clock) -> Arc<Self> {
        let serial = clock.now().as_microsecond().unsigned_abs().into();
        let wire = Arc::new(Wire { clock, serial, recorded: Notify::new() });
        Arc::new(Self { dials: Mutex::default(), wire, explainer: Mutex::default() })
    }

    pub(crate) fn add(&self, name: &'static str) -> Arc<Dial> {
        let new = || Dial { name, wire: self.wire.clone(), state: Mutex::default(), turned: Notify::new() }.into();
        self.dials.lock().entry(name).or_insert_with(new).clone()
    }

    pub fn dial(&self, name: &str) -> Option<Arc<Dial>> {
        self.dials.lock().get(name).cloned()
    }

    pub fn names(&self) -> Vec<&'static str> {
        self.dials.lock().keys().copied().collect()
    }

    /// For a component that can tell more about an object than its status does.
    pub fn explain_with(&self, explainer: impl Fn(&Key) -> Option<serde_json::Value> + Send + 'static) {
        *self.explainer.lock() = Some(Box::new(explainer));
    }

    /// What was recorded after `serial`, oldest first. Zero asks for all that is kept.
    pub fn records_after(&self, serial: u64) -> Batch {
        let mut found = Vec::new();
        for dial in self.dials.lock().values() {
            let journal = &dial.state.lock().journal;
            if serial > 0 && journal.has_dropped_any_after(serial) {
                found.push((serial, Record::Gap { r#loop: dial.name.into() }));
            }
            found.extend(journal.after(serial).cloned());
        }
        found.sort_by_key(|(serial, _)| *serial);
        let serial = found.last().map_or(serial, |(last, _)| *last);
        Batch { serial, records: found.into_iter().map(|(_, record)| record).collect() }
    }

    /// The passes that are kept, oldest first.
    pub fn passes(&self) -> Vec<Arc<Pass>> {
        let pass = |record| if let Record::Pass(pass) = record { Some(pass) } else { None };
        self.records_after(0).records.into_iter().filter_map(pass).collect()
    }
}

pub struct Dial {
    pub(crate) name: &'static str,
    wire: Arc<Wire>,
    state: Mutex<State>,
    turned: Notify,
}

#[derive(Default)]
struct State {
    hold: Hold,
    journal: Journal,
    passes: u64,
    failures: u64,
    lines: Vec<Weak<dyn Line>>,
}

impl Dial {
    pub fn hold(&self) -> Hold {
        self.state.lock().hold
    }

    pub fn turn(&self, change: impl FnOnce(&mut Hold)) {
        let mut hold = self.hold();
        change(&mut hold);
        self.state.lock().hold = hold;
        self.record(Record::Hold { r#loop: self.name.into(), time: self.wire.clock.now(), hold });
        self.turned.notify_waiters();
        if hold.mode == Mode::Running {
            self.lines().iter().for_each(|line| line.release());
        }
    }

    /// Lets the plan through that has waited longest of those that are `wanted`, and gives the pass that took it.
    pub async fn step(&self, wanted: impl Fn(&Pass) -> bool) -> Option<Arc<Pass>> {
        let (place, _) = self.waiting().into_iter().find(|(_, pass)| wanted(pass))?;
        let record = self.lines().iter().find_map(|line| line.admit(place))?;
        record.await.ok()
    }

    pub fn state(&self) -> LoopState {
        let (waiting, state) = (self.waiting(), self.state.lock());
        LoopState {
            name: self.name.into(),
            hold: state.hold,
            passes: state.passes,
            failures: state.failures,
            waiting: waiting.len(),
            plans: waiting.into_iter().take(PLANS_SHOWN).map(|((since, _), pass)| (since, pass)).collect(),
        }
    }

    fn waiting(&self) -> Vec<(Place, Arc<Pass>)> {
        let mut waiting: Vec<_> = self.lines().iter().flat_map(|line| line.waiting()).collect();
        waiting.sort_by_key(|(place, _)| *place);
        waiting
    }

    fn lines(&self) -> Vec<Arc<dyn Line>> {
        self.state.lock().lines.iter().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn attach(&self, line: Weak<dyn Line>) {
        let lines = &mut self.state.lock().lines;
        // Only when it would grow, so that starting thousands of nodes is not quadratic.
        if lines.len() == lines.capacity() {
            lines.retain(|line| line.strong_count() > 0);
        }
        lines.push(line);
    }

    /// Waits out the loop's delay, or as much as is left of it if that changes meanwhile.
    pub(crate) async fn lag(&self) {
        let since = Instant::now();
        loop {
            let (turned, hold) = (self.turned.notified(), self.hold());
            if hold.delay_millis == 0
                || hold.mode == Mode::Paused
                || timeout_at(since + hold.delay(), turned).await.is_err()
            {
                return;
            }
        }
    }

    pub(crate) fn serial(&self) -> u64 {
        self.wire.serial.fetch_add(1, Relaxed)
    }

    pub(crate) fn record(&self, record: Record) {
        let mut state = self.state.lock();
        if let Record::Pass(pass) = &record {
            state.passes += 1;
            state.failures += u64::from(pass.outcome == Outcome::Failed);
        }
        state.journal.push(self.serial(), record);
        self.wire.recorded.notify_waiters();
    }
}
