//! Brings what runs in line with the settings that can change meanwhile: the nodes, and the door for other machines.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use skiff_network::Subnets;
use tokio::task::spawn_local;

use super::{Duty, Supervisor, relay};
use crate::checks;
use crate::node::Node;
use crate::processes::{self, INIT};
use crate::settings::Door;
use crate::user::User;

#[derive(Default)]
pub struct Roster {
    /// The real ones that are on, by name.
    nodes: BTreeMap<String, (Node, Duty)>,
    door: Option<(Door, Duty)>,
    admits_machines: bool,
}

impl Roster {
    pub async fn follow_nodes(&mut self, supervisor: &'static Supervisor, nodes: Vec<Node>) -> Result<()> {
        supervisor.nodes.replace(nodes.clone());
        if supervisor.fleet.want(&nodes) {
            spawn_local(supervisor.simulated_nodes());
            if let Some(hub) = supervisor.hub.get() {
                // Simulated pods can be a Service's endpoints, and what is sent to them must not leave by the uplink.
                hub.links.refuse(Subnets::SIMULATED_PODS).await?;
            }
        }
        if !supervisor.settings.needs_root() {
            return Ok(());
        }
        if let Some(hub) = supervisor.hub.get() {
            hub.partition(&nodes).await?;
        }

        let on: Vec<_> = nodes.into_iter().filter(|node| node.is_real() && node.has_power()).collect();
        let names: BTreeSet<_> = on.iter().map(|node| node.name.clone()).collect();
        let running = processes::find(&supervisor.id, User::current().uid)?.into_iter().filter(|it| it.is(INIT));
        let mut inits: BTreeMap<_, _> = running.filter_map(|init| Some((init.role.node.clone()?, init))).collect();
        for (_, (node, duty)) in Vec::from_iter(self.nodes.extract_if(.., |name, _| !names.contains(name))) {
            supervisor.unplug(&node).await?;
            duty.end().await;
            supervisor.power_off(&node).await?;
        }
        for node in on {
            // One that outlived an earlier supervisor keeps its containers.
            let survivor = inits.remove(&node.name);
            let start = || (node.clone(), Duty::start(supervisor.real_node(node.clone(), survivor)));
            self.nodes.entry(node.name.clone()).or_insert_with(start);
        }
        Ok(())
    }

    pub async fn follow_door(&mut self, supervisor: &'static Supervisor, door: Option<Door>) -> Result<()> {
        if let Some((_, duty)) = self.door.take_if(|(open, _)| Some(*open) != door) {
            duty.end().await;
        }
        let (Some(door), Some(hub), None) = (door, supervisor.hub.get(), &self.door) else { return Ok(()) };
        if !std::mem::replace(&mut self.admits_machines, true) {
            supervisor.start_joins(hub);
        }
        if let Ok(time_left) = jiff::Timestamp::now().duration_until(door.until).try_into() {
            let server = supervisor.settings.server();
            let relay =
                relay::tcp(checks::listen((door.address, server.port()).into())?, relay::FEW, move || vec![server])?;
            self.door = Some((door, Duty::start(tokio::time::timeout(time_left, relay))));
        }
        Ok(())
    }
}
