//! Changes to nftables. A script is one transaction: packets meet the rules before it or after it, never between.
//!
//! Scripts are made of addresses, numbers and names that we derive from those. No text of a user's is ever in one.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::Stdio;

use crate::programs::administering;

pub async fn run(script: impl AsRef<str> + Send + 'static) -> io::Result<()> {
    tokio::task::spawn_blocking(move || run_blocking(script.as_ref())).await?
}

pub fn run_blocking(script: &str) -> io::Result<()> {
    let mut nft = administering("nft");
    nft.args(["--file", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut child = nft.spawn().map_err(|error| io::Error::other(format!("cannot run nft: {error}")))?;
    child.stdin.take().map(|mut input| writeln!(input, "{script}")).transpose()?;
    let output = child.wait_with_output()?;
    let complaint = || String::from_utf8_lossy(&output.stderr).lines().take(3).collect::<Vec<_>>().join("\n");
    if output.status.success() { Ok(()) } else { Err(io::Error::other(format!("nft: {}", complaint()))) }
}

/// Removes a table, whether or not it is there.
pub fn without_table(table: &str) -> String {
    format!("add table {table}\ndelete table {table}\n")
}

/// `{ a, b }`. nft has no way to write an empty one.
pub fn set_of(elements: impl IntoIterator<Item: Display>) -> Option<String> {
    let elements: Vec<_> = elements.into_iter().map(|element| element.to_string()).collect();
    (!elements.is_empty()).then(|| format!("{{ {} }}", elements.join(", ")))
}
