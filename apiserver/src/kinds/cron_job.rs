//! CronJob.

use super::Kind;

pub fn kind() -> Kind {
    Kind::builtin("batch", "CronJob", "cronjobs")
}
