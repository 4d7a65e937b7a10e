use std::collections::BTreeSet;

use hickory_proto::rr::{Name, RecordType};
use serde_json::{from_value, json};
use skiff_model::Key;
use skiff_model::endpoints::EndpointSlice;
use skiff_model::service::Service;

use super::directory::Lookup;
use super::*;

/// In the namespace `shop`: `web` at 10.0.224.5; the headless `db`, of which 10.0.1.4 is not ready; and three aliases.
struct Shop;

impl Lookup for Shop {
    fn service(&self, key: &Key) -> Option<Arc<Service>> {
        let ports = json!([{"name": "main", "port": 80, "targetPort": 8080}]);
        let alias = |to| json!({"type": "ExternalName", "externalName": to});
        let spec = match &*key.name {
            _ if &*key.namespace != "shop" => return None,
            "web" => json!({"clusterIP": "10.0.224.5", "ports": ports}),
            "db" => json!({"clusterIP": "None", "ports": ports}),
            "near" => alias("web.shop.svc.cluster.local"),
            "far" => alias("example.com"),
            "circle" => alias("circle.shop.svc.cluster.local."),
            _ => return None,
        };
        from_value::<Service>(json!({"metadata": {"namespace": "shop", "name": key.name}, "spec": spec}))
            .ok()
            .map(Arc::new)
    }

    fn slices(&self, _: &Key) -> Vec<Arc<EndpointSlice>> {
        let endpoints = json!([{"addresses": ["10.0.1.2"], "hostname": "db-0"}, {"addresses": ["10.0.1.3"]},
            {"addresses": ["10.0.1.4"], "conditions": {"ready": false}}, {"addresses": ["fd00::1"], "hostname": "db-0"}]);
        vec![Arc::new(from_value(json!({"ports": [{"name": "main", "port": 8080}], "endpoints": endpoints})).unwrap())]
    }

    fn has_services(&self, namespace: &str) -> bool {
        namespace == "shop"
    }

    fn services_at(&self, address: Ipv4Addr) -> BTreeSet<Key> {
        [Key::new("shop", if address.octets()[2] == 224 { "web" } else { "db" })].into()
    }
}

/// The records' data, or else the response code, and then what would be asked upstream.
fn ask(record_type: RecordType, name: &str) -> String {
    let name = Name::from_ascii(name.replace('~', "shop.svc.cluster.local.")).unwrap();
    let answer = zone::answer(&Query::query(name, record_type), &Shop);
    let mut words: Vec<_> = answer.records.iter().map(|record| record.data.to_string()).collect();
    words.extend(answer.open.map(|query| format!("ask {}", query.name)));
    if words.is_empty() {
        format!("{:?}", answer.code)
    } else {
        words.join(", ").replace("shop.svc.cluster.local.", "~")
    }
}

#[test]
fn each_kind_of_name_has_its_records() {
    use RecordType::*;
    for (record_type, name, wanted) in [
        (A, "WEB.~", "10.0.224.5"),
        (A, "db.~", "10.0.1.2, 10.0.1.3"),
        (A, "db-0.db.~", "10.0.1.2"),
        (AAAA, "db-0.db.~", "fd00::1"),
        (A, "10-0-1-3.db.~", "10.0.1.3"),
        (A, "10-0-9-9.shop.pod.cluster.local.", "10.0.9.9"),
        (SRV, "_main._tcp.web.~", "0 100 80 web.~"),
        (SRV, "_main._tcp.db.~", "0 100 8080 db-0.db.~, 0 100 8080 10-0-1-3.db.~, 0 100 8080 db-0.db.~"),
        (PTR, "5.224.0.10.in-addr.arpa.", "web.~"),
        (PTR, "2.1.0.10.in-addr.arpa.", "db-0.db.~"),
        (A, "near.~", "web.~, 10.0.224.5"),
        (A, "far.~", "example.com., ask example.com."),
        (CNAME, "far.~", "example.com."),
        (TXT, "dns-version.cluster.local.", "1.1.0"),
    ] {
        assert_eq!(ask(record_type, name), wanted, "{record_type} {name}");
    }
}

#[test]
fn a_name_without_the_type_differs_from_no_name_and_only_foreign_names_go_upstream() {
    use RecordType::*;
    for (record_type, name, wanted) in [
        (AAAA, "web.~", "NoError"),
        (A, "~", "NoError"),
        (A, "none.~", "NXDomain"),
        (A, "10-0-1-4.db.~", "NXDomain"),
        (SRV, "_main._udp.web.~", "NXDomain"),
        (A, "example.com.cluster.local.", "NXDomain"),
        (A, "circle.~", "ServFail"),
        (A, "example.com.", "ask example.com."),
    ] {
        assert_eq!(ask(record_type, name), wanted, "{record_type} {name}");
    }
}
