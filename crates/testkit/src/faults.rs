//! Breaking a cluster on purpose. `--notice-seconds` and `--evict-seconds` shorten the wait for its reaction.

use crate::{Cluster, Result};

impl Cluster {
    /// Returns its name when it is Ready.
    pub async fn add_node(&self) -> Result<String> {
        Ok(self.skiff(["node", "add"]).await?.trim().into())
    }

    /// With all that is on its disk.
    pub async fn remove_node(&self, node: &str) -> Result<()> {
        self.skiff(["node", "rm", "--force", node]).await.map(drop)
    }

    /// A power cut.
    pub async fn stop_node(&self, node: &str) -> Result<()> {
        self.skiff(["node", "stop", node]).await.map(drop)
    }

    /// Returns when it is Ready.
    pub async fn start_node(&self, node: &str) -> Result<()> {
        self.skiff(["node", "start", node]).await.map(drop)
    }

    /// Cuts a node off from everything. Its containers run on.
    pub async fn partition(&self, node: &str) -> Result<()> {
        self.skiff(["node", "partition", node]).await.map(drop)
    }

    /// Cuts a node off from the API server alone, so that its pods go on serving.
    pub async fn partition_from_control_plane(&self, node: &str) -> Result<()> {
        self.skiff(["node", "partition", "--from", "control-plane", node]).await.map(drop)
    }

    pub async fn heal(&self, node: &str) -> Result<()> {
        self.skiff(["node", "heal", node]).await.map(drop)
    }

    /// Kills a component such as `apiserver`, or `agent` on every node, and returns when it has been started again.
    pub async fn restart(&self, component: &str) -> Result<()> {
        self.skiff(["restart", component]).await.map(drop)
    }

    /// Saves the objects and the volumes' data, in place of any snapshot of that name.
    pub async fn save(&self, snapshot: &str) -> Result<()> {
        self.skiff(["snapshot", "save", "--force", snapshot]).await.map(drop)
    }

    /// Clients go on working afterwards, and their watches start over.
    pub async fn restore(&self, snapshot: &str) -> Result<()> {
        self.skiff(["snapshot", "restore", snapshot]).await.map(drop)
    }
}
