//! The nftables script for some changes: a pure function.
//!
//! A new connection costs two look-ups, however many Services there are. The map `fronts` sends it to the chain
//! `pick-N`, where N is its number of endpoints, and that chain looks up the front and a random number below N in its
//! own map. Only a front with session affinity or source ranges needs a chain to itself.

use std::net::SocketAddrV4;

use super::fronts::{Backing, Front, Place};
use super::{Change, Observed, Pickers};
use crate::HOST_LINK;
use crate::nft::{set_of, without_table};

const TABLE: &str = "ip skiff-services";
const FRONT: &str = "ip daddr . meta l4proto . th dport";
const MASQUERADE_MARK: &str = "0x4000";

/// Also gives the pickers that will be there after it.
pub fn write(Observed { place, pickers, changes, wanted }: &Observed) -> (String, Pickers) {
    let mut script = Script(match pickers {
        Some(_) => String::new(),
        None if *wanted == 0 => without_table(TABLE),
        None => without_table(TABLE) + &frame(place),
    });
    let before = pickers.clone().unwrap_or_default();
    let mut after = before.clone();
    for Change { old, new, .. } in changes {
        old.as_deref().and_then(picker).inspect(|&size| *after.entry(size).or_default() -= 1);
        new.as_deref().and_then(picker).inspect(|&size| *after.entry(size).or_default() += 1);
    }
    after.retain(|_, users| *users > 0);

    after.keys().filter(|size| !before.contains_key(size)).for_each(|&size| script.add_picker(size));
    for Change { front, old, new } in changes {
        old.as_deref().inspect(|old| script.remove(front, old, new.as_deref()));
        new.as_deref().inspect(|new| script.add(front, new));
    }
    for size in before.keys().filter(|size| !after.contains_key(size)) {
        script.line("delete chain", format!("pick-{size}"));
        script.line("delete map", format!("endpoints-{size}"));
    }
    (script.0, after)
}

fn frame(place: &Place) -> String {
    // Whoever reaches itself through a Service must not see its own address, or it would answer past these rules.
    let hairpin = match place {
        Place::Node { pods, .. } => {
            set_of(pods.hosts().map(|pod| format!("{pod} . {pod}"))).map(|pairs| format!("ip saddr . ip daddr {pairs}"))
        }
        Place::Hub => Some(format!("oifname {HOST_LINK}")),
    };
    let hairpin = hairpin.map(|going_back| format!("ct status dnat {going_back} masquerade")).unwrap_or_default();
    format!(
        "table {TABLE} {{
            map fronts {{ type ipv4_addr . inet_proto . inet_service : verdict; }}
            set masqueraded {{ type ipv4_addr . inet_proto . inet_service; }}
            chain refuse {{ meta l4proto tcp reject with tcp reset; reject; }}
            chain services {{
                {FRONT} @masqueraded meta mark set meta mark | {MASQUERADE_MARK}
                {FRONT} vmap @fronts
            }}
            chain prerouting {{ type nat hook prerouting priority -100; jump services; }}
            chain output {{ type nat hook output priority -100; jump services; }}
            chain postrouting {{
                type nat hook postrouting priority 100
                meta mark & {MASQUERADE_MARK} != 0 masquerade
                {hairpin}
            }}
        }}\n"
    )
}

/// The number of endpoints, if the shared chain for that number picks among them.
fn picker(backing: &Backing) -> Option<usize> {
    Some(backing.endpoints.len()).filter(|&size| size > 0 && backing.affinity_seconds.is_none())
}

fn has_own_chain(backing: &Backing) -> bool {
    backing.affinity_seconds.is_some() || backing.sources.is_some()
}

struct Script(String);

impl Script {
    fn add_picker(&mut self, size: usize) {
        // The map and its rule go together: nft 1.0.6 cannot add such a rule for a map that exists already.
        let key = format!("{FRONT} . numgen random mod {size}");
        self.0 += &format!(
            "table {TABLE} {{
                map endpoints-{size} {{ typeof {key} : ip daddr . th dport; }}
                chain pick-{size} {{ meta l4proto {{ tcp, udp, sctp }} dnat ip to {key} map @endpoints-{size}; }}
            }}\n"
        );
    }

    fn add(&mut self, front: &Front, backing: &Backing) {
        let mut next = picker(backing).map_or("refuse".into(), |size| format!("pick-{size}"));
        if let Some(size) = picker(backing) {
            let entry =
                |(index, to): (_, &SocketAddrV4)| format!("{} . {index} : {} . {}", key(front), to.ip(), to.port());
            self.elements("add", &format!("endpoints-{size}"), backing.endpoints.iter().enumerate().map(entry));
        }
        if has_own_chain(backing) {
            next = self.add_own_chain(front, backing, &next);
        }
        self.elements("add", "fronts", [format!("{} : goto {next}", key(front))]);
        self.elements("add", "masqueraded", backing.masquerade.then(|| key(front)));
    }

    /// Each endpoint has a set of the clients that stay with it.
    fn add_own_chain(&mut self, front: &Front, backing: &Backing, next: &str) -> String {
        let chain = chain_of(front);
        self.line("add chain", &chain);
        let mut rules =
            Vec::from_iter(backing.sources.as_ref().map(|sources| match set_of(ipnet::Ipv4Net::aggregate(sources)) {
                Some(allowed) => format!("ip saddr != {allowed} drop"),
                None => "drop".into(),
            }));
        if let Some(seconds) = backing.affinity_seconds {
            let stay = |to| {
                let clients = clients_of(front, to);
                format!(
                    "update @{clients} {{ ip saddr timeout {seconds}s }} meta l4proto {} dnat to {to}",
                    front.protocol
                )
            };
            for to in &backing.endpoints {
                self.line(
                    "add set",
                    format!("{} {{ type ipv4_addr; flags dynamic, timeout; }}", clients_of(front, to)),
                );
                rules.push(format!("ip saddr @{} {}", clients_of(front, to), stay(to)));
            }
            let left = (1..=backing.endpoints.len()).rev();
            rules.extend(
                backing
                    .endpoints
                    .iter()
                    .zip(left)
                    .map(|(to, left)| format!("numgen random mod {left} == 0 {}", stay(to))),
            );
        }
        rules
            .into_iter()
            .chain([format!("goto {next}")])
            .for_each(|rule| self.line("add rule", format!("{chain} {rule}")));
        chain
    }

    /// The clients of an endpoint that is also in `new` stay with it.
    fn remove(&mut self, front: &Front, old: &Backing, new: Option<&Backing>) {
        self.elements("delete", "fronts", [key(front)]);
        self.elements("delete", "masqueraded", old.masquerade.then(|| key(front)));
        if let Some(size) = picker(old) {
            self.elements(
                "delete",
                &format!("endpoints-{size}"),
                (0..size).map(|index| format!("{} . {index}", key(front))),
            );
        }
        if has_own_chain(old) {
            self.line("flush chain", chain_of(front));
            if !new.is_some_and(has_own_chain) {
                self.line("delete chain", chain_of(front));
            }
        }
        let stays = |to| new.is_some_and(|new| new.affinity_seconds.is_some() && new.endpoints.contains(to));
        for to in old.endpoints.iter().filter(|to| old.affinity_seconds.is_some() && !stays(to)) {
            self.line("delete set", clients_of(front, to));
        }
    }

    fn elements(&mut self, verb: &str, set: &str, elements: impl IntoIterator<Item = String>) {
        set_of(elements).inspect(|elements| self.line(&format!("{verb} element"), format!("{set} {elements}")));
    }

    fn line(&mut self, command: &str, rest: impl std::fmt::Display) {
        self.0 += &format!("{command} {TABLE} {rest}\n");
    }
}

fn key(Front { address, protocol, port }: &Front) -> String {
    format!("{address} . {protocol} . {port}")
}

fn chain_of(Front { address, protocol, port }: &Front) -> String {
    format!("{protocol}-{address}-{port}")
}

fn clients_of(front: &Front, endpoint: &SocketAddrV4) -> String {
    format!("{}-to-{}-{}", chain_of(front), endpoint.ip(), endpoint.port())
}
