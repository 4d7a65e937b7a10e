//! Random policies, and real connections against a plain model of what they allow.

use super::*;

const PORTS: [u16; 2] = [8080, 8081];

/// Its name is its namespace and its colour. `red` pods run on one node, and `blue` ones on the other.
struct Member {
    namespace: &'static str,
    colour: &'static str,
    address: String,
}

#[test]
fn connections_match_what_random_policies_allow() {
    let host = guarded_host(2);
    host.run("for name in a b; do kubectl create namespace $name; kubectl label namespace $name team=$name; done");
    let places = [("a", "red"), ("a", "blue"), ("b", "red"), ("b", "blue")];
    apply(
        &host,
        places.map(|(namespace, colour)| {
            let pod = pod(colour, if colour == "red" { "node-1" } else { "node-2" }, json!({"colour": colour}));
            with(pod, json!({"metadata": {"namespace": namespace}}))
        }),
    );
    let members = places.map(|(namespace, colour)| Member {
        namespace,
        colour,
        address: field(&host, &format!("-n {namespace} pod/{colour}"), ".status.podIP"),
    });
    let others = |from: &Member| -> Vec<_> {
        members.iter().filter(|to| to.address != from.address).flat_map(|to| PORTS.map(|port| (to, port))).collect()
    };
    let probe = |from: &Member| {
        let tries = others(from).into_iter().map(|(to, port)| {
            format!("(curl -so /dev/null -m 1 {0}:{port} && echo {1}-{0}:{port}) &", to.address, from.address)
        });
        let script = tries.collect::<String>() + " wait";
        inside(&format!("-n {} {}", from.namespace, from.colour), &script) + " &"
    };
    let matrix = format!("({} wait) | LC_ALL=C sort | xargs", members.iter().map(probe).collect::<String>());

    let mut sizes = std::collections::BTreeSet::new();
    for seed in 0..20 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let policies: Vec<_> = (0..3).map(|number| any_policy(number, &members, random)).collect();
        host.write("policies.json", json!({"apiVersion": "v1", "kind": "List", "items": policies}).to_string());
        host.run("kubectl delete networkpolicies --all --all-namespaces --wait=false; kubectl create -f policies.json");
        let attempts = members.iter().flat_map(|from| others(from).into_iter().map(move |(to, port)| (from, to, port)));
        let allowed = attempts.filter(|(from, to, port)| {
            allows(&policies, "Egress", from, to, *port) && allows(&policies, "Ingress", to, from, *port)
        });
        let mut allowed: Vec<_> =
            allowed.map(|(from, to, port)| format!("{}-{}:{port}", from.address, to.address)).collect();
        allowed.sort();
        sizes.insert(allowed.len());
        host.until(&matrix, &allowed.join(" "));
    }
    assert!(sizes.len() > 5, "the policies should differ in what they allow: {sizes:?}");
}

fn any_policy(number: usize, members: &[Member], random: &mut fastrand::Rng) -> Value {
    let pods = |random: &mut fastrand::Rng| {
        random.choice([
            json!({}),
            json!({"matchLabels": {"colour": "red"}}),
            json!({"matchLabels": {"colour": "blue"}}),
        ])
    };
    let peer = |random: &mut fastrand::Rng| {
        let namespaces =
            random.choice([json!({}), json!({"matchLabels": {"team": "a"}}), json!({"matchLabels": {"team": "b"}})]);
        let one = format!("{}/32", random.choice(members).unwrap().address);
        match random.u8(..5) {
            0 => json!({"podSelector": pods(random)}),
            1 => json!({"namespaceSelector": namespaces}),
            2 => json!({"podSelector": pods(random), "namespaceSelector": namespaces}),
            3 => json!({"ipBlock": {"cidr": one}}),
            _ => json!({"ipBlock": {"cidr": "0.0.0.0/0", "except": [one]}}),
        }
    };
    let ports = [
        json!({"port": 8081}),
        json!({"port": "http"}),
        json!({"port": 8000, "endPort": 8080}),
        json!({"protocol": "UDP"}),
        json!({}),
    ];
    let rules = |peers: &str, random: &mut fastrand::Rng| -> Value {
        let rule = |random: &mut fastrand::Rng| {
            let chosen: Value = (0..random.u8(..3)).map(|_| peer(random)).collect();
            json!({peers: chosen, "ports": (0..random.u8(..3)).map(|_| random.choice(&ports).cloned()).collect::<Value>()})
        };
        (0..random.u8(..3)).map(|_| rule(random)).collect()
    };
    let types = random.choice([json!(["Ingress"]), json!(["Egress"]), json!(["Ingress", "Egress"])]);
    let spec = json!({"podSelector": pods(random), "policyTypes": types, "ingress": rules("from", random), "egress": rules("to", random)});
    let metadata = json!({"name": format!("policy-{number}"), "namespace": random.choice(["a", "b"])});
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec})
}

/// The model: a pod that no policy selects is open. One that some select allows what any of their rules does.
fn allows(policies: &[Value], direction: &str, own: &Member, peer: &Member, port: u16) -> bool {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let has = |selector: &Value, key: &str, value: &str| {
        selector["matchLabels"].get(key).is_none_or(|wanted| wanted == value)
    };
    let is_peer = |entry: &Value| match (entry.get("ipBlock"), entry.get("namespaceSelector")) {
        (Some(block), _) if block["cidr"] == "0.0.0.0/0" => block["except"][0] != format!("{}/32", peer.address),
        (Some(block), _) => block["cidr"] == format!("{}/32", peer.address),
        (None, Some(namespaces)) => {
            has(namespaces, "team", peer.namespace) && has(&entry["podSelector"], "colour", peer.colour)
        }
        (None, None) => peer.namespace == own.namespace && has(&entry["podSelector"], "colour", peer.colour),
    };
    let is_port = |entry: &Value| match &entry["port"] {
        _ if entry["protocol"] == "UDP" => false,
        Value::Null => true,
        number if *number == 8081 => port == 8081,
        _ => port == 8080,
    };
    let any =
        |entries: &Value, fits: &dyn Fn(&Value) -> bool| list(entries).is_empty() || list(entries).iter().any(fits);
    let selects = |policy: &&Value| {
        let spec = &policy["spec"];
        policy["metadata"]["namespace"] == own.namespace
            && has(&spec["podSelector"], "colour", own.colour)
            && list(&spec["policyTypes"]).contains(&json!(direction))
    };
    let (selecting, peers): (Vec<_>, _) =
        (policies.iter().filter(selects).collect(), if direction == "Ingress" { "from" } else { "to" });
    let mut rules = selecting.iter().flat_map(|policy| list(&policy["spec"][direction.to_lowercase()]));
    selecting.is_empty() || rules.any(|rule| any(&rule[peers], &is_peer) && any(&rule["ports"], &is_port))
}

#[test]
fn a_new_pod_is_closed_from_its_first_packet_and_can_be_allowed_dns_and_the_api_in_the_usual_way() {
    let host = guarded_host(1);
    apply(&host, [pod("target", "node-1", json!({}))]);
    let api = field(&host, "endpoints/kubernetes", ".subsets[0].addresses[0].ip") + "/32";
    let dns = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}, "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}});
    let spec = json!({"podSelector": {"matchLabels": {"closed": "yes"}}, "policyTypes": ["Egress"], "egress": [{"to": [dns], "ports": [{"port": "dns", "protocol": "UDP"}]}, {"to": [{"ipBlock": {"cidr": api}}]}]});
    let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "closed"}, "spec": spec});
    let script = format!(
        "curl -s -m 1 {}:8080; echo $?; curl -ks -m 9 -o /dev/null -w %{{http_code}} https://kubernetes; echo",
        field(&host, "pod/target", ".status.podIP")
    );
    let newcomers = (0..4).map(|number| {
        let mut pod = with(
            pod(&format!("new-{number}"), "node-1", json!({"closed": "yes"})),
            json!({"spec": {"restartPolicy": "Never"}}),
        );
        pod["spec"]["containers"][0]["command"][2] = script.as_str().into();
        pod
    });
    host.apply(&[policy].into_iter().chain(newcomers).map(|object| format!("---\n{object}\n")).collect::<String>());
    host.until("kubectl logs -l closed=yes | xargs", "28 401 28 401 28 401 28 401");
}
