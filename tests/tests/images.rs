//! How images get to nodes, from archives and from registries, and what nodes can reach.

use std::net::UdpSocket;

use skiff_pki::Authority;
use skiff_tests::{Background, Host, images};

fn waiting(pod: &str) -> String {
    format!("kubectl get pod {pod} -o jsonpath='{{..state.waiting.reason}}'")
}

#[test]
fn archives_from_each_tool_run_under_the_names_that_load_prints() {
    let host = Host::with_nodes(1);
    let archives = [
        ("classic", "classic:1", images::docker("classic:1", "classic")),
        ("zipped", "team/zipped:1", images::gzip(&images::docker("docker.io/team/zipped:1", "zipped"))),
        ("podman", "localhost/podman:1", images::podman_oci("localhost/podman:1", "podman")),
        ("short", "short:1", images::podman_oci("short:1", "short")),
        ("modern", "modern:1", images::docker_oci("docker.io/library/modern:1", "modern")),
    ];
    for (word, name, archive) in &archives {
        host.write("an image.tar", archive);
        assert_eq!(host.run("skiff image load 'an image.tar'"), *name);
        host.run(&format!("kubectl run {word} --image {name}"));
    }
    archives.iter().for_each(|(word, ..)| host.until(&format!("kubectl logs {word}"), word));
}

#[test]
fn a_loaded_tag_replaces_one_in_use_and_reaches_nodes_that_come_later() {
    let host = Host::with_nodes(1);
    host.write("old.tar", images::docker("app:1", "old"));
    host.write("new.tar", images::docker("app:1", "new"));
    host.run("kubectl run first --image app:1 --image-pull-policy Never");
    host.until(&waiting("first"), "ErrImageNeverPull");
    host.run("skiff image load old.tar");
    host.until("kubectl logs first", "old");

    host.run("skiff image load new.tar; kubectl run second --image app:1");
    host.until("kubectl logs second", "new");
    assert_eq!(host.run("kubectl logs first; kubectl get pod first -o jsonpath='{..restartCount}'"), "old\n0");

    host.run("head -c 100000 old.tar >cut.tar; echo text >text.tar");
    host.fails("skiff image load cut.tar", "docker save");
    host.fails("skiff image load text.tar", "docker save");
    host.run("mkdir other; tar -C other -xf old.tar; sed -i 's/a[mr][dm]64/s390x/' other/*.json; tar -C other -cf other.tar .");
    host.fails("skiff image load other.tar", "--platform");
    host.run("rm *.tar; skiff down; skiff up --nodes 2");
    host.run(r#"kubectl run third --image app:1 --overrides '{"spec": {"nodeName": "node-2"}}'"#);
    host.until("kubectl logs first; kubectl logs third", "new\nnew");
}

/// Starts a registry, and pushes the demo image to it as `web:1`.
fn registry(host: &Host, address: &str, tls: bool) -> Background {
    let (scheme, keys) =
        if tls { ("https", ", tls: {certificate: registry.crt, key: registry.key}") } else { ("http", "") };
    let storage = "storage: {filesystem: {rootdirectory: registry}}";
    host.write("registry.yml", format!("version: 0.1\n{storage}\nhttp: {{addr: '{address}'{keys}}}\n"));
    let registry = host.background("docker-registry serve registry.yml >>access.log");
    host.until(&format!("curl -sk {scheme}://{address}/v2/"), "{}");
    let socket = format!("/proc/{}/root/run/containerd/containerd.sock", host.pid("init", Some("node-1")).unwrap());
    // Before containerd 2 it is ctr that talks to the registry, and since then it is the node.
    let push = format!("SSL_CERT_FILE=ca.crt ctr -a {socket} -n k8s.io images push --plain-http={}", !tls);
    host.run(&format!("{push} {address}/web:1 skiff.local/hello:1"));
    registry
}

#[test]
fn nodes_pull_from_a_registry_on_the_lab_network_and_back_off_from_a_missing_image() {
    let host = Host::empty();
    let authority = Authority::open(&host.path("")).unwrap();
    host.run("SSL_CERT_FILE=$PWD/ca.crt skiff up --offline --nodes 1");
    let address = host.json("skiff status -o json")["hostAddress"].as_str().unwrap().to_owned();
    authority.issue_server("registry", [&address]).unwrap().save(&host.path(""), "registry").unwrap();
    let _registry = registry(&host, &format!("{address}:5000"), true);

    let _watch = host.background("kubectl get pods -w -o jsonpath='{..state.waiting.reason}{\"\\n\"}' >reasons");
    host.run(&format!("kubectl run web --image {address}:5000/web:1"));
    host.until("kubectl logs web", "Hello from web");
    host.until("kubectl get events -o jsonpath='{.items[*].reason}'", "Scheduled Pulling Pulled Created Started");

    host.run(&format!("kubectl run missing --image {address}:5000/web:2"));
    host.until("grep Pull reasons | uniq | head -2", "ErrImagePull\nImagePullBackOff");
    assert!(host.run("kubectl get pod missing -o jsonpath='{..waiting.message}'").contains("not found"));
    host.run(&format!("kubectl set image pod/missing missing={address}:5000/web:1"));
    host.until("kubectl logs missing", "Hello from missing");
}

#[test]
fn pulls_reach_a_registry_and_a_proxy_on_the_loopback() {
    let host = Host::empty();
    host.run("HTTPS_PROXY=http://127.0.0.1:3128 skiff up --nodes 1 --local-registry 5000");
    let _registry = registry(&host, "localhost:5000", false);
    host.run("kubectl run web --image localhost:5000/web:1");
    host.until("kubectl logs web", "Hello from web");

    let _proxy = host.background("busybox nc -ll -p 3128 -e sh -c 'head -1 >asked'");
    host.until("ss -Hltn sport = 3128 | wc -l", "1");
    host.run("kubectl run far --image registry.test/web:1");
    host.until("cat asked", "CONNECT registry.test:443 HTTP/1.1");
}

#[test]
fn a_private_image_is_pulled_once_its_pull_secret_appears() {
    let host = Host::empty();
    host.run("skiff up --offline --nodes 1 --local-registry 5000");
    drop(registry(&host, "localhost:5000", false));
    host.write("users", "ali:$2b$04$nK3Qlc3Bxe4xhi.n6l6PQOyWhbV/aSKaAx9xlDq1HF7Rcln2DzjxK");
    host.run("echo 'auth: {htpasswd: {realm: cave, path: users}}' >>registry.yml");
    let _registry = host.background("docker-registry serve registry.yml");
    host.until("curl -s -u ali:sesame localhost:5000/v2/", "{}");

    let secrets = r#"{"spec": {"imagePullSecrets": [{"name": "key"}]}}"#;
    host.run(&format!(
        "kubectl run web --image localhost:5000/web:1 --image-pull-policy Always --overrides '{secrets}'"
    ));
    host.until(&waiting("web"), "ImagePullBackOff");
    host.run("kubectl create secret docker-registry key --docker-server localhost:5000 --docker-username ali --docker-password sesame");
    host.until("kubectl logs web", "Hello from web");
}

#[test]
fn a_mirror_serves_pulls_and_a_short_disk_loses_pulled_images_but_no_loaded_one() {
    let host = Host::empty();
    host.run("skiff up --offline --nodes 1 --registry-mirror far.test=http://localhost:5000");
    let _registry = registry(&host, "localhost:5000", false);
    let node = host.pid("init", Some("node-1")).unwrap();
    let ctr = format!("ctr -a /proc/{node}/root/run/containerd/containerd.sock -n k8s.io");
    // The second image must differ from every one that the node was given.
    host.write("spare.tar", images::podman_oci("far.test/spare:1", "spare"));
    host.run(&format!(
        "{ctr} images import spare.tar; {ctr} images push --plain-http localhost:5000/spare:1 far.test/spare:1"
    ));
    host.run(&format!("{ctr} images ls -q | grep -v skiff.local | grep far.test | xargs {ctr} images rm"));
    host.write("kept.tar", images::docker("kept:1", "kept"));
    host.run("skiff image load kept.tar");
    for pod in ["web", "spare"] {
        host.run(&format!(
            "kubectl run {pod} --image far.test/{pod}:1 --restart Never --command -- busybox echo mirrored"
        ));
    }
    host.until("kubectl logs web", "mirrored");
    host.until("kubectl get pod spare -o jsonpath='{.status.phase}'", "Failed");

    let names = format!("{ctr} images ls -q | grep -oE 'hello:1|kept:1|spare:1' | sort | xargs");
    assert_eq!(host.run(&names), "hello:1 kept:1 spare:1");
    host.run("skiff up --min-free-disk 1Ei");
    host.until(&names, "hello:1 kept:1");
    assert_eq!(host.run("kubectl get pod web -o jsonpath='{.status.phase}'"), "Succeeded");
    host.fails("kubectl logs web", "is gone");
}

#[test]
fn a_layer_is_downloaded_once_for_all_nodes_and_clusters() {
    let host = Host::empty();
    host.run("skiff up --offline --nodes 1 --local-registry 5000");
    let _registry = registry(&host, "localhost:5000", false);
    host.write("app.tar", images::podman_oci("localhost:5000/app:1", "pulled"));
    host.run("skiff node shell node-1 -- sh -ec 'ctr images import app.tar; ctr images push --plain-http localhost:5000/app:1'; skiff destroy");

    let everywhere = "kubectl create deployment app --image localhost:5000/app:1 --replicas 3; kubectl rollout status deployment/app --timeout 90s";
    let downloads = r#"grep -o 'GET /v2/app/[a-z]*/sha256[^ ]* HTTP/1.1" 200' access.log | sort | uniq -c | awk '{ print $1 }' | xargs"#;
    for _ in 0..2 {
        host.run(&format!("skiff run --local-registry 5000 -- sh -ec '{everywhere}'"));
        // The manifest, the configuration and the layer.
        assert_eq!(host.run(downloads), "1 1 1");
    }
    host.run(&format!("skiff image prune; skiff run --local-registry 5000 -- sh -ec '{everywhere}'"));
    assert_eq!(host.run(downloads), "2 2 2");
}

#[test]
fn a_download_that_fails_is_reported_in_the_registrys_own_words_in_spite_of_the_cache() {
    let host = Host::empty();
    host.run("skiff up --offline --nodes 1 --local-registry 5000");
    // As Docker Hub does past its limit: a name is resolved, and its content refused.
    host.write(
        "limited",
        r#"read -r method _; while read -r line && [ ${#line} -gt 1 ]; do :; done
        [ $method = HEAD ] && status='200 OK' || status='429 Too Many Requests'
        printf "HTTP/1.0 $status\r\nContent-Type: application/vnd.oci.image.manifest.v1+json\r\n"
        printf 'Content-Length: 2\r\nDocker-Content-Digest: sha256:%064d\r\n\r\n{}' 1"#,
    );
    let _registry = host.background("busybox nc -ll -p 5000 -e sh limited");
    host.until("ss -Hltn sport = 5000 | wc -l", "1");
    host.run("kubectl run web --image localhost:5000/web:1");
    for words in ["412 Precondition Failed", "429 Too Many Requests"] {
        host.until(&format!("kubectl get events | grep -o '{words}' | uniq"), words);
    }
}

#[test]
fn an_image_is_taken_by_name_from_podman_or_docker() {
    let host = Host::with_nodes(1);
    host.write("app.tar", images::docker("docker.io/team/app:latest", "from podman"));
    host.write("other.tar", images::docker("other:1", "from docker"));
    // No test can count on a Docker daemon, so this stands in for its two commands.
    host.write(
        "docker",
        "#!/bin/sh\n[ $3 = other:1 ] || { echo No such image >&2; exit 1; }; [ $2 = inspect ] || cat other.tar\n",
    );
    host.run("install docker bin; mount -t tmpfs tmpfs /var/lib; mount -t tmpfs tmpfs /run; podman load -qi app.tar");
    assert_eq!(host.run("skiff image load team/app other:1"), "team/app:latest\nother:1");
    host.run("kubectl run a --image team/app --image-pull-policy Never; kubectl run b --image other:1");
    host.until("kubectl logs a; kubectl logs b", "from podman\nfrom docker");
    host.fails("skiff image load missing:1", "docker: No such image");
}

#[test]
fn the_uplink_leads_out_by_name_but_not_to_the_loopback_and_offline_has_none() {
    let host = Host::empty();
    // The "outside" is a link of this host's own, and its name server listens where systemd-resolved would.
    host.run(
        "ip link add out type veth peer far; ip link set out up; ip link set far up
        ip address add 198.51.100.2/24 dev out; ip route add default via 198.51.100.1
        echo nameserver 127.0.0.53 >resolv.conf; mount --bind resolv.conf /etc/resolv.conf
        mkdir www; echo reached >www/index.html",
    );
    let _servers =
        ["198.51.100.2:80", "127.0.0.1:81"].map(|at| host.background(&format!("busybox httpd -f -h www -p {at}")));
    answer_every_name(host.inside(|| UdpSocket::bind("127.0.0.53:53").unwrap()), [198, 51, 100, 2]);
    host.run("skiff up --nodes 1");
    let subnet = host.json("skiff status -o json")["subnet"].as_str().unwrap().replace(".0.0/16", "");
    let visit = |pod: &str, script: &str| {
        host.run(&format!("kubectl run {pod} --image skiff.local/hello:1 --restart Never -- sh -c '{script}'"));
        format!("kubectl logs {pod}")
    };

    host.until(&visit("out", "until wget -qO- outside.test 2>/dev/null; do :; done"), "reached");
    let refused = |address| format!("timeout 2 wget -qO- {address} 2>/dev/null || echo no");
    let inward = [".254.1:81", ".255.2:81", ".0.1:81"].map(|end| refused(format!("{subnet}{end}"))).join("; ");
    host.until(&visit("in", &inward), "no\nno\nno");

    host.run("skiff up --offline");
    assert_eq!(host.pid("pasta", None), None);
    host.until(&visit("offline", &refused("198.51.100.2".into())), "no");
}

/// A name server that gives one IPv4 address for every name, and no record of any other type.
fn answer_every_name(socket: UdpSocket, address: [u8; 4]) {
    std::thread::spawn(move || {
        let mut question = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut question) {
            // The name ends in a zero, before its type and class. Whatever follows is left out.
            let end = 12 + question[12..length].iter().position(|&byte| byte == 0).unwrap() + 5;
            let mut answer = question[..end].to_vec();
            answer[2..12].copy_from_slice(&[0x81, 0x80, 0, 1, 0, 0, 0, 0, 0, 0]);
            if answer.ends_with(&[0, 1, 0, 1]) {
                answer[7] = 1;
                answer.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4].into_iter().chain(address));
            }
            socket.send_to(&answer, client).unwrap();
        }
    });
}
