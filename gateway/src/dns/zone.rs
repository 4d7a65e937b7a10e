//! The names under `cluster.local`, and the addresses that lead back to them, to the Kubernetes DNS specification.

use std::net::{IpAddr, Ipv4Addr};

use hickory_proto::op::{Query, ResponseCode};
use hickory_proto::rr::rdata::{CNAME, PTR, SOA, SRV, TXT};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use skiff_model::Key;
use skiff_model::endpoints::{Endpoint, EndpointSlice};
use skiff_model::service::{Service, ServicePort, ServiceType};

use super::directory::Lookup;

/// In seconds, for "no such name" too.
const TTL: u32 = 5;
/// ExternalNames may point at one another, even in a circle.
const MOST_ALIASES: usize = 8;

#[derive(Default)]
pub struct Answer {
    pub code: ResponseCode,
    pub records: Vec<Record>,
    pub additional: Vec<Record>,
    pub authority: Vec<Record>,
    /// What is left to ask upstream, about a name that is not ours.
    pub open: Option<Query>,
}

enum Found {
    /// Of every type. A name that only has others below it has none.
    Data(Vec<RData>),
    Nothing,
    NotOurs,
}

pub fn answer(query: &Query, directory: &impl Lookup) -> Answer {
    let (mut answer, mut name) = (Answer::default(), query.name.clone());
    for _ in 0..MOST_ALIASES {
        let data = match find(&name, query.query_type, directory) {
            Found::NotOurs => return Answer { open: Some(Query::query(name, query.query_type)), ..answer },
            Found::Nothing => {
                return Answer { code: ResponseCode::NXDomain, authority: vec![start_of_authority()], ..answer };
            }
            Found::Data(data) => data,
        };
        let record = |data: RData| Record::from_rdata(name.clone(), TTL, data);
        if let ([RData::CNAME(CNAME(target))], false) = (&data[..], query.query_type == RecordType::CNAME) {
            answer.records.push(record(data[0].clone()));
            name = target.clone();
            continue;
        }
        let is_asked = |data: &RData| query.query_type == RecordType::ANY || data.record_type() == query.query_type;
        let asked: Vec<_> = data.into_iter().filter(is_asked).collect();
        answer.authority.extend(asked.is_empty().then(start_of_authority));
        for data in &asked {
            if let RData::SRV(SRV { target, .. }) = data {
                answer.additional.extend(self::answer(&Query::query(target.clone(), RecordType::A), directory).records);
            }
        }
        answer.records.extend(asked.into_iter().map(record));
        return answer;
    }
    Answer { code: ResponseCode::ServFail, ..Answer::default() }
}

fn find(name: &Name, asked: RecordType, directory: &impl Lookup) -> Found {
    let labels: Vec<_> = name.iter().map(|label| String::from_utf8_lossy(label).to_ascii_lowercase()).collect();
    let labels: Vec<_> = labels.iter().map(String::as_str).collect();
    let data = match labels[..] {
        [d, c, b, a, "in-addr", "arpa"] => {
            let names = [a, b, c, d].join(".").parse().map(|address| names_of(address, directory)).unwrap_or_default();
            return if names.is_empty() {
                Found::NotOurs
            } else {
                Found::Data(names.into_iter().map(|name| RData::PTR(PTR(name))).collect())
            };
        }
        ["cluster", "local"] => Some(vec![start_of_authority().data]),
        ["dns-version", "cluster", "local"] => {
            TXT::try_new(["1.1.0".as_bytes()].into_iter()).ok().map(|text| vec![RData::TXT(text)])
        }
        ["svc" | "pod", "cluster", "local"] => Some(vec![]),
        [namespace, "svc" | "pod", "cluster", "local"] => directory.has_services(namespace).then(Vec::new),
        [dashed, _, "pod", "cluster", "local"] => {
            dashed.replace('-', ".").parse::<Ipv4Addr>().ok().map(|address| vec![address_data(address.into())])
        }
        [ref inner @ .., service, namespace, "svc", "cluster", "local"] => directory
            .service(&Key::new(namespace, service))
            .and_then(|service| under_service(&service, inner, asked, directory)),
        [.., "cluster", "local"] => None,
        _ => return Found::NotOurs,
    };
    data.map_or(Found::Nothing, Found::Data)
}

/// `inner` are the labels before the Service's own name.
fn under_service(service: &Service, inner: &[&str], asked: RecordType, directory: &impl Lookup) -> Option<Vec<RData>> {
    if service.spec.r#type == ServiceType::ExternalName {
        let target = Name::from_ascii(format!("{}.", service.spec.external_name.trim_end_matches('.'))).ok()?;
        return inner.is_empty().then(|| vec![RData::CNAME(CNAME(target))]);
    }
    let slices = || directory.slices(&service.metadata.key());
    let addresses_of = |host: Option<&str>| {
        let slices = slices();
        let members = slices
            .iter()
            .flat_map(|slice| ready(slice))
            .filter(|endpoint| host.is_none_or(|host| host_of(endpoint) == host));
        let addresses: std::collections::BTreeSet<IpAddr> =
            members.filter_map(|endpoint| endpoint.addresses.first()?.parse().ok()).collect();
        addresses.into_iter().map(address_data).collect::<Vec<_>>()
    };
    let locations = |wanted: &dyn Fn(&ServicePort) -> bool| {
        let (ports, slices) = (service.spec.ports.iter().filter(|port| wanted(port)), slices());
        ports.flat_map(|port| locations(service, port, &slices)).collect::<Vec<_>>()
    };
    let protocol = |port: &ServicePort| format!("_{}", port.protocol);
    let data = match (inner, service.address()) {
        ([], _) if asked == RecordType::SRV => return Some(locations(&|_| true)),
        ([], Some(address)) => vec![address_data(address.into())],
        ([], None) => addresses_of(None),
        ([name, over], _) => locations(&|port| name.strip_prefix('_') == Some(&port.name) && protocol(port) == *over),
        ([over], _) if service.spec.ports.iter().any(|port| protocol(port) == *over) => return Some(vec![]),
        ([host], _) => addresses_of(Some(host)),
        _ => vec![],
    };
    Some(data).filter(|data| !data.is_empty())
}

/// The SRV records of one port: the Service itself or, if it is headless, each of its endpoints.
fn locations(service: &Service, port: &ServicePort, slices: &[std::sync::Arc<EndpointSlice>]) -> Vec<RData> {
    let at = |host: Option<&str>, number| {
        Some(RData::SRV(SRV::new(0, 100, number, name_of(&service.metadata.key(), host)?)))
    };
    if !service.is_headless() {
        return Vec::from_iter(at(None, port.port));
    }
    let numbered = slices.iter().filter_map(|slice| Some((slice, slice.port(&port.name, port.protocol)?)));
    numbered
        .flat_map(|(slice, number)| ready(slice).filter_map(move |endpoint| at(Some(&host_of(endpoint)), number)))
        .collect()
}

fn names_of(address: Ipv4Addr, directory: &impl Lookup) -> Vec<Name> {
    let name_in = |key: Key| match directory.service(&key)?.address() {
        Some(own) if own == address => name_of(&key, None),
        own => {
            let slices = directory.slices(&key);
            let endpoint =
                slices.iter().flat_map(|slice| ready(slice)).find(|endpoint| endpoint.address() == Some(address))?;
            // A pod behind an ordinary Service has no name of its own there.
            (own.is_none() || endpoint.hostname.is_some()).then(|| name_of(&key, Some(&host_of(endpoint))))?
        }
    };
    directory.services_at(address).into_iter().filter_map(name_in).collect()
}

fn ready(slice: &EndpointSlice) -> impl Iterator<Item = &Endpoint> {
    slice.endpoints.iter().filter(|endpoint| endpoint.is_ready())
}

fn host_of(endpoint: &Endpoint) -> String {
    endpoint.hostname.clone().unwrap_or_else(|| {
        endpoint.addresses.first().map(|address| address.replace(['.', ':'], "-")).unwrap_or_default()
    })
}

fn name_of(service: &Key, host: Option<&str>) -> Option<Name> {
    let labels = host.into_iter().chain([&*service.name, &service.namespace, "svc", "cluster", "local"]);
    Name::from_labels(labels.map(str::as_bytes)).ok()
}

fn address_data(address: IpAddr) -> RData {
    match address {
        IpAddr::V4(address) => RData::A(address.into()),
        IpAddr::V6(address) => RData::AAAA(address.into()),
    }
}

/// It tells resolvers for how long they may remember that a name is not there.
fn start_of_authority() -> Record {
    static RECORD: std::sync::LazyLock<Record> = std::sync::LazyLock::new(|| {
        let name = |text| Name::from_ascii(text).expect("it is a valid name");
        let data = SOA::new(
            name("kube-dns.kube-system.svc.cluster.local."),
            name("hostmaster.cluster.local."),
            1,
            7200,
            1800,
            86_400,
            TTL,
        );
        Record::from_rdata(name("cluster.local."), TTL, RData::SOA(data))
    });
    RECORD.clone()
}
