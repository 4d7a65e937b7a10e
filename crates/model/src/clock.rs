//! The time of day, passed in so that a simulation can run hours in a moment.

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

/// Tells the time. Waiting needs no clock: tokio's timers follow a paused runtime by themselves.
#[derive(Clone, Copy, Debug)]
pub enum Clock {
    /// The machine's clock.
    System,
    /// Read `start` at `origin`, and has followed tokio's pausable time since.
    Virtual { start: Timestamp, origin: Instant },
}

impl Clock {
    /// A virtual clock that reads `start` now. Call it inside the runtime whose time it is to follow.
    pub fn starting_at(start: Timestamp) -> Self {
        Self::Virtual { start, origin: Instant::now() }
    }

    pub fn now(&self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            Self::Virtual { start, origin } => start.checked_add(origin.elapsed()).unwrap_or(Timestamp::MAX),
        }
    }
}

/// The time `seconds` after `start`. Users choose the number, so a sum past the calendar's end means never.
pub fn after(start: Timestamp, seconds: i64) -> Timestamp {
    start.checked_add(SignedDuration::from_secs(seconds.max(0))).unwrap_or(Timestamp::MAX)
}

/// `time` as the API stores it.
pub fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
