//! What is measured, in the order of the table, and skiff's target for each.

use serde::{Deserialize, Serialize};

use crate::reads::List;
use crate::wide::{Case, Size};
use crate::writes::{Encoding, Verb};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Row {
    NodesUp,
    ControlPlaneUp,
    Restart,
    ControlPlaneMemory,
    HoldingMemory,
    PeakMemory,
    AgentMemory,
    IdleCpu,

    ManyUp,
    WholeTest,
    ManyNodesUp,
    ManyNodesMemory,

    Requests(Verb, Encoding, Figure),
    BareEcho,
    OneWrite,
    BareSync,

    List(List),
    BareStream,
    FanOut(Figure),

    CustomCreates(Figure),
    Definitions,

    Scheduled,
    ScheduledSpread,
    ScheduledApart,
    Deployed,
    NamespaceDeleted,

    PodStart,
    BareCri,
    FullNode,
    FullBareCri,
    FullAgentMemory,
    FullAgentCpu,
    Exit,
    Edit,

    FirstAnswer,
    FirstAnswerAmongMany,
    Dns,

    Wide(Case, Size),

    CallsBesideRudeClients,
    PeakBesideRudeClients,

    FleetUp,
    Filled,
    SlowCalls,
    SlowStarts,
    NodesLost,
    FullMemory,
    FullServerMemory,
    FleetMemory,
    FullCpu,
    FullServerCpu,
}

/// Each with its first row.
const SECTIONS: [(Row, &str); 11] = [
    (Row::NodesUp, "A cluster"),
    (Row::ManyUp, "Labs and tests"),
    (Row::Requests(Verb::Create, Encoding::Json, Figure::Rate), "Requests about one pod"),
    (Row::List(List::Whole(Encoding::Json)), "Lists and watches"),
    (Row::CustomCreates(Figure::Rate), "Custom resources"),
    (Row::Scheduled, "Scheduling on 1,000 nodes"),
    (Row::PodStart, "Real pods"),
    (Row::FirstAnswer, "The network"),
    (Row::Wide(Case::FIRST, Size::Tenth), "Large inputs"),
    (Row::CallsBesideRudeClients, "Beside rude clients"),
    (Row::FleetUp, "Simulated nodes"),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
    /// That, or else as much better in the row of the server's CPU time.
    BetterOrByCpu(f64, Row),
    /// No slower than the other cluster, and in proportion to the row for a tenth of the size.
    InProportion(Row),
    /// Within this factor of another of skiff's rows.
    Near(Row, f64),
    Under(f64),
}

impl Row {
    pub fn section(self) -> &'static str {
        SECTIONS.iter().rfind(|(first, _)| *first <= self).map_or("", |(_, title)| title)
    }

    pub fn is_shown(self) -> bool {
        !matches!(self, Row::Wide(_, Size::Tenth))
    }

    /// Whether more is better.
    pub fn is_rate(self) -> bool {
        self.describe().0.contains(" a second")
    }

    pub fn describe(self) -> (String, Target) {
        use Target::{Better, BetterOrByCpu, BetterOrNear, InProportion, Near, None, Under};
        let (title, target) = match self {
            Row::NodesUp => ("up to three Ready nodes (ms)", Better(4.0)),
            Row::ControlPlaneUp => ("up without nodes to a first answer (ms)", Better(20.0)),
            Row::ControlPlaneMemory => ("idle control plane (MB PSS)", Better(10.0)),
            Row::AgentMemory => ("idle agent, or kubelet and kube-proxy (MB PSS)", Better(10.0)),
            Row::IdleCpu => ("idle cluster of three nodes (millicores)", Better(10.0)),
            Row::ManyUp => ("20 control planes at once, against one (ms)", Better(1.0)),
            Row::WholeTest => ("one node and one pod, from start to clean-up (ms)", Better(4.0)),
            Row::ManyNodesUp => ("up to 30 Ready nodes (ms)", None),
            Row::ManyNodesMemory => ("that idle cluster, with each containerd (MB PSS)", Under(2000.0)),
            Row::PodStart => ("one pod from create to Ready (ms)", BetterOrNear(3.0, Row::BareCri, 1.2)),
            Row::BareCri => ("the bare CRI calls for that pod (ms)", None),
            Row::Restart => ("a restart with 30,000 pods, to a list (ms)", Better(5.0)),
            Row::PeakMemory => ("the peak until then, lists and all (MB RSS)", None),
            Row::Requests(verb, encoding, Figure::Rate) => {
                let title = format!("{} in {encoding}: pods a second", format!("{verb:?}").to_lowercase());
                return (title, BetterOrByCpu(10.0, Row::Requests(verb, encoding, Figure::Cpu)));
            }
            Row::Requests(.., Figure::Cpu) | Row::CustomCreates(Figure::Cpu) | Row::FanOut(Figure::Cpu) => {
                ("&emsp;the server's CPU for one (µs)", None)
            }
            Row::BareEcho => ("bare TLS echoes of that pod a second", None),
            Row::BareStream => ("the whole list's bytes over bare TLS (ms)", None),
            Row::Wide(case, _) => return (format!("{case} (ms)"), InProportion(Row::Wide(case, Size::Tenth))),
            Row::NamespaceDeleted => ("deleting its namespace (ms)", Better(10.0)),
            Row::CallsBesideRudeClients => ("p99 of another client's calls (ms)", Under(1000.0)),
            Row::PeakBesideRudeClients => ("the API server's peak, with 30,000 pods (MB RSS)", None),
            Row::FullServerMemory => ("&emsp;of that, the API server", None),
            Row::FullCpu => ("the control plane while pods come and go (millicores)", None),
            Row::FullServerCpu => ("&emsp;of that, the API server", None),
            Row::OneWrite => ("one client's create (µs)", BetterOrNear(3.0, Row::BareSync, 2.0)),
            Row::BareSync => ("a bare write and sync of that pod (µs)", None),
            Row::List(List::Whole(Encoding::Json)) => ("a list of 10,000 pods (ms)", Better(10.0)),
            Row::List(List::Whole(Encoding::Protobuf)) => ("that list in protobuf (ms)", Better(10.0)),
            Row::List(List::ByLabel) => ("a tenth of it, by label (ms)", Better(10.0)),
            Row::List(List::InPages) => ("that list in pages of 500 (ms)", Better(10.0)),
            Row::List(List::AsTable) => ("that list as a table (ms)", Better(10.0)),
            Row::FanOut(Figure::Rate) => {
                ("events a second to 1,000 watchers", BetterOrByCpu(10.0, Row::FanOut(Figure::Cpu)))
            }
            Row::HoldingMemory => ("a control plane with 30,000 pods (MB PSS)", Better(5.0)),
            Row::CustomCreates(Figure::Rate) => ("custom objects with CEL rules created a second", Better(10.0)),
            Row::Definitions => ("50 CRDs from nothing to an object of each (ms)", Better(20.0)),
            Row::Scheduled => ("plain pods scheduled a second", Better(10.0)),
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
