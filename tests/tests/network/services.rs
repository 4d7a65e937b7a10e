use super::*;

fn two_servers_and_a_client() -> Host {
    let host = guarded_host(2);
    let web = || json!({"app": "web"});
    apply(&host, [pod("one", "node-1", web()), pod("two", "node-2", web()), pod("client", "node-1", json!({}))]);
    host
}

#[test]
fn every_kind_of_address_leads_to_the_endpoints_from_the_host_and_from_pods() {
    let host = two_servers_and_a_client();
    apply(&host, [service("web", "web", json!({"type": "LoadBalancer"}))]);
    host.run("kubectl wait service/web --for jsonpath='{.status.loadBalancer.ingress[0].ip}'");
    let [inner, outer, port] = [".spec.clusterIP", ".status.loadBalancer.ingress[0].ip", ".spec.ports[0].nodePort"]
        .map(|path| field(&host, "service/web", path));
    let node = field(&host, "node/node-2", ".status.addresses[0].address");
    for url in [&inner, &outer, &format!("{node}:{port}")] {
        host.until(&answers(url), "one two");
        // `one` is an endpoint itself, so half of its connections come back to it.
        ["client", "one"].iter().for_each(|from| host.until(&inside(from, &answers(url)), "one two"));
    }
    assert_eq!(
        host.run(&inside("client", &answers(&format!("{inner}/cgi-bin/peer")))),
        field(&host, "pod/client", ".status.podIP")
    );
    assert!(
        ["one", "two"].contains(&&*host.run("kubectl get --raw /api/v1/namespaces/default/services/web:http/proxy/"))
    );

    // The rules outlive the processes that keep them.
    for process in [host.pid("agent", Some("node-1")), host.pid("apiserver", None), host.pid("gateway", None)] {
        host.run(&format!("kill -9 {}", process.unwrap()));
        assert_eq!(host.run(&answers(&outer)), "one two");
    }

    let is_kept_out = format!("curl -s -m 1 {outer} >/dev/null || echo $?");
    host.run("kubectl annotate service web service.beta.kubernetes.io/load-balancer-source-ranges=192.0.2.0/24");
    host.until(&is_kept_out, "28");
    host.run("kubectl annotate service web service.beta.kubernetes.io/load-balancer-source-ranges-");
    host.until(&is_kept_out, "");
    host.run("kubectl patch service web -p '{\"spec\": {\"loadBalancerSourceRanges\": [\"192.0.2.0/24\"]}}'");
    host.until(&is_kept_out, "28");
    host.run("kubectl label pods one two app-");
    host.until(&format!("curl -s -m 1 {inner} >/dev/null || echo $?"), "7");
    host.until(&inside("client", &format!("curl -s -m 1 {inner} >/dev/null || echo $?")), "7");
}

#[test]
fn local_policies_affinity_and_hand_made_endpoints_choose_as_they_say() {
    let host = two_servers_and_a_client();
    let subset = json!({"addresses": [{"ip": field(&host, "pod/two", ".status.podIP")}], "ports": [{"name": "http", "port": 8081}]});
    apply(
        &host,
        [
            service(
                "near",
                "web",
                json!({"type": "NodePort", "internalTrafficPolicy": "Local", "externalTrafficPolicy": "Local"}),
            ),
            service("sticky", "web", json!({"sessionAffinity": "ClientIP"})),
            service("by-hand", "", json!({"selector": null})),
            json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "by-hand"}, "subsets": [subset]}),
        ],
    );
    host.until(&inside("client", &answers("near")), "one");
    host.until(&inside("client", &answers("by-hand")), "two");
    let door = format!(
        "{}:{}",
        field(&host, "node/node-2", ".status.addresses[0].address"),
        field(&host, "service/near", ".spec.ports[0].nodePort")
    );
    host.until(&answers(&door), "two");
    assert_eq!(host.run(&answers(&format!("{door}/cgi-bin/peer"))), own_address(&host));

    host.until(&inside("client", &format!("{} | wc -w", answers("sticky"))), "1");
    let chosen = host.run(&inside("client", &answers("sticky")));
    apply(&host, [pod("three", "node-2", json!({"app": "web"}))]);
    host.until("kubectl get endpoints sticky -o json | jq '.subsets[0].addresses | length'", "3");
    assert_eq!(host.run(&inside("client", &answers("sticky"))), chosen);
    host.run(&format!("kubectl label pod {chosen} app-"));
    host.until(&inside("client", &format!("{} | grep -v {chosen} | wc -w", answers("sticky"))), "1");
}

#[test]
fn a_service_can_lead_to_the_host_and_none_can_take_the_clusters_own_addresses() {
    let host = guarded_host(1);
    host.run("mkdir www; echo home >www/index.html");
    let _server = host.background("busybox httpd -f -h www -p 8099");
    let subset = json!({"addresses": [{"ip": own_address(&host)}], "ports": [{"name": "http", "port": 8099}]});
    let endpoints = json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "home"}, "subsets": [subset]});
    apply(&host, [pod("client", "node-1", json!({})), service("home", "", json!({"selector": null})), endpoints]);
    host.until(&answers(&field(&host, "service/home", ".spec.clusterIP")), "home");

    let api = field(&host, "endpoints/kubernetes", ".subsets[0].addresses[0].ip");
    host.fails(
        &format!("kubectl expose pod client --selector a=b --port 6443 --external-ip {api}"),
        "the API server's address",
    );
    let dns = field(&host, "-n kube-system service/kube-dns", ".spec.clusterIP");
    host.run("kubectl delete services,endpoints,endpointslices --all; kubectl delete -n kube-system services --all");
    host.fails(&format!("kubectl create service clusterip mine --tcp 53 --clusterip {dns}"), "already allocated");
    host.until(&inside("client", "curl -ks -m 2 -o /dev/null -w %{http_code} https://kubernetes"), "401");
}

#[test]
fn a_udp_flow_moves_on_when_its_endpoint_goes() {
    let host = two_servers_and_a_client();
    let echo = r#"perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalPort => 9000, Proto => "udp"); $s->send($ENV{HOSTNAME}) while $s->recv($_, 99)' >/dev/null 2>&1 &"#;
    ["one", "two"].iter().for_each(|server| _ = host.run(&inside(server, echo)));
    apply(&host, [service("udp", "web", json!({"ports": [{"port": 53, "targetPort": 9000, "protocol": "UDP"}]}))]);
    let ask = r#"timeout 1 perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalPort => 7000, PeerAddr => "udp:53", Proto => "udp"); $s->send("?"); $s->recv($_, 99); print'"#;
    host.until(&inside("client", &format!("{ask} | wc -w")), "1");
    let first = host.run(&inside("client", ask));
    host.run(&format!("kubectl label pod {first} app-"));
    host.until(&inside("client", ask), if first == "one" { "two" } else { "one" });
}

#[test]
fn a_rolling_update_drops_no_request() {
    let host = guarded_host(2);
    let careful = json!({"readinessProbe": {"httpGet": {"port": "http"}, "periodSeconds": 1}, "lifecycle": {"preStop": {"sleep": {"seconds": 2}}}});
    let container = with(
        careful,
        json!({"name": "main", "image": "skiff.local/hello:1", "command": ["sh", "-c", SERVER],
        "ports": [{"name": "http", "containerPort": 8080}]}),
    );
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": template});
    host.apply(&format!(
        "---\n{}\n---\n{}",
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}),
        service("web", "web", json!({}))
    ));
    let address = field(&host, "service/web", ".spec.clusterIP");
    host.until(&format!("{} | wc -w", answers(&address)), "3");
    host.run(&format!(
        "(while [ ! -e done ]; do curl -sS -m 2 {address}; done >answers) & load=$!
        old=$(kubectl get pods -o name); kubectl rollout restart deployment/web; kubectl rollout status deployment/web
        kubectl wait --for delete $old; touch done; wait $load"
    ));
    assert_eq!(host.run("sort -u answers | wc -l"), "6");
}

#[test]
fn the_host_reaches_the_services_of_two_clusters() {
    let host = Host::empty();
    let addresses = ["first", "second"].map(|name| {
        host.run(&format!("skiff up --offline --nodes 1 --name {name}"));
        apply(&host, [pod(name, "node-1", json!({"app": "web"})), service("web", "web", json!({}))]);
        (name, field(&host, "service/web", ".spec.clusterIP"))
    });
    addresses.iter().for_each(|(name, address)| host.until(&answers(address), name));
}
