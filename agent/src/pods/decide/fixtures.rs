//! Decides on a pod's volumes, cgroup and host ports. Each is installed anew whenever it should be different.

use skiff_control::Event;
use skiff_model::after;
use skiff_network::host_ports::HostPort;

use super::Planner;
use crate::pod::{Pod, Port};
use crate::pods::efforts::Slot;
use crate::pods::fixture::Fixture;
use crate::pods::history::Sandbox;
use crate::pods::work::Work;
use crate::pods::{Observed, cgroup, volumes};

impl Planner<'_> {
    /// True if every volume can be mounted. One whose source has since gone keeps what it holds.
    pub(super) fn keep_volumes(&mut self, pod: &Pod) -> bool {
        let Observed { objects, efforts, machine, .. } = self.observed;
        let Some(objects) = objects else { return false };
        let mut all_are_there = true;
        for volume in pod.spec.mounted_volumes() {
            let (name, slot) = (&volume.name, Slot::Volume(volume.name.clone()));
            all_are_there &= efforts.of(&slot).installed.is_some();
            match volumes::contents(pod, volume, objects, machine) {
                Ok(contents) => _ = self.keep(slot, Fixture::Volume(name.clone(), contents)),
                Err(why) => self.plan.record(Event::warning(pod, "FailedMount", volumes::failure(name, &why))),
            }
        }
        all_are_there
    }

    pub(super) fn keep_cgroup(&mut self, pod: &Pod) -> bool {
        let Observed { history, machine, .. } = self.observed;
        let attempt = history.sandbox().map_or(0, |sandbox| sandbox.attempt);
        self.keep(Slot::Cgroup, Fixture::Cgroup(attempt, cgroup::limits(&pod.spec, history, machine)))
    }

    pub(super) fn keep_host_ports(&mut self, pod: &Pod, sandbox: &Sandbox) -> bool {
        let opening = |port: &Port| {
            let address = if port.host_ip.is_empty() { Ok([0; 4].into()) } else { port.host_ip.parse() };
            Some(HostPort {
                address: address.ok()?,
                port: port.host_port,
                protocol: port.protocol,
                target: port.container_port,
            })
        };
        let ports: Vec<_> = pod.spec.host_ports().filter_map(opening).collect();
        match sandbox.address.as_ref().and_then(|address| address.parse().ok()) {
            Some(address) if !ports.is_empty() && !pod.spec.host_network => {
                self.keep(Slot::Ports, Fixture::Ports(address, ports))
            }
            _ => true,
        }
    }

    /// True if it is as it should be.
    fn keep(&mut self, slot: Slot, fixture: Fixture) -> bool {
        let installed = self.observed.efforts.of(&slot).installed.filter(|(digest, _)| *digest == fixture.digest());
        let renewal = installed.zip(fixture.good_for_seconds()).map(|((_, at), seconds)| after(at, seconds));
        if installed.is_none() {
            self.ask(slot, Work::Install(fixture.into()), "it is not as the pod wants it");
        } else if renewal.is_some_and(|time| self.plan.is_due(time, self.now)) {
            self.ask(slot, Work::Install(fixture.into()), "its token is getting old");
        }
        installed.is_some()
    }
}
