//! Exec, attach, port-forward, the proxy and metrics, by each protocol that clients use.

use std::time::Duration;

use futures::SinkExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, AttachParams, TerminalSize};
use kube::config::Kubeconfig;
use skiff_tests::Host;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};

const RUN: &str = "kubectl run --image skiff.local/hello:1";
const PODS: &str = "/api/v1/namespaces/default/pods";
const PKI: &str = ".local/share/skiff/clusters/default/pki";

/// One node with the pod `web`, which serves `Hello from web` on port 8080.
fn with_web() -> Host {
    let host = Host::with_nodes(1);
    host.run(&format!(
        "{RUN} web --port 8080 --labels app=web; kubectl wait pod/web --for condition=Ready --timeout 90s"
    ));
    host.until(&format!("kubectl get --raw {PODS}/web/proxy/"), "Hello from web");
    host
}

/// The start of a command that calls the API server, to be followed by a path.
fn curl(host: &Host, options: &str) -> String {
    let server = host.run("kubectl config view -o jsonpath='{..server}'");
    format!("curl -s --cacert {PKI}/ca.crt {options} {server}")
}

fn curl_as_admin(host: &Host, options: &str) -> String {
    curl(host, &format!("--cert {PKI}/admin.crt --key {PKI}/admin.key {options}"))
}

#[test]
fn kubectl_reaches_in_by_websocket_and_by_spdy() {
    let host = with_web();
    host.run("head -c 3000000 /dev/urandom >blob");
    for (websockets, method, port) in [(true, "GET", 8001), (false, "POST", 8002)] {
        let kubectl = format!(
            "env KUBECTL_REMOTE_COMMAND_WEBSOCKETS={websockets} KUBECTL_PORT_FORWARD_WEBSOCKETS={websockets} kubectl"
        );
        assert_eq!(
            host.run(&format!("{kubectl} exec web -- sh -c 'echo out; echo err >&2' 2>err; cat err")),
            "out\nerr"
        );
        assert_eq!(host.run(&format!("{kubectl} exec web -- sh -c 'exit 7' || echo $?")), "7");
        host.fails(&format!("{kubectl} exec web -- no-such-program"), "not found");
        host.run(&format!("{kubectl} -v 6 exec -i web -- cat <blob 2>exec.log | cmp - blob"));
        host.run(&format!("{kubectl} cp blob web:/blob; {kubectl} cp web:/blob back; cmp blob back"));

        let _forward = host.background(&format!("{kubectl} -v 6 port-forward web {port}:8080 2>forward.log"));
        host.until(&format!("curl -s 127.0.0.1:{port} 127.0.0.1:{port}"), "Hello from web\nHello from web");
        // kubectl would hide a failed WebSocket by trying SPDY, which is a POST.
        let calls = r#"grep -hE 'web/(exec|portforward)' exec.log forward.log | grep -oE '\b(GET|POST)\b' | uniq"#;
        assert_eq!(host.run(calls), method);

        let talker = format!("talker-{port} --restart Never --stdin --attach=false -- sh -c 'echo heard $(cat)'");
        host.run(&format!("{RUN} {talker}; kubectl wait pod/talker-{port} --for condition=Ready --timeout 90s"));
        host.run(&format!("echo hello | {kubectl} attach -i talker-{port}"));
        host.until(&format!("kubectl logs talker-{port}"), "heard hello");
    }

    let node = host.pid("init", Some("node-1")).unwrap();
    let listeners = format!("nsenter -n -t {node} ss -Hltnp | awk '/containerd/ {{print $4}}' | cut -d: -f1");
    assert_eq!(host.run(&listeners), "127.0.0.1", "containerd's streaming server is out of pods' reach");
}

async fn all_of(mut reader: impl AsyncRead + Unpin) -> String {
    let mut text = String::new();
    reader.read_to_string(&mut text).await.unwrap();
    text
}

#[test]
fn a_client_with_no_fallback_gets_v5_and_older_ones_their_own_protocols() {
    let host = with_web();
    let kubeconfig = Kubeconfig::from_yaml(&host.run("skiff kubeconfig")).unwrap();
    let client = async {
        let pods = Api::<Pod>::default_namespaced(kube::Client::try_from(kubeconfig).unwrap());

        let mut counter =
            pods.exec("web", ["sh", "-c", "wc -c; exit 3"], &AttachParams::default().stdin(true)).await.unwrap();
        let mut stdin = counter.stdin().unwrap();
        stdin.write_all(b"12345").await.unwrap();
        stdin.shutdown().await.unwrap();
        assert_eq!(all_of(counter.stdout().unwrap()).await, "5\n", "only v5 can end stdin and still hear the answer");
        let status = counter.take_status().unwrap().await.unwrap();
        assert_eq!(status.details.unwrap().causes.unwrap()[0].message.as_deref(), Some("3"));

        let script = "tty; until stty size 2>&1 | grep '40 100'; do sleep 0.1; done";
        let mut terminal = pods.exec("web", ["sh", "-c", script], &AttachParams::interactive_tty()).await.unwrap();
        let (mut output, mut name) = (BufReader::new(terminal.stdout().unwrap()), String::new());
        output.read_line(&mut name).await.unwrap();
        assert!(name.starts_with("/dev/pts/"), "{name}");
        let mut sizes = terminal.terminal_size().unwrap();
        sizes.send(TerminalSize { width: 100, height: 40 }).await.unwrap();
        assert_eq!(all_of(output).await, "40 100\r\n");

        let mut forward = pods.portforward("web", &[8080]).await.unwrap();
        let mut socket = forward.take_stream(8080).unwrap();
        socket.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
        assert!(all_of(socket).await.ends_with("Hello from web\n"));
    };
    let client = async { tokio::time::timeout(Duration::from_secs(30), client).await.expect("a session hung") };
    host.inside(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(client));

    let websocket = |protocol: &str, path: &str| {
        let headers = ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Origin: http://test"];
        let headers = headers.map(|header| format!("-H '{header}'")).join(" ");
        let options = format!(
            "--http1.1 -m 2 {headers} -H 'Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==' -H 'Sec-WebSocket-Protocol: {protocol}'"
        );
        host.run(&format!("{}'{path}' || true", curl_as_admin(&host, &options)))
    };
    let through_proxy = "/api/v1/nodes/node-1/proxy/exec/default/web/web?stdout=1&command=hostname";
    assert!(websocket("channel.k8s.io", through_proxy).contains("\x01web\n"));
    let websocket = |protocol, path: &str| websocket(protocol, &format!("{PODS}/web/{path}"));
    assert!(websocket("v4.channel.k8s.io", "exec?stdout=1&command=false").contains("NonZeroExitCode"));
    assert!(websocket("binary.k8s.io", "log").contains("\x0fHello from web\n"));
    assert!(websocket("base64.binary.k8s.io", "log").contains("SGVsbG8gZnJvbSB3ZWIK"));
}

#[test]
fn the_proxy_passes_on_requests_but_not_credentials_and_stays_off_the_loopback() {
    let host = with_web();
    host.write("echo", "#!/bin/sh\necho; echo $REQUEST_METHOD $QUERY_STRING \"[$HTTP_AUTHORIZATION]\" $(cat)");
    host.write("page.html", r#"<a href="/next">"#);
    host.run(
        "mkdir -p www/cgi-bin www/folder; chmod +x echo; mv echo www/cgi-bin; mv page.html www; kubectl cp www web:/",
    );
    let proxy = |options, path| host.run(&format!("{}'{PODS}/{path}'", curl_as_admin(&host, options)));
    assert_eq!(proxy("", "http:web:8080/proxy/page.html"), format!(r#"<a href="{PODS}/http:web:8080/proxy/next">"#));
    let location = "-o /dev/null -w '%{http_code} %header{location}'";
    assert_eq!(proxy(location, "web/proxy?a=b"), format!("301 {PODS}/web/proxy/?a=b"));
    assert_eq!(proxy(location, "web/proxy/folder"), format!("302 {PODS}/web/proxy/folder/"));
    assert!(proxy("", "web:81/proxy/").contains("ServiceUnavailable"));
    assert_eq!(host.run("kubectl get --raw /api/v1/nodes/node-1/proxy/healthz"), "ok");

    let token = host.run("kubectl create token default");
    let as_account = curl(&host, &format!("-H 'Authorization: Bearer {token}' -d body"));
    let post = format!("{as_account}{PODS}/web/proxy/cgi-bin/echo?a=b");
    assert!(host.run(&post).contains(r#"cannot create resource \"pods/proxy\""#));
    assert!(host.run(&format!("{as_account}{PODS}/web/exec")).contains(r#"cannot create resource \"pods/exec\""#));
    host.run("kubectl create rolebinding editor --clusterrole edit --serviceaccount default:default");
    assert_eq!(host.run(&post), "POST a=b [] body");

    let _private = host.background("busybox httpd -f -h www -p 127.0.0.1:8080");
    host.run(&format!(r#"{RUN} liar --overrides '{{"spec": {{"nodeName": "nowhere"}}}}'"#));
    host.run(r#"kubectl patch pod liar --subresource status -p '{"status": {"podIP": "127.0.0.1"}}'"#);
    assert!(proxy("", "liar:8080/proxy/page.html").contains("address not allowed"));

    let node = host.json("skiff status -o json")["nodes"][0]["address"].clone();
    host.run(&format!(r#"kubectl patch pod liar --subresource status -p '{{"status": {{"podIP": {node}}}}}'"#));
    assert_eq!(proxy("", "https:liar:10250/proxy/healthz"), "Unauthorized", "a pod is shown no certificate");
}

#[test]
fn top_shows_what_each_pod_and_each_node_uses() {
    let host = Host::with_nodes(2);
    let spec = r#"--overrides '{"spec": {"nodeName": "node-1"}}'"#;
    host.run(&format!("{RUN} idle {spec}; {RUN} busy {spec} -- sh -c 'x=$(seq 1000000); while :; do :; done'"));
    let heavy = "--no-headers | awk '$2 + 0 > 20 && ($3 + 0 > 4 || $4 + 0 > 4) {print $1}'";
    host.until(&format!("kubectl top pod {heavy}"), "busy");
    host.until(&format!("kubectl top node {heavy}"), "node-1");
    assert_eq!(host.run("kubectl top node node-2 --no-headers | awk '{print $2, $4}'"), "0m 0Mi");
    host.until("kubectl get podmetrics -l run=idle -o jsonpath='{.items[*].containers[*].name}'", "idle");
    assert_eq!(host.run("kubectl get podmetrics -A --field-selector metadata.name=busy --no-headers | wc -l"), "1");
    host.fails("kubectl top pod absent", "not found");
}

#[test]
fn a_simulated_pod_says_that_nothing_runs_in_it() {
    let host = Host::empty();
    host.run(&format!("skiff up --runtime sim --nodes 1; {RUN} web; kubectl wait pod/web --for condition=Ready"));
    for command in ["exec web -- true", "port-forward web :80", &format!("get --raw {PODS}/web/proxy/")] {
        host.fails(&format!("kubectl {command}"), "simulated: nothing runs in it");
    }
    assert_eq!(host.run("kubectl top pod --no-headers | tr -s ' '"), "web 0m 0Mi");
}

#[test]
fn init_and_debug_containers_have_logs() {
    let host = Host::with_nodes(1);
    let init = r#"{"name": "first", "image": "skiff.local/hello:1", "command": ["echo", "prepared"]}"#;
    host.run(&format!(r#"{RUN} web --overrides '{{"spec": {{"initContainers": [{init}]}}}}'"#));
    host.until("kubectl logs web -c first; kubectl logs web -c web", "prepared\nHello from web");
    host.run("kubectl debug web --image skiff.local/hello:1 -c probe --target web --profile general -- ps");
    host.until("kubectl logs web -c probe | grep -om1 httpd", "httpd");
}

#[test]
fn a_follower_misses_no_line_when_a_log_is_rotated() {
    let host = Host::with_nodes(1);
    let script = "seq 300000; until [ -e /more ]; do sleep 0.1; done; echo new; sleep 3600";
    host.run(&format!("{RUN} chatty -- sh -c '{script}'"));
    host.until("kubectl logs chatty --tail 1", "300000");
    let _follower = host.background("kubectl logs -f chatty --tail 1 >followed");
    host.until("find .local/share/skiff -name 'chatty.0.log*' | wc -l", "2");
    host.run("kubectl exec chatty -- touch /more");
    host.until("cat followed", "300000\nnew");
    assert_eq!(host.run("kubectl logs chatty --tail 2"), "300000\nnew");
    assert_eq!(host.run("find .local/share/skiff -name chatty.0.log -exec cat {} + | wc -l"), "1");
}
