//! The record of recent passes: what woke each, what it decided, and how that went.

use std::collections::VecDeque;
use std::fmt::Debug;

use parking_lot::Mutex;
use skiff_model::Timestamp;

use crate::{Cause, Failure, Measure, Plan};

const PASSES_KEPT: usize = 512;
const STEPS_KEPT: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Pass {
    pub loop_name: &'static str,
    pub key: String,
    pub cause: Cause,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub measure: Option<Measure>,
    /// The first few steps, each with its reason.
    pub steps: Vec<String>,
    pub step_count: usize,
    pub failure: Option<Failure>,
}

impl Pass {
    pub(crate) fn new(
        loop_name: &'static str,
        key: String,
        cause: Cause,
        started: Timestamp,
        plan: &Plan<impl Debug>,
    ) -> Self {
        let steps = plan.steps.iter().take(STEPS_KEPT).map(ToString::to_string).collect();
        let (measure, step_count) = (plan.measure, plan.steps.len());
        Self { loop_name, key, cause, started, ended: started, measure, steps, step_count, failure: None }
    }
}

#[derive(Default)]
pub(crate) struct Trace(Mutex<VecDeque<Pass>>);

impl Trace {
    pub fn push(&self, pass: Pass) {
        let Pass { loop_name, key, cause, steps, failure, .. } = &pass;
        tracing::debug!(?steps, ?failure, "{loop_name} {key}: {cause}");
        let mut passes = self.0.lock();
        if passes.len() == PASSES_KEPT {
            passes.pop_front();
        }
        passes.push_back(pass);
    }

    pub fn passes(&self) -> Vec<Pass> {
        self.0.lock().iter().cloned().collect()
    }
}
