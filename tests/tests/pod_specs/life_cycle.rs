//! Init containers, sidecars, probes, hooks, deadlines, ephemeral containers and static pods.

use std::convert::Infallible;
use std::os::fd::AsFd;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::*;

#[test]
fn containers_start_and_stop_in_order_around_their_hooks() {
    let host = Host::with_nodes(1);
    let shared = json!([{"name": "v", "mountPath": "/v"}]);
    let say = |word| json!({"exec": {"command": ["sh", "-c", format!("echo {word} >>/v/diary")]}});
    let server = |name| format!("trap 'sleep 0.2; echo {name}-stops >>/v/diary; exit' TERM; sleep 3600 & wait");
    let started = json!({"exec": {"command": ["grep", "sidecar", "/v/diary"]}});
    let init = [
        container("init", "echo init >>/v/diary", json!({"volumeMounts": shared})),
        container(
            "sidecar",
            &format!("sleep 0.3; echo sidecar >>/v/diary; {}", server("sidecar").replace("sleep 0.2;", "")),
            json!({"volumeMounts": shared, "restartPolicy": "Always", "startupProbe": started}),
        ),
    ];
    let main =
        json!({"volumeMounts": shared, "lifecycle": {"postStart": say("post-start"), "preStop": say("pre-stop")}});
    let volumes = json!([{"name": "v", "hostPath": {"path": "/run/v", "type": "DirectoryOrCreate"}}]);
    host.apply(&pod("web", &server("main"), main, json!({"initContainers": init, "volumes": volumes})));
    host.until(&readiness("web"), "True");
    host.run(
        "kubectl debug web --image skiff.local/hello:1 -c look --target main --profile general -- cat /proc/1/comm",
    );
    host.until("kubectl logs web -c look", "sh");
    host.run("kubectl delete pod web");
    let diary = host.run(&format!("xargs <{}/run/v/diary", node_root(&host)));
    assert_eq!(diary, "init sidecar post-start pre-stop main-stops sidecar-stops");
}

#[test]
fn probes_decide_on_readiness_and_restarts_and_a_hung_one_delays_nobody() {
    let host = Host::with_nodes(1);
    let hang = json!({"exec": {"command": ["sleep", "3600"]}});
    let hung = json!({"readinessProbe": {"exec": hang["exec"], "periodSeconds": 1}});
    host.apply(&pod("hung", IDLE, hung, json!({})));
    host.apply(&pod(
        "hooked",
        IDLE,
        json!({"lifecycle": {"postStart": hang, "preStop": hang}}),
        json!({"terminationGracePeriodSeconds": 1}),
    ));
    let main = json!({
        "ports": [{"name": "http", "containerPort": 80}],
        "readinessProbe": {"httpGet": {"port": "http", "path": "/ok"}, "periodSeconds": 1, "failureThreshold": 1},
        "livenessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1},
    });
    host.apply(&pod("web", &format!("touch /www/ok; httpd -h /www; {IDLE}"), main, json!({})));
    host.until(&readiness("web"), "True");
    host.run(&inside("web", "rm /www/ok"));
    host.until(&readiness("web"), "False");
    await_event(&host, "web", "Readiness probe failed: HTTP probe failed with statuscode: 404");
    host.run(&inside("web", "killall httpd"));
    host.until(&field("web", "{..restartCount} {..containerStatuses[0].ready}"), "1 true");
    await_event(&host, "web", "Container main failed liveness probe, will be restarted");

    await_event(&host, "hung", "Readiness probe failed: command timed out");
    assert_eq!(host.run(&field("hooked", "{..waiting.reason}")), "ContainerCreating");
    host.run("kubectl delete pod hooked --timeout 60s");
}

#[test]
fn a_grpc_probe_asks_about_the_service_that_it_names() {
    let host = Host::with_nodes(1);
    let (runtime, listener) = listen_on_node(&host, 50051);
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            tokio::spawn(server.serve_connection(TokioIo::new(stream), hyper::service::service_fn(health)));
        }
    });
    for name in ["well", "ill"] {
        let main = json!({"readinessProbe": {"grpc": {"port": 50051, "service": name}, "periodSeconds": 1}});
        host.apply(&pod(name, IDLE, main, json!({"hostNetwork": true})));
    }
    host.until(&readiness("well"), "True");
    await_event(&host, "ill", "service unhealthy");
}

#[test]
fn an_https_probe_takes_any_certificate_and_heeds_the_answer() {
    let host = Host::with_nodes(1);
    let folder = tempfile::tempdir().unwrap();
    let stranger = skiff_pki::Authority::open(folder.path()).unwrap();
    stranger.issue_server("web", ["elsewhere"]).unwrap().save(folder.path(), "web").unwrap();
    let [authority, certificate, key] = ["ca.crt", "web.crt", "web.key"].map(|name| folder.path().join(name));
    let answer = |request: http::Request<Incoming>| async move {
        let status = if request.uri().path() == "/well" { 200 } else { 503 };
        Ok::<_, Infallible>(http::Response::builder().status(status).body(String::new()).unwrap())
    };
    let (runtime, listener) = listen_on_node(&host, 8443);
    let tls = skiff_pki::server_config(&authority, &certificate, &key).unwrap();
    runtime.spawn(skiff_pki::serve(listener, tls, tower::service_fn(answer)));
    for name in ["well", "ill"] {
        let probe = json!({"httpGet": {"scheme": "HTTPS", "port": 8443, "path": name}, "periodSeconds": 1});
        host.apply(&pod(name, IDLE, json!({"readinessProbe": probe}), json!({"hostNetwork": true})));
    }
    host.until(&readiness("well"), "True");
    await_event(&host, "ill", "HTTP probe failed with statuscode: 503");
}

/// Stands in for a server in a pod that has the node's network.
fn listen_on_node(host: &Host, port: u16) -> (tokio::runtime::Runtime, tokio::net::TcpListener) {
    let network = std::fs::File::open(node_root(host).replace("root", "ns/net")).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = host.inside(|| {
        rustix::thread::move_into_link_name_space(network.as_fd(), None).unwrap();
        runtime.block_on(tokio::net::TcpListener::bind(("0.0.0.0", port))).unwrap()
    });
    (runtime, listener)
}

/// Only the service `well` is serving.
async fn health(
    request: http::Request<Incoming>,
) -> Result<http::Response<impl hyper::body::Body<Data = Bytes, Error = Infallible>>, Infallible> {
    assert_eq!(request.uri().path(), "/grpc.health.v1.Health/Check");
    let status = if request.into_body().collect().await.unwrap().to_bytes().ends_with(b"well") { 1 } else { 2 };
    let trailers = http::HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
    let body = Full::new(Bytes::from(vec![0, 0, 0, 0, 2, 8, status])).with_trailers(async { Some(Ok(trailers)) });
    Ok(http::Response::builder().header("content-type", "application/grpc").body(body).unwrap())
}

#[test]
fn a_pod_that_ends_says_why() {
    let host = Host::with_nodes(1);
    let once = || json!({"restartPolicy": "Never"});
    host.apply(&pod("file", "echo -n why >/dev/termination-log", json!({}), once()));
    host.apply(&pod(
        "log",
        "echo -n oops; exit 1",
        json!({"terminationMessagePolicy": "FallbackToLogsOnError"}),
        once(),
    ));
    host.apply(&pod("late", IDLE, json!({}), json!({"activeDeadlineSeconds": 1})));
    host.apply(&pod(
        "hook",
        IDLE,
        json!({"lifecycle": {"postStart": {"exec": {"command": ["false"]}}}}),
        json!({"terminationGracePeriodSeconds": 1}),
    ));
    // With a process left to outlast it, the kill is seen before the exit.
    let hungry = r#"sleep 1; awk 'BEGIN {s = "x"; while (1) s = s s}'; sleep 1; exit 1"#;
    host.apply(&pod("hungry", hungry, json!({"resources": {"limits": {"memory": "32Mi"}}}), once()));
    host.until(&field("file", "{..terminated.message}"), "why");
    host.until(&field("log", "{..terminated.message}"), "oops");
    host.until(&field("late", "{.status.phase} {.status.reason}"), "Failed DeadlineExceeded");
    host.until(&field("hungry", "{..terminated.reason}"), "OOMKilled");
    await_event(&host, "hook", "PostStartHook failed");
}

#[test]
fn a_static_pod_follows_its_file_and_not_its_mirror() {
    let host = Host::with_nodes(1);
    let file = format!("{}/var/lib/skiff/manifests/web.json", node_root(&host));
    let install = |word| {
        host.write("web.json", pod("web", &format!("echo {word}; {IDLE}"), json!({}), json!({})));
        host.run(&format!("cp web.json {file}"));
        host.until("kubectl logs web-node-1", word);
    };
    install("first");
    host.until(&readiness("web-node-1"), "True");
    let run = field("web-node-1", "{..containerID}");
    let before = host.run(&run);
    restart_agent(&host);
    host.run("kubectl delete pod web-node-1");
    host.until(&run, &before);

    install("second");
    host.run(&format!("rm {file}"));
    host.until(&format!("kubectl get pods -o name; ls {}/var/lib/skiff/pods", node_root(&host)), "");
}

#[test]
fn a_static_pod_starts_while_the_api_server_does_not_answer_and_is_mirrored_later() {
    let host = Host::with_nodes(1);
    let (root, server) = (node_root(&host), host.pid("apiserver", None).unwrap());
    let agent = host.pid("agent", Some("node-1")).unwrap();
    let volumes = json!([{"name": "v", "hostPath": {"path": "/run/v", "type": "DirectoryOrCreate"}}]);
    let main = json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]});
    host.write("web.json", pod("web", &format!("echo ran >>/v/diary; {IDLE}"), main, json!({"volumes": volumes})));
    host.run(&format!("kill -STOP {server}; kill -9 {agent}; cp web.json {root}/var/lib/skiff/manifests"));
    host.until(&format!("cat {root}/run/v/diary"), "ran");
    host.run(&format!("kill -CONT {server}"));
    host.until(&readiness("web-node-1"), "True");
    assert_eq!(host.run(&format!("cat {root}/run/v/diary")), "ran");
}
