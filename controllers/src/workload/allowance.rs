//! `maxSurge` and `maxUnavailable`: a number of pods, or a percentage of those that are wanted.

use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub max_surge: Allowance,
    pub max_unavailable: Allowance,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Allowance {
    Pods(usize),
    Percent(String),
}

impl Default for Allowance {
    fn default() -> Self {
        Self::Pods(0)
    }
}

impl Allowance {
    pub fn rounded_up(&self, wanted: usize) -> usize {
        self.hundredths(wanted).div_ceil(100)
    }

    pub fn rounded_down(&self, wanted: usize) -> usize {
        self.hundredths(wanted) / 100
    }

    fn hundredths(&self, wanted: usize) -> usize {
        match self {
            Self::Pods(pods) => pods.saturating_mul(100),
            Self::Percent(text) => wanted.saturating_mul(text.trim_end_matches('%').parse().unwrap_or(0)),
        }
    }
}
