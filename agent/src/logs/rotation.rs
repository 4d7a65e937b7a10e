//! Keeps logs from filling the disk: one that has grown too large is set aside, in place of the one before it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use skiff_cri::Runtime;

use crate::pods::Pods;

const MAX_BYTES: u64 = 10 << 20;
const INTERVAL: Duration = Duration::from_secs(10);

/// Where the earlier part of a log is, if it has one.
pub fn older(log: &Path) -> PathBuf {
    log.with_added_extension("old")
}

/// Polls, since to be told of every write to every log would cost far more.
pub async fn run(pods: Pods, runtime: Arc<dyn Runtime>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        for pod in pods.cache.all() {
            let uid = &pod.id().uid;
            for log in pods.machine.folder_of(uid).iter().flat_map(|folder| in_need(folder)) {
                if let Err(error) = tend(&pods, &*runtime, uid, &log).await {
                    tracing::warn!("cannot rotate {}: {error}", log.display());
                }
            }
        }
    }
}

/// The logs that are too large, and those of which only the earlier part is there.
fn in_need(folder: &Path) -> BTreeSet<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let needy = |file: PathBuf| match file.extension()?.to_str()? {
        "log" => (file.metadata().ok()?.len() > MAX_BYTES).then_some(file),
        "old" => Some(file.with_extension("")).filter(|log| !log.exists()),
        _ => None,
    };
    files.filter_map(needy).collect()
}

/// It also finishes a rotation that a crash cut short, and clears up after a container that was removed.
async fn tend(pods: &Pods, runtime: &dyn Runtime, pod_uid: &str, log: &Path) -> Result<()> {
    let history = pods.history(pod_uid, None).await?;
    match history.runs.values().flatten().find(|run| run.log.as_deref() == Some(log)) {
        Some(run) if run.is_alive() => {
            if log.exists() {
                fs::rename(log, older(log))?;
            }
            // Until this, the runtime writes on to the file that it has open, so no line is lost.
            runtime.reopen_log(&run.id).await?;
        }
        None if !log.exists() => fs::remove_file(older(log))?,
        _ => {}
    }
    Ok(())
}
