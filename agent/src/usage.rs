//! How much CPU and memory the node and its containers use. Nothing is measured until somebody asks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use serde_json::{Value, json};
use skiff_cri::Stats;
use skiff_model::{Timestamp, whole_second};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::server::{Refusal, Served, failed};

/// CPU use is a rate, so it takes two readings. These are the least and the most time between them.
const SHORTEST_WINDOW: Duration = Duration::from_secs(1);
const LONGEST_WINDOW: Duration = Duration::from_secs(60);
/// A report is given again for this long.
const FRESH: Duration = Duration::from_secs(2);

/// The last reading, and the report that was made of it.
#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<Option<(Reading, String)>>>);

struct Reading {
    at: Instant,
    node: Counters,
    /// The running ones, by ID.
    containers: BTreeMap<String, Stats>,
}

#[derive(Clone, Copy, Default)]
struct Counters {
    cpu_nanoseconds: u64,
    memory_bytes: u64,
}

pub async fn serve(State(served): State<Served>) -> Result<String, Refusal> {
    let mut last = served.meter.0.lock().await;
    if let Some((_, report)) = last.as_ref().filter(|(reading, _)| reading.at.elapsed() < FRESH) {
        return Ok(report.clone());
    }
    let now = read(&served).await?;
    let covers_all = |old: &Reading| now.containers.keys().all(|id| old.containers.contains_key(id));
    let (before, now) = match last.take() {
        Some((before, _)) if before.at.elapsed() < LONGEST_WINDOW && covers_all(&before) => (before, now),
        _ => {
            sleep(SHORTEST_WINDOW).await;
            (now, read(&served).await?)
        }
    };
    let report = report(&before, &now, Timestamp::now()).to_string();
    Ok(last.insert((now, report)).1.clone())
}

async fn read(Served { pods, runtime, .. }: &Served) -> Result<Reading, Refusal> {
    let stats = runtime.stats().await.map_err(failed)?.into_iter().filter(|stats| stats.is_running);
    // Simulated nodes have no cgroup, and a real one has none before its first pod.
    let cgroup = pods.machine.pod_dir.as_ref().and_then(|_| read_cgroup(&pods.machine.cgroup_parent));
    let containers = stats.map(|stats| (stats.id.clone(), stats)).collect();
    Ok(Reading { at: Instant::now(), node: cgroup.unwrap_or_default(), containers })
}

/// Memory is the working set: all but the file cache that the kernel would drop first.
fn read_cgroup(group: &str) -> Option<Counters> {
    let number = |hierarchy: &str, file: &str, key: &str| {
        let text = std::fs::read_to_string(format!("/sys/fs/cgroup/{hierarchy}/{group}/{file}")).ok()?;
        text.lines().find_map(|line| line.strip_prefix(key)?.parse::<u64>().ok())
    };
    let (cpu_nanoseconds, memory, idle) = match number("", "cpu.stat", "usage_usec ") {
        Some(microseconds) => {
            (microseconds * 1000, number("", "memory.current", "")?, number("", "memory.stat", "inactive_file ")?)
        }
        None => (
            number("cpuacct", "cpuacct.usage", "")?,
            number("memory", "memory.usage_in_bytes", "")?,
            number("memory", "memory.stat", "total_inactive_file ")?,
        ),
    };
    Some(Counters { cpu_nanoseconds, memory_bytes: memory.saturating_sub(idle) })
}

/// Pods are listed by UID.
fn report(before: &Reading, now: &Reading, time: Timestamp) -> Value {
    let seconds = (now.at - before.at).as_secs_f64();
    let usage = |before: Counters, now: Counters| {
        let nanocores = now.cpu_nanoseconds.saturating_sub(before.cpu_nanoseconds) as f64 / seconds;
        json!({"cpu": format!("{nanocores:.0}n"), "memory": format!("{}Ki", now.memory_bytes / 1024)})
    };
    let counters = |it: &Stats| Counters { cpu_nanoseconds: it.cpu_nanoseconds, memory_bytes: it.memory_bytes };
    let mut pods = BTreeMap::<_, Vec<_>>::new();
    for (id, stats) in &now.containers {
        // One that is new since the first reading has used all of its time in the window.
        let before = before.containers.get(id).map(counters).unwrap_or_default();
        let container = json!({"name": stats.name, "usage": usage(before, counters(stats))});
        pods.entry(&stats.pod.uid).or_default().push(container);
    }
    let (timestamp, window) = (whole_second(time), format!("{seconds:.3}s"));
    json!({"timestamp": timestamp, "window": window, "node": usage(before.node, now.node), "pods": pods})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_is_the_rate_between_two_readings_and_memory_is_the_later_one() {
        let start = Instant::now();
        let reading = |second, cpu_nanoseconds, memory_bytes| Reading {
            at: start + Duration::from_secs(second),
            node: Counters { cpu_nanoseconds, memory_bytes },
            containers: BTreeMap::new(),
        };
        let report = report(&reading(0, 1000, 9999), &reading(4, 3000, 2048), Timestamp::UNIX_EPOCH);
        assert_eq!(report["node"], json!({"cpu": "500n", "memory": "2Ki"}));
        assert_eq!(report["window"], "4.000s");
    }
}
