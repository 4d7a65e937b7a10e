//! Starts again what ends, and keeps count for `status`.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::process::Child;
use tokio::time::Instant;

use super::Supervisor;
use crate::orders::Report;
use crate::processes::Role;

/// In the cluster's folder.
pub const RESTARTS: &str = "restarts.json";
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A process that ran for this long was not failing to start, so its next pause is short again.
const STEADY: Duration = Duration::from_secs(5);

/// Of one process, under this supervisor.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restarts {
    #[serde(flatten)]
    pub role: Role,
    pub count: u32,
    pub last_time: Timestamp,
    pub last_cause: String,
}

impl Supervisor {
    pub(super) async fn keep_running(&self, role: &Role, start: impl Fn() -> Result<Child>) -> Infallible {
        self.keep_trying(role, async || {
            let mut child = start()?;
            self.report(&Report::Started(role.clone()));
            Err(ended(role, child.wait().await?))
        })
        .await
    }

    /// Reports each failure of `attempt`, and tries again after a pause that grows while it fails at once.
    pub(super) async fn keep_trying(
        &self,
        role: &Role,
        mut attempt: impl AsyncFnMut() -> Result<Infallible>,
    ) -> Infallible {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let started = Instant::now();
            let Err(error) = attempt().await;
            self.count(role, &error);
            self.report(&Report::Failed(format!("{role} failed: {error:#}")));
            pause = if started.elapsed() > STEADY { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            tokio::time::sleep(pause).await;
        }
    }

    fn count(&self, role: &Role, error: &anyhow::Error) {
        let mut all = self.restarts.borrow_mut();
        let count = all.extract_if(.., |earlier| earlier.role == *role).map(|earlier| earlier.count).sum::<u32>() + 1;
        // Anyone can read the file, so the last words stay out of it.
        let last_cause = error.to_string().lines().next().unwrap_or_default().into();
        all.push(Restarts { role: role.clone(), count, last_time: Timestamp::now(), last_cause });
        // A full disk must not keep the process from being started again.
        let draft = Path::new(RESTARTS).with_extension("new");
        _ = std::fs::write(&draft, serde_json::json!(*all).to_string()).and_then(|()| std::fs::rename(draft, RESTARTS));
    }
}

/// How a process ended, with its last words.
pub fn ended(role: &Role, how: impl std::fmt::Display) -> anyhow::Error {
    let log = read_end(&role.log()).unwrap_or_default();
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let last_words: String = lines[lines.len().saturating_sub(6)..].iter().flat_map(|line| ["\n  | ", line]).collect();
    anyhow!("{how}{last_words}")
}

fn read_end(path: &Path) -> std::io::Result<String> {
    let file = std::fs::File::open(path)?;
    let mut end = [0; 2048];
    let offset = file.metadata()?.len().saturating_sub(end.len() as u64);
    let length = std::os::unix::fs::FileExt::read_at(&file, &mut end, offset)?;
    Ok(String::from_utf8_lossy(&end[..length]).into_owned())
}
