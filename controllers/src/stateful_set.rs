//! stateful_set

pub fn start(_: &skiff_control::Runtime) {}
