//! The faults: which strikes whom, and when it is mended.

use std::collections::BTreeMap;

use skiff_model::{Timestamp, after};

use crate::link::Weather;
use crate::{Role, World};

/// Longer than it takes to notice a lost node and evict its pods, so that some outages do and some don't.
const LONGEST_OUTAGE_SECONDS: usize = 120;

#[derive(Default)]
pub struct Storm {
    /// The nodes that are off or cut off, and until when.
    outages: BTreeMap<Role, Timestamp>,
}

impl Storm {
    /// Each link gets its own weather, in which some faults are missing: a rare one would hide behind the others.
    pub fn gather(world: &World) -> Self {
        let sometimes = |most| (world.below(3).min(1) * (1 + world.below(most))) as u64;
        for role in world.roles() {
            let weather = Weather {
                latency_millis: sometimes(20),
                lost_requests: sometimes(10),
                lost_replies: sometimes(25),
                stalls: sometimes(40),
                stall_millis: 1 + world.below(5000) as u64,
                breaks: sometimes(3),
            };
            world.set_weather(role, weather);
        }
        Self::default()
    }

    pub fn strike(&mut self, world: &mut World) {
        let roles = world.roles();
        let role = roles[world.below(roles.len())];
        let until = after(world.clock.now(), 1 + world.below(LONGEST_OUTAGE_SECONDS) as i64);
        let what = match (role, world.below(4)) {
            _ if self.outages.contains_key(&role) => return,
            (Role::Agent(node), 0) => {
                world.cut_power(node);
                self.outages.insert(role, until);
                "loses its power"
            }
            (Role::Agent(_), 1) => {
                world.link(role).state.lock().is_cut = true;
                self.outages.insert(role, until);
                "is cut off"
            }
            (_, 2) => {
                world.restart(role);
                "crashes, and starts again"
            }
            _ => return world.link(role).state.lock().fuse = Some(1 + world.below(8) as u64),
        };
        world.truth().log(format!("{role} {what}"));
    }

    /// Ends the outages that are due, and starts again what has crashed.
    pub fn mend(&mut self, world: &mut World) {
        for (role, _) in self.outages.extract_if(.., |_, until| *until <= world.clock.now()) {
            world.link(role).state.lock().is_cut = false;
            world.truth().log(format!("{role} is back"));
        }
        for role in world.roles() {
            if !world.link(role).is_alive() && !self.outages.contains_key(&role) {
                world.restart(role);
            }
        }
    }

    pub fn end(mut self, world: &mut World) {
        self.outages.values_mut().for_each(|until| *until = Timestamp::MIN);
        self.mend(world);
        for role in world.roles() {
            world.link(role).state.lock().fuse = None;
            world.set_weather(role, Weather::default());
        }
        world.truth().log("the faults stop".into());
    }
}
