use super::*;

#[test]
fn dig_finds_each_kind_of_name_over_udp_and_tcp_and_garbage_harms_nothing() {
    let host = guarded_host(1);
    let member =
        with(pod("db-0", "node-1", json!({"app": "db"})), json!({"spec": {"hostname": "db-0", "subdomain": "db"}}));
    let alias = json!({"type": "ExternalName", "externalName": "web.default.svc.cluster.local", "selector": null});
    let many: Value = (1..=100).map(|last| json!({"ip": format!("192.0.2.{last}")})).collect();
    apply(
        &host,
        [
            member,
            service("web", "db", json!({})),
            service("db", "db", json!({"clusterIP": "None"})),
            service("alias", "", alias),
            service("many", "", json!({"clusterIP": "None", "selector": null})),
            json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "many"}, "subsets": [{"addresses": many}]}),
        ],
    );
    let (service, pod) = (field(&host, "service/web", ".spec.clusterIP"), field(&host, "pod/db-0", ".status.podIP"));
    let server = field(&host, "-n kube-system service/kube-dns", ".spec.clusterIP");
    host.run(&format!("printf 'not a question' >/dev/udp/{server}/53; printf '\\0\\3bad' >/dev/tcp/{server}/53"));

    for (question, answer) in [
        ("web", service.clone()),
        ("db-0.db", pod.clone()),
        ("SRV _http._tcp.db", "0 100 8080 db-0.db.default.svc.cluster.local.".into()),
        ("alias", format!("web.default.svc.cluster.local. {service}")),
        (&format!("-x {pod}"), "db-0.db.default.svc.cluster.local.".into()),
        ("AAAA web.default.svc.cluster.local.", String::new()),
    ] {
        for transport in ["+notcp", "+tcp"] {
            host.until(&inside("db-0", &format!("dig +search +short {transport} {question} | xargs")), &answer);
        }
    }
    let from_host = |options| format!("dig @{server} {options}");
    host.until(&from_host("+short +noedns many.default.svc.cluster.local | grep -c ^192"), "100");
    host.run(&from_host("+ignore +noedns many.default.svc.cluster.local | grep -w tc"));
    host.run(&from_host("example.com | grep NXDOMAIN"));
}
