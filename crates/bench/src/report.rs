//! The results as a Markdown table: medians with their range, the factor between them, and skiff's targets.

use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Row {
    NodesUp,
    ControlPlaneUp,
    ControlPlaneMemory,
    AgentMemory,
    PodStart,
    BareCri,
    Creates,
    CreateCpu,
    Applies,
    ApplyCpu,
    CustomCreates,
    CustomCreateCpu,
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
}

/// Each row's title, and by what factor skiff is to be better.
const ROWS: &[(Row, &str, Option<f64>)] = &[
    (Row::NodesUp, "up to three Ready nodes (ms)", Some(4.0)),
    (Row::ControlPlaneUp, "up without nodes to a first answer (ms)", Some(20.0)),
    (Row::ControlPlaneMemory, "idle control plane (MB PSS)", Some(10.0)),
    (Row::AgentMemory, "idle agent, or kubelet and kube-proxy (MB PSS)", Some(10.0)),
    (Row::PodStart, "one pod from create to Ready (ms)", Some(3.0)),
    (Row::BareCri, "the bare CRI calls for that pod (ms)", None),
    (Row::Creates, "durable pod creates a second, 32 clients", Some(5.0)),
    (Row::CreateCpu, "the server's CPU time for one create (µs)", None),
    (Row::Applies, "server-side applies to pods a second", Some(10.0)),
    (Row::ApplyCpu, "the server's CPU time for one apply (µs)", None),
    (Row::CustomCreates, "custom objects with CEL rules created a second", Some(10.0)),
    (Row::CustomCreateCpu, "the server's CPU time for one of them (µs)", None),
    (Row::Definitions, "50 CRDs from nothing to an object of each (ms)", Some(20.0)),
    (Row::Scheduled, "pods scheduled a second, 1,000 nodes", Some(10.0)),
    (Row::ScheduledSpread, "pods spread over zones a second", Some(10.0)),
    (Row::ScheduledApart, "pods with anti-affinity scheduled a second", Some(10.0)),
    (Row::Deployed, "a Deployment from nothing to all pods bound (ms)", Some(10.0)),
    (Row::FullNode, "a full node's pods from create to Ready (ms)", Some(2.0)),
    (Row::FullBareCri, "the bare CRI calls for those pods (ms)", None),
    (Row::FullAgentMemory, "that node's idle agent or kubelet (MB PSS)", Some(10.0)),
    (Row::FullAgentCpu, "that node's idle agent or kubelet (millicores)", Some(10.0)),
    (Row::Exit, "a container's exit to a watch (ms)", None),
    (Row::Edit, "a ConfigMap's edit to the mounted file (ms)", Some(10.0)),
    (Row::FirstAnswer, "a Ready pod to an answer through its Service (ms)", Some(5.0)),
    (Row::FirstAnswerAmongMany, "the same among 2,000 Services, not 20 (ms)", None),
    (Row::Dns, "DNS questions a second", Some(2.0)),
];
/// A pod start also meets its target within this factor of the bare CRI calls.
const NEAR_BARE_CRI: f64 = 1.2;
/// The target for an exit, whatever the other cluster takes.
const EXIT_MILLISECONDS: f64 = 100.0;

/// Each row's values, in rising order.
#[derive(Default)]
pub struct Samples(BTreeMap<Row, Vec<f64>>);

impl Samples {
    pub fn add(&mut self, row: Row, values: impl IntoIterator<Item = f64>) {
        let all = self.0.entry(row).or_default();
        all.extend(values);
        all.sort_by(f64::total_cmp);
    }

    fn median(&self, row: Row) -> Option<f64> {
        let values = self.0.get(&row)?;
        Some(f64::midpoint(*values.get(values.len() / 2)?, values[(values.len() - 1) / 2]))
    }

    fn summary(&self, row: Row) -> Option<String> {
        let (median, values) = (self.median(row)?, self.0.get(&row)?);
        let digits = usize::from(median < 100.0);
        Some(format!("{median:.digits$} ({:.digits$} to {:.digits$})", values.first()?, values.last()?))
    }
}

pub fn table(skiff: &Samples, other: Option<&Samples>) -> String {
    let mut lines = vec![["median (range)", "skiff", "other", "better by", "target"].map(str::to_owned)];
    for (row, title, target) in ROWS.iter().copied().filter(|&(row, ..)| skiff.median(row).is_some()) {
        let medians = skiff.median(row).zip(other.and_then(|other| other.median(row)));
        let factor =
            medians.map(|(ours, theirs)| if title.contains(" a second") { ours / theirs } else { theirs / ours });
        let over_bare = skiff.median(row).zip(skiff.median(Row::BareCri)).map(|(pod, bare)| pod / bare);
        let verdict = match row {
            Row::Exit => {
                let is_met = skiff.median(row).is_some_and(|time| time < EXIT_MILLISECONDS);
                Some(format!("under {EXIT_MILLISECONDS}: {}", if is_met { "met" } else { "missed" }))
            }
            Row::FirstAnswerAmongMany => skiff.median(row).zip(skiff.median(Row::FirstAnswer)).map(|(many, few)| {
                format!(
                    "at most 2x the row above (is {:.2}x): {}",
                    many / few,
                    if many <= 2.0 * few { "met" } else { "missed" }
                )
            }),
            _ => target.map(|target| verdict(target, factor, over_bare.filter(|_| row == Row::PodStart))),
        };
        let cells = [
            Some(title.to_owned()),
            skiff.summary(row),
            other.and_then(|it| it.summary(row)),
            factor.map(|it| format!("{it:.1}x")),
            verdict,
        ];
        lines.push(cells.map(Option::unwrap_or_default));
    }
    let widths: [usize; 5] =
        std::array::from_fn(|column| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0));
    lines.insert(1, widths.map(|width| "-".repeat(width)));
    let render = |line: &[String; 5]| {
        line.iter().zip(widths).map(|(cell, width)| format!("| {cell:width$} ")).collect::<String>() + "|\n"
    };
    lines.iter().map(render).collect()
}

fn verdict(target: f64, factor: Option<f64>, over_bare: Option<f64>) -> String {
    let outcome = match factor {
        _ if over_bare.is_some_and(|times| times <= NEAR_BARE_CRI) => ": met",
        Some(factor) if factor >= target => ": met",
        Some(_) => ": missed",
        None => "",
    };
    let alternative = over_bare.map(|times| format!(", or {NEAR_BARE_CRI}x bare CRI (is {times:.2}x)"));
    format!("{target}x{}{outcome}", alternative.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cells(row: Row, ours: &[f64], theirs: f64) -> Vec<String> {
        let (mut skiff, mut other) = (Samples::default(), Samples::default());
        skiff.add(row, ours.iter().copied());
        other.add(row, [theirs]);
        let table = table(&skiff, Some(&other));
        table.lines().nth(2).unwrap().split('|').skip(2).take(4).map(|cell| cell.trim().to_owned()).collect()
    }

    #[test]
    fn less_time_is_better_and_so_is_a_higher_rate() {
        assert_eq!(
            cells(Row::NodesUp, &[900.0, 100.0, 200.0], 1000.0),
            ["200 (100 to 900)", "1000 (1000 to 1000)", "5.0x", "4x: met"]
        );
        assert_eq!(cells(Row::Creates, &[1000.0, 3000.0], 1000.0)[2..], ["2.0x", "5x: missed"]);
    }
}
