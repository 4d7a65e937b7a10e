//! What the scheduler answers when it is asked about a pod that waits.

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Verdicts {
    /// Why no node at all will do, if so.
    pub obstacle: Option<String>,
    /// The names of the costs, the most important first.
    pub costs: Vec<String>,
    pub nodes: Vec<NodeVerdict>,
    /// The node that it would take, and why.
    pub choice: Option<(String, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeVerdict {
    pub node: String,
    /// Empty if the pod fits.
    pub objections: Vec<String>,
    /// Empty if it does not.
    pub costs: Vec<i64>,
}
