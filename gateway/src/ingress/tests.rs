use serde_json::{Value, from_value};

use super::*;

fn ingress(spec: Value) -> Arc<Ingress> {
    Arc::new(from_value(json!({"metadata": {}, "spec": spec})).unwrap())
}

fn to(service: &str) -> Value {
    json!({"service": {"name": service, "port": {"number": 80}}})
}

fn rule(host: &str, paths: &[(&str, &str, &str)]) -> Value {
    let paths: Value = paths
        .iter()
        .map(|(kind, path, service)| json!({"pathType": kind, "path": path, "backend": to(service)}))
        .collect();
    json!({"host": host, "http": {"paths": paths}})
}

#[test]
fn the_most_exact_host_and_then_the_longest_path_wins() {
    let shop =
        rule("shop.example", &[("Prefix", "/a/", "prefix"), ("Exact", "/a", "exact"), ("Prefix", "/a/b", "longer")]);
    let rules = json!([rule("*.example", &[("Prefix", "/w", "wildcard")]), shop]);
    let routes = Routes::new(vec![ingress(json!({"rules": rules, "defaultBackend": to("default")}))]);
    for (host, path, service) in [
        ("shop.example", "/a", "exact"),
        ("SHOP.example.", "/a/", "prefix"),
        ("shop.example", "/a/bc", "prefix"),
        ("shop.example", "/a/b/c", "longer"),
        ("shop.example", "/ab", "default"),
        ("other.example", "/w", "wildcard"),
        ("two.labels.example", "/w", "default"),
    ] {
        assert_eq!(&*routes.target(host, path).unwrap().service.name, service, "{host}{path}");
    }
}

#[test]
fn an_ingress_goes_to_a_users_controller_by_its_class_or_by_their_default() {
    let class = |name: &str, controller: &str, is_default: bool| {
        let metadata = json!({"name": name, "annotations": {"ingressclass.kubernetes.io/is-default-class": is_default.to_string()}});
        Arc::new(from_value(json!({"metadata": metadata, "spec": {"controller": controller}})).unwrap())
    };
    let verdicts = |theirs_is_default| {
        let classes = [class("skiff", CONTROLLER, false), class("nginx", "k8s.io/ingress-nginx", theirs_is_default)];
        [json!("skiff"), json!("nginx"), json!("unknown"), Value::Null]
            .map(|name| is_ours(&ingress(json!({"ingressClassName": name})), &classes))
    };
    assert_eq!(verdicts(false), [true, false, false, true]);
    assert_eq!(verdicts(true), [true, false, false, false]);
}
