//! Whole clusters on a virtual clock, under seeded faults.
//!
//! A [`World`] is the real API server, scheduler, controllers and agents in one thread, with a [`link`] in place of
//! each socket. [`trial`] sets a [`Scenario`] up in one, and checks three things:
//!
//! 1. During a storm of faults, no write breaks a [`Rule`].
//! 2. Once the faults stop, every [`Goal`] is met.
//! 3. After that, nothing changes any more.
//!
//! The seed decides everything, so a failure repeats.

pub mod link;
mod storm;
mod trial;
pub mod truth;
pub mod workloads;
mod world;

pub use link::Bug;
pub use trial::{Conditions, Failure, Goal, Report, Scenario, batch, trial};
pub use truth::{Change, Rule, Truth};
pub use world::{Role, World};

/// For rules and goals: `Ok` if the condition holds, and else an error, formatted from the rest.
#[macro_export]
macro_rules! demand {
    ($condition:expr, $($problem:tt)+) => {
        if $condition { Ok(()) } else { Err(format!($($problem)+)) }
    };
}
