//! Machines that share nothing with a cluster but a routed link.

use std::time::{Duration, SystemTime};

use skiff_pki::{Authority, Credentials, Identity, SigningRequest, Terms};
use skiff_tests::Host;

const NODE: &str = ".local/share/skiff/clusters/default/nodes/far.remote/skiff";

struct Network {
    server: Host,
    far: Host,
    router: Host,
}

impl Network {
    fn new() -> Self {
        let [server, far, router] = [(); 3].map(|()| Host::empty());
        router.route_between([&server, &far]);
        server.run("skiff up --offline --nodes 1");
        Self { server, far, router }
    }

    fn invitation(&self, options: &str) -> String {
        self.server.run(&format!("skiff token create {options}")).replace("sudo ", "")
    }
}

/// A pod and its Service, both named after the node.
fn run_on(host: &Host, node: &str) {
    let (placed, node) = (format!(r#"{{"spec": {{"nodeName": "{node}"}}}}"#), node.trim_end_matches(".remote"));
    host.run(&format!(
        "kubectl run {node} --image skiff.local/hello:1 --overrides '{placed}'; kubectl expose pod {node} --port 8080"
    ));
}

#[test]
fn a_joined_nodes_pod_answers_through_a_service_and_reaches_the_others() {
    let network = Network::new();
    let Network { server, far, .. } = &network;
    far.run(&format!("{} --node far", network.invitation("")));
    assert_eq!(server.run("kubectl get nodes --no-headers | grep -cw Ready"), "2");
    ["far.remote", "node-1"].into_iter().for_each(|node| run_on(server, node));

    let talk =
        "kubectl exec node-1 -- timeout 3 wget -qO- far:8080; kubectl exec far -- timeout 3 wget -qO- node-1:8080
        curl -sm 3 $(kubectl get service far -o jsonpath={.spec.clusterIP}):8080; kubectl logs far";
    let answers = "Hello from far\nHello from node-1\nHello from far\nHello from far";
    server.until(talk, answers);
    // Full packets pass both ways.
    for (from, to) in [("far", "node-1"), ("node-1", "far")] {
        server.run(&format!("kubectl exec {from} -- dd if=/dev/zero of=/www/big bs=1M count=4"));
        assert_eq!(
            server.run(&format!("kubectl exec {to} -- timeout 30 wget -qO- {from}:8080/big | wc -c")),
            "4194304"
        );
    }

    // It needs the door no more, and either side can stop.
    server.run("skiff token rm $(skiff token list | awk 'NR == 2 { print $1 }'); skiff down; skiff up");
    assert_eq!(server.run("ss -Hltn src 198.51.100.2"), "");
    far.run("skiff down; skiff up; skiff restart init");
    server.until(talk, answers);
    far.fails("skiff get nodes", "run this command on 198.51.100.2");

    server.run("skiff node rm far.remote");
    far.until("skiff node shell far.remote -- curl -skm 1 https://$(skiff status -o json | jq -r '.nodes[0].address' | sed 's/[0-9]*$/1/'):6443 || echo cut", "cut");
    assert_eq!(server.run("kubectl get nodes -o name"), "node/node-1");
    assert_eq!(far.run("skiff destroy; ip -o link | wc -l; ss -Hlun"), "2");
}

#[test]
fn a_wrong_hash_a_wrong_or_old_token_and_a_taken_name_are_refused() {
    let network = Network::new();
    let Network { server, far, .. } = &network;
    let brief = network.invitation("--ttl 1s");
    server.until("ss -Hltn src 198.51.100.2", "");
    far.fails(&brief, "only while a token is good");

    let good = network.invitation("");
    let token = good.split(' ').find(|word| word.len() == 23).unwrap();
    far.fails(&brief, "has expired");
    far.fails(&good.replace(token, &format!("{}.0123456789abcdef", &token[..6])), "token is wrong");
    far.fails(&good.replace("sha256:", "sha256:0"), "no authority with that hash");
    far.run(&format!("{good} --node node-1 --name first"));
    far.fails(&format!("{good} --node node-1"), "there is a node named node-1.remote already");
    far.run("skiff destroy --name first");
    server.fails(&format!("{good} --name again"), "on this very machine");
    assert_eq!(far.run("skiff list -o json"), "[]");
    let as_holder = format!(
        "kubectl --kubeconfig /dev/null --server https://{} --insecure-skip-tls-verify --token {token}",
        good.split(' ').nth(2).unwrap()
    );
    far.fails(&format!("{as_holder} get nodes"), "Forbidden");
}

#[test]
fn a_token_stops_working_when_it_expires_though_its_secret_is_still_there() {
    let host = Host::with_control_plane();
    let server = host.json("skiff status -o json")["server"].clone();
    let whoami = format!(
        "kubectl --kubeconfig /dev/null -s {server} --insecure-skip-tls-verify --token abcdef.0123456789abcdef auth whoami -o jsonpath={{..groups}}"
    );
    let secret = |expiration: &str| {
        host.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: bootstrap-token-abcdef, namespace: kube-system}},
            type: bootstrap.kubernetes.io/token, stringData: {{token-id: abcdef, token-secret: 0123456789abcdef, expiration: '{expiration}',
            usage-bootstrap-authentication: 'true', auth-extra-groups: 'system:masters,system:bootstrappers:class'}}}}"))
    };
    secret("2999-01-01T00:00:00Z");
    assert_eq!(host.run(&whoami), r#"["system:bootstrappers","system:bootstrappers:class","system:authenticated"]"#);
    for over in ["2001-01-01T00:00:00Z", "soon"] {
        secret(over);
        host.fails(&whoami, "Unauthorized");
    }
}

#[test]
fn a_blocked_tunnel_is_named_and_a_second_try_works() {
    let network = Network::new();
    network.router.run("nft 'add table ip wall; add chain ip wall through { type filter hook forward priority 0; }; add rule ip wall through udp dport 4789 drop'");
    let join = format!("{} --node far", network.invitation(""));
    network.far.fails(&join, "UDP port 4789");
    network.router.run("nft delete table ip wall");
    network.far.run(&join);
}

#[test]
fn a_joined_node_renews_its_certificates_before_they_expire() {
    let network = Network::new();
    let Network { server, far, .. } = &network;
    far.run(&format!("{} --node far", network.invitation("")));
    run_on(server, "far.remote");
    server.until("kubectl logs far", "Hello from far");

    let authority = Authority::load(&server.path(".local/share/skiff/clusters/default/pki")).unwrap();
    let address = far.run("skiff status -o json | jq -r '.nodes[0].address'").parse().unwrap();
    let (now, day) = (SystemTime::now(), Duration::from_hours(24));
    for (file, address) in [("client", None), ("agent", Some(address))] {
        let (request, key) = SigningRequest::make(&Identity::node("far.remote"), address, None).unwrap();
        let terms = Terms {
            is_for_server: address.is_some(),
            may_encipher: false,
            from: now - 300 * day,
            until: now + day,
            serial: [1; 16],
        };
        let certificate = authority.sign(&SigningRequest::parse(request.as_bytes()).unwrap(), &terms).unwrap();
        Credentials { certificate, key }.save(&far.path(NODE), file).unwrap();
    }
    far.run("skiff restart agent");
    far.until(
        &format!("for file in client agent; do openssl x509 -in {NODE}/$file.crt -checkend 30000000; done | uniq"),
        "Certificate will not expire",
    );
    let served = format!(
        "openssl s_client -connect {address}:10250 </dev/null 2>/dev/null | openssl x509 -checkend 30000000 -noout"
    );
    server.until(&served, "Certificate will not expire");
    server.until("kubectl logs far; kubectl get pod far -o jsonpath='{..restartCount}'", "Hello from far\n0");
}
