//! Cron schedules and lists of indexes, which the API server and the controllers must read alike.

mod indexes;
mod schedule;
mod zone;

pub use indexes::{Indexes, IndexesError};
pub use schedule::{Schedule, ScheduleError};
pub use zone::Zone;
