//! The agent's only memory: for each pod, what is under way and how the last work went.
//!
//! Losing it, as a restarted agent does, costs an early retry and a fresh token.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::AbortHandle;
use parking_lot::Mutex;
use skiff_cri::{Error, PodId};
use skiff_model::Timestamp;

use super::probes::Findings;
use super::work::Work;
use crate::pod::Verdict;

/// A pod's slots work side by side, and each does one thing at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Sandbox,
    Cgroup,
    Ports,
    Volume(String),
    Container(String),
    /// A container's postStart hook and probes.
    Vigil(String),
}

impl Slot {
    pub fn container(&self) -> Option<&str> {
        if let Self::Container(name) | Self::Vigil(name) = self { Some(name) } else { None }
    }
}

/// The efforts of all pods.
#[derive(Clone, Default)]
pub struct Workshop(Arc<Mutex<BTreeMap<PodId, Efforts>>>);

impl Workshop {
    pub fn efforts(&self, pod: &PodId) -> Efforts {
        self.0.lock().get(pod).cloned().unwrap_or_default()
    }

    pub fn knows(&self, pod: &PodId) -> bool {
        self.0.lock().contains_key(pod)
    }

    pub fn condemn(&self, pod: &PodId, verdict: Verdict) {
        self.0.lock().entry(pod.clone()).or_default().verdict = Some(verdict);
    }

    /// Drops the records of a pod that is gone, and gives up any pull for it.
    pub fn forget(&self, pod: &PodId) {
        let efforts = self.0.lock().remove(pod).unwrap_or_default();
        efforts.underway().for_each(|underway| underway.abort.abort());
    }

    pub fn update<T>(&self, pod: &PodId, slot: &Slot, change: impl FnOnce(&mut Effort) -> T) -> T {
        change(self.0.lock().entry(pod.clone()).or_default().slots.entry(slot.clone()).or_default())
    }
}

#[derive(Clone, Default)]
pub struct Efforts {
    pub slots: BTreeMap<Slot, Box<Effort>>,
    pub verdict: Option<Verdict>,
}

impl Efforts {
    pub fn of(&self, slot: &Slot) -> &Effort {
        static IDLE: Effort = Effort { underway: None, setback: None, pulled: None, installed: None, findings: None };
        self.slots.get(slot).map_or(&IDLE, |effort| effort)
    }

    /// Whether the runtime may be about to hold something more, or to run it.
    pub fn is_starting(&self) -> bool {
        self.underway().any(|it| matches!(it.work, Work::RunSandbox { .. } | Work::Create(_) | Work::Start(_)))
    }

    pub fn is_installing(&self) -> bool {
        self.underway().any(|it| matches!(it.work, Work::Install(_)))
    }

    pub fn busy_since(&self) -> Option<Timestamp> {
        self.underway().map(|underway| underway.since).min()
    }

    fn underway(&self) -> impl Iterator<Item = &Underway> {
        self.slots.values().filter_map(|effort| effort.underway.as_ref())
    }
}

#[derive(Clone, Default)]
pub struct Effort {
    pub underway: Option<Underway>,
    pub setback: Option<Setback>,
    /// The image that was pulled for the container that is to be created next.
    pub pulled: Option<String>,
    /// The digest of the slot's fixture, and when it was installed.
    pub installed: Option<(u64, Timestamp)>,
    /// With the ID of the run that they are about.
    pub findings: Option<(String, Findings)>,
}

#[derive(Clone)]
pub struct Underway {
    pub work: Work,
    pub since: Timestamp,
    pub abort: AbortHandle,
}

/// The last of `count` failures in a row.
#[derive(Clone)]
pub struct Setback {
    pub work: Work,
    pub message: String,
    pub at: Timestamp,
    pub count: u32,
}

impl Effort {
    pub fn setback_in(&self, work: &Work) -> Option<&Setback> {
        self.setback.as_ref().filter(|setback| work.repeats(&setback.work))
    }

    pub fn finish(&mut self, work: Work, outcome: Result<(), Error>, now: Timestamp) {
        self.underway = None;
        match outcome {
            Ok(()) => {
                self.setback = None;
                self.installed = if let Work::Install(fixture) = &work { Some((fixture.digest(), now)) } else { None };
                self.pulled = if let Work::Pull { image, .. } = work { Some(image) } else { None };
            }
            Err(Error::Refused(message)) => {
                let count = self.setback_in(&work).map_or(0, |setback| setback.count).saturating_add(1);
                self.setback = Some(Setback { work, message, at: now, count });
            }
            Err(Error::Unavailable(_)) => {}
        }
    }
}
