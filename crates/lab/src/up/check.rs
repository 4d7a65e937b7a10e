//! Finds out, before anything starts, whether this machine can run the cluster.

use anyhow::Result;
use skiff_network::Netlink;

use super::Up;
use crate::processes::INIT;
use crate::settings::Place;
use crate::user::User;
use crate::{checks, kubeconfig, problem};

impl Up {
    /// Settles the uplink and the snapshotter too. Gives notes for the user, which may be empty.
    pub(super) async fn check_machine(&mut self) -> Result<String> {
        if let Some(path) = &self.kubeconfig {
            kubeconfig::check(path)?;
            self.settings.kubeconfigs.insert(path.clone());
        }
        checks::open_files(&self.settings)?;
        if !self.settings.needs_root() {
            return checks::disk(&self.cluster.at("."), &self.cluster.path, 0).map(|()| String::new());
        }
        let is_first_real = !self.before.as_ref().is_some_and(|before| before.needs_root());
        if is_first_real && self.before.is_some() && (!User::current().is_root() || self.settings.subnets.is_none()) {
            return Err(problem(
                format!(
                    "the cluster {} was made without root or for simulated nodes, and cannot gain real ones",
                    self.cluster.name
                ),
                "add one with `--runtime sim`, or make a new cluster with a real node in it",
            ));
        }

        let (mut notes, routes) = (String::new(), Netlink::open()?.destinations().await?);
        if self.settings.place == Place::Hub && (self.is_whole || is_first_real) {
            let has_way_out = checks::has_default_route(&routes);
            self.settings.uplink = has_way_out && !self.settings.offline;
            if !has_way_out && !self.settings.offline {
                notes += "; it has no default route, so nodes are offline";
            }
        }
        checks::programs(&self.settings)?;
        checks::root()?;
        checks::shared_folders(&self.settings)?;
        let running = self.cluster.processes()?.iter().filter(|process| process.is(INIT)).count();
        let to_start = self.settings.real_nodes().filter(|node| node.has_power()).count().saturating_sub(running);
        checks::disk(&self.cluster.at("."), &self.cluster.path, to_start)?;
        checks::inotify(to_start)?;
        if is_first_real {
            self.settings.copies_layers = !checks::holds_overlays(&self.cluster.at("."))?;
        }
        if self.settings.copies_layers {
            notes += "; SKIFF_HOME cannot hold overlays, so each container gets a copy of its image";
        }
        if let (Place::Hub, Some(subnets)) = (self.settings.place, self.settings.subnets) {
            checks::own_subnets(subnets, &self.cluster.id, &routes)?;
        }
        Ok(notes)
    }
}
