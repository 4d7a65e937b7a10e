//! Termination messages: what a container left in a file, or else at the end of its log.

use std::os::unix::fs::FileExt;
use std::path::Path;

use futures::TryStreamExt;

use super::history::{History, Stage};
use crate::logs::reader::{Reader, Selection};
use crate::pod::{MessagePolicy, Pod};

/// The file lies beside the run's log.
pub const EXTENSION: &str = "message";
const MAX_BYTES: u64 = 4096;
const MAX_LOG_BYTES: usize = 2048;
const MAX_LOG_LINES: u64 = 80;

/// Adds its message to each run that has exited.
pub async fn recall(pod: &Pod, history: &mut History) {
    for container in pod.spec.all_containers() {
        for run in history.runs.get_mut(&container.name).into_iter().flatten() {
            let (Stage::Exited(exit, _), Some(log)) = (&mut run.stage, &run.log) else { continue };
            let mut words = end_of_file(&log.with_extension(EXTENSION)).unwrap_or_default();
            let falls_back = container.termination_message_policy == MessagePolicy::FallbackToLogsOnError;
            if words.is_empty() && falls_back && exit.exit_code != 0 {
                words = end_of_log(log).await.unwrap_or_default();
            }
            if !words.is_empty() {
                exit.message += if exit.message.is_empty() { "" } else { ": " };
                exit.message += &String::from_utf8_lossy(&words);
            }
        }
    }
}

fn end_of_file(path: &Path) -> std::io::Result<Vec<u8>> {
    let file = std::fs::File::open(path)?;
    let length = file.metadata()?.len();
    let mut end = vec![0; length.min(MAX_BYTES) as usize];
    file.read_exact_at(&mut end, length.saturating_sub(MAX_BYTES))?;
    Ok(end)
}

async fn end_of_log(path: &Path) -> std::io::Result<Vec<u8>> {
    let reader = Reader::open(path, Selection { tail_lines: Some(MAX_LOG_LINES), ..Selection::default() }).await?;
    let keep_end = async |mut end: Vec<u8>, chunk: Vec<u8>| {
        end.extend(chunk);
        Ok(end.split_off(end.len().saturating_sub(MAX_LOG_BYTES)))
    };
    reader.into_stream().try_fold(Vec::new(), keep_end).await
}
