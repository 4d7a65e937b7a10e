//! Makes the kernel forget UDP flows that lead to the wrong place.
//!
//! Only a flow's first packet meets the rules, and UDP has no end. A client that keeps sending from one port would
//! otherwise stay with an endpoint that is long gone.

use std::io;

use skiff_model::service::Protocol;
use tokio::process::Command;

use super::{Change, Front};

/// `was_unknown` is for the first pass, which cannot know what has gone since the rules were last kept.
pub async fn forget_stale_flows(changes: &[Change], was_unknown: bool) -> io::Result<()> {
    for filter in stale_flows(changes, was_unknown) {
        forget(&filter).await?;
    }
    Ok(())
}

/// Each as options of the program `conntrack`.
fn stale_flows(changes: &[Change], was_unknown: bool) -> Vec<Vec<String>> {
    let mut udp = changes.iter().filter(|change| change.front.protocol == Protocol::Udp);
    if was_unknown {
        return Vec::from_iter(udp.next().map(|_| vec!["--dst-nat".into()]));
    }
    let mut filters = Vec::new();
    for Change { front: Front { address, port, .. }, old, new } in udp {
        let is_gone = |to: &&_| !new.as_ref().is_some_and(|new| new.endpoints.contains(*to));
        let gone = old.iter().flat_map(|old| &old.endpoints).filter(is_gone).map(|to| to.ip());
        // A flow from before the front had rules was never redirected, so its answers are expected from the front.
        for answerer in gone.chain(old.is_none().then_some(address)) {
            filters.push(vec![
                format!("--orig-dst={address}"),
                format!("--orig-port-dst={port}"),
                format!("--reply-src={answerer}"),
            ]);
        }
    }
    filters
}

async fn forget(filter: &[String]) -> io::Result<()> {
    let mut conntrack = Command::from(crate::programs::administering("conntrack"));
    conntrack.args(["--delete", "--proto", "udp"]).args(filter);
    // It also fails when there is no such flow, which is the usual case.
    conntrack.status().await.map(drop).map_err(|error| io::Error::other(format!("cannot run conntrack: {error}")))
}
