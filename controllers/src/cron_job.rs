//! cron_job

pub fn start(_: &skiff_control::Runtime) {}
