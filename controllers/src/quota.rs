//! quota

pub fn start(_: &skiff_control::Runtime) {}
