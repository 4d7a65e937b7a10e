//! Runs the `skiff` program on one cluster, and destroys that cluster in the end.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use tokio::io::AsyncWriteExt;

use crate::{Error, Result};

pub struct Program {
    cluster: String,
}

impl Program {
    pub fn for_cluster(cluster: String) -> Self {
        Self { cluster }
    }

    pub async fn run(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String> {
        Self::finish(self.command(words), b"").await
    }

    pub fn command(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let chosen = std::env::var("SKIFF").unwrap_or_default();
        let mut chosen = chosen.split_whitespace();
        let mut command = Command::new(chosen.next().unwrap_or("skiff"));
        // In a group of its own, so that what kills the test does not leave a cluster half made.
        command.args(chosen).args(["--name", &self.cluster]).args(words).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub async fn finish(command: Command, input: &[u8]) -> Result<String> {
        let line = format!("{command:?}").replace('"', "");
        let mut child = tokio::process::Command::from(command).spawn().map_err(|error| {
            Error(format!("cannot run `{line}`: {error}\n  help: install skiff, or set SKIFF to its path"))
        })?;
        let mut pipe = child.stdin.take();
        // If it does not read all, it has failed, and says why below.
        let feed = async move { pipe.as_mut()?.write_all(input).await.ok() };
        let output = tokio::join!(feed, child.wait_with_output()).1?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(Error(format!("`{line}` failed:\n{}", String::from_utf8_lossy(&output.stderr).trim_end()))),
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if let Some(output) = self.command(["destroy"]).output().ok().filter(|output| !output.status.success()) {
            eprintln!("cannot destroy the cluster {}: {}", self.cluster, String::from_utf8_lossy(&output.stderr));
        }
    }
}
