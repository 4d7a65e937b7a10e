//! What is measured, in the order of the table, and skiff's target for each.

use crate::reads::List;
use crate::writes::{Encoding, Verb};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Row {
    NodesUp,
    ControlPlaneUp,
    ControlPlaneMemory,
    AgentMemory,
    IdleCpu,
    PodStart,
    BareCri,
    Requests(Verb, Encoding, Figure),
    OneWrite,
    BareSync,
    List(List),
    FanOut,
    HoldingMemory,
    CustomCreates(Figure),
    Definitions,
    Scheduled,
    ScheduledSpread,
    ScheduledApart,
    Deployed,
    FullNode,
    FullBareCri,
    FullAgentMemory,
    FullAgentCpu,
    Exit,
    Edit,
    FirstAnswer,
    FirstAnswerAmongMany,
    Dns,
    FleetUp,
    Filled,
    SlowCalls,
    SlowStarts,
    NodesLost,
    FullMemory,
    FleetMemory,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Figure {
    Rate,
    Cpu,
}

#[derive(Clone, Copy)]
pub enum Target {
    None,
    /// Better than the other cluster by this factor.
    Better(f64),
    /// That, or else within the second factor of a row that nothing can beat.
    BetterOrNear(f64, Row, f64),
    /// Within this factor of another of skiff's rows.
    Near(Row, f64),
    Under(f64),
}

impl Row {
    /// More is better where the title has "a second".
    pub fn describe(self) -> (String, Target) {
        use Target::{Better, BetterOrNear, Near, None, Under};
        let (title, target) = match self {
            Row::NodesUp => ("up to three Ready nodes (ms)", Better(4.0)),
            Row::ControlPlaneUp => ("up without nodes to a first answer (ms)", Better(20.0)),
            Row::ControlPlaneMemory => ("idle control plane (MB PSS)", Better(10.0)),
            Row::AgentMemory => ("idle agent, or kubelet and kube-proxy (MB PSS)", Better(10.0)),
            Row::IdleCpu => ("idle cluster of three nodes (millicores)", Better(10.0)),
            Row::PodStart => ("one pod from create to Ready (ms)", BetterOrNear(3.0, Row::BareCri, 1.2)),
            Row::BareCri => ("the bare CRI calls for that pod (ms)", None),
            Row::Requests(verb, encoding, Figure::Rate) => {
                (&*format!("{verb:?} in {encoding:?}: pods a second").to_lowercase(), Better(10.0))
            }
            Row::Requests(.., Figure::Cpu) | Row::CustomCreates(Figure::Cpu) => ("the server's CPU for one (µs)", None),
            Row::OneWrite => ("one client's create (µs)", BetterOrNear(3.0, Row::BareSync, 2.0)),
            Row::BareSync => ("a bare write and sync of that pod (µs)", None),
            Row::List(List::Whole(Encoding::Json)) => ("a list of 10,000 pods (ms)", Better(10.0)),
            Row::List(List::Whole(Encoding::Protobuf)) => ("that list in protobuf (ms)", Better(10.0)),
            Row::List(List::ByLabel) => ("a tenth of it, by label (ms)", Better(10.0)),
            Row::List(List::InPages) => ("that list in pages of 500 (ms)", Better(10.0)),
            Row::List(List::AsTable) => ("that list as a table (ms)", Better(10.0)),
            Row::FanOut => ("events a second to 1,000 watchers", Better(10.0)),
            Row::HoldingMemory => ("a control plane with 30,000 pods (MB PSS)", Better(5.0)),
            Row::CustomCreates(Figure::Rate) => ("custom objects with CEL rules created a second", Better(10.0)),
            Row::Definitions => ("50 CRDs from nothing to an object of each (ms)", Better(20.0)),
            Row::Scheduled => ("pods scheduled a second, 1,000 nodes", Better(10.0)),
            Row::ScheduledSpread => ("pods spread over zones a second", Better(10.0)),
            Row::ScheduledApart => ("pods with anti-affinity scheduled a second", Better(10.0)),
            Row::Deployed => ("a Deployment from nothing to all pods bound (ms)", Better(10.0)),
            Row::FullNode => ("a full node's pods from create to Ready (ms)", Better(2.0)),
            Row::FullBareCri => ("the bare CRI calls for those pods (ms)", None),
            Row::FullAgentMemory => ("that node's idle agent or kubelet (MB PSS)", Better(10.0)),
            Row::FullAgentCpu => ("that node's idle agent or kubelet (millicores)", Better(10.0)),
            Row::Exit => ("a container's exit to a watch (ms)", Under(100.0)),
            Row::Edit => ("a ConfigMap's edit to the mounted file (ms)", Better(10.0)),
            Row::FirstAnswer => ("a Ready pod to an answer through its Service (ms)", Better(5.0)),
            Row::FirstAnswerAmongMany => ("the same among 2,000 Services, not 20 (ms)", Near(Row::FirstAnswer, 2.0)),
            Row::Dns => ("DNS questions a second", Better(2.0)),
            Row::FleetUp => ("up to all simulated nodes Ready (s)", None),
            Row::Filled => ("filling them with Ready pods (s)", Under(300.0)),
            Row::SlowCalls => ("p99 of calls while pods come and go (ms)", Under(100.0)),
            Row::SlowStarts => ("p99 from create to Ready meanwhile (ms)", Under(1000.0)),
            Row::NodesLost => ("nodes falsely lost", Under(1.0)),
            Row::FullMemory => ("that control plane (MB PSS)", Under(4000.0)),
            Row::FleetMemory => ("the simulated nodes (MB PSS)", None),
        };
        (title.to_owned(), target)
    }
}
