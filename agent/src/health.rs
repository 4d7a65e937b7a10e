//! Keeps in touch with the container runtime: passes on what it says, and notices when it goes silent.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use skiff_cri::Runtime;
use tokio::time::{Instant, interval, sleep};

use crate::pods::Pods;

const FIRST_RETRY: Duration = Duration::from_millis(5);
const SLOWEST_RETRY: Duration = Duration::from_millis(500);
/// A runtime that is back within this time was only restarting, and the node stays Ready.
const TOLERATED_OUTAGE: Duration = Duration::from_secs(10);
/// Events can be lost, so everything is looked at this often anyway.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// A simulated runtime loses none, and one process may hold a great many pods.
const SIMULATED_SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

/// The runtime's name and version, or why it cannot start pods.
pub type Health = Result<String, String>;

pub async fn follow(runtime: Arc<dyn Runtime>, pods: Pods, report: impl Fn(Health)) {
    loop {
        let version = wait_for(&*runtime, &report).await;
        report(Ok(format!("{}://{version}", runtime.name())));

        // The first sweep comes at once, and after subscribing, so that nothing falls between the two.
        let mut changes = runtime.changes();
        let mut sweeps = interval(if pods.machine.is_simulated() { SIMULATED_SWEEP_INTERVAL } else { SWEEP_INTERVAL });
        loop {
            tokio::select! {
                biased;
                change = changes.next() => match change {
                    Some(change) => pods.hear(change),
                    None => break,
                },
                _ = sweeps.tick() => if runtime.version().await.is_err() || pods.sweep().await.is_err() {
                    break;
                },
            }
        }
        tracing::warn!("lost touch with the container runtime");
        sleep(FIRST_RETRY).await;
    }
}

async fn wait_for(runtime: &dyn Runtime, report: &impl Fn(Health)) -> String {
    let (since, mut pause) = (Instant::now(), FIRST_RETRY);
    loop {
        match runtime.version().await {
            Ok(version) => return version,
            Err(error) if since.elapsed() > TOLERATED_OUTAGE => report(Err(error.to_string())),
            Err(_) => {}
        }
        sleep(pause).await;
        pause = SLOWEST_RETRY.min(pause * 2);
    }
}
