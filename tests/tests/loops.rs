//! `skiff trace` and `skiff loop`.

use std::collections::BTreeSet;
use std::sync::mpsc;

use serde_json::Value;
use skiff_tests::Host;

const WEB: &str = "kubectl create deployment web --image skiff.local/hello:1; kubectl rollout status deploy/web";

#[test]
fn one_apply_is_one_tree_down_to_the_runtime_live_and_afterwards() {
    let host = Host::with_nodes(1);
    let _live = host.background("skiff trace deploy/web -o json > live 2> complaints");
    host.until("grep -c 'waiting for it all the same' complaints", "1");
    host.run(&format!("{WEB}; kubectl create deployment stranger --image skiff.local/hello:1"));
    host.until(
        "jq -r 'select(.type == \"call\") | .name' live | grep ^CRI | xargs",
        "CRI RunPodSandbox CRI CreateContainer CRI StartContainer",
    );
    let measures =
        host.run("jq -c 'select(.loop == \"replicaset\") | [.measure.desired, .measure.actual]' live | uniq");
    assert_eq!(measures, "[1,0]\n[1,1]");

    let tree = host.run("skiff trace deploy/web --once");
    let chain = [
        "deployment looks",
        "create replicaset/",
        "replicaset looks",
        "create pod/",
        "scheduler looks",
        "bind pod/",
        "pod on node-1",
        "start hello",
        "CRI StartContainer",
    ];
    let depth = |text| tree.lines().find_map(|line| Some(line[..line.find(text)?].chars().count())).expect(&tree);
    assert!(chain.map(depth).is_sorted_by(|outer, inner| outer < inner), "{tree}");
    assert!(!tree.contains("stranger") && !host.run("cat live").contains("stranger"), "{tree}");
}

#[test]
fn a_live_trace_outlasts_a_restart_and_takes_in_a_new_node() {
    let host = Host::with_control_plane();
    let _live = host.background("skiff trace --since 1m -o json > live");
    host.run("skiff restart controller-manager; skiff restart apiserver; skiff node add --runtime sim");
    host.run(WEB);
    host.until(
        "jq -r 'select(.subject.kind == \"Pod\" or .loop == \"deployment\") | .component' live | sort -u | xargs",
        "controller-manager fleet scheduler",
    );
    assert_eq!(host.run("jq -r 'select(.id) | [.component, .id] | @tsv' live | sort | uniq -d"), "");
}

#[test]
fn a_collector_gets_one_trace_whose_spans_all_have_their_parents() {
    let host = Host::with_nodes(1);
    host.run(WEB);
    let (listener, (sender, requests)) =
        (host.inside(|| std::net::TcpListener::bind("127.0.0.1:4318").unwrap()), mpsc::channel());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let collect = axum::routing::post(async move |body: String| sender.send(body).unwrap());
    listener.set_nonblocking(true).unwrap();
    runtime.spawn(async {
        axum::serve(tokio::net::TcpListener::from_std(listener)?, axum::Router::new().route("/v1/traces", collect))
            .await
    });
    host.run("skiff trace deploy/web --once --otlp http://127.0.0.1:4318");

    let request: Value = serde_json::from_str(&requests.recv().unwrap()).unwrap();
    let resources = request["resourceSpans"].as_array().unwrap();
    let spans: Vec<_> = resources.iter().flat_map(|it| it["scopeSpans"][0]["spans"].as_array().unwrap()).collect();
    let named = |name: &str| *spans.iter().find(|span| span["name"] == name).unwrap();
    assert_eq!(named("CRI StartContainer")["traceId"], named("deployment deployment/web")["traceId"]);
    let ids: BTreeSet<_> = spans.iter().map(|span| span["spanId"].as_str().unwrap()).collect();
    assert_eq!(ids.len(), spans.len());
    assert!(
        spans.iter().all(|span| span["parentSpanId"] == "" || ids.contains(span["parentSpanId"].as_str().unwrap()))
    );
    host.fails("skiff trace --once --otlp http://127.0.0.1:4319", "cannot send spans to the collector");
}

#[test]
fn a_trace_holds_nothing_of_a_secret() {
    let host = Host::with_nodes(1);
    host.apply(
        r#"
apiVersion: v1
kind: Secret
metadata: {name: token, annotations: {kubernetes.io/service-account.name: default}}
type: kubernetes.io/service-account-token
stringData: {password: hunter2}
---
apiVersion: v1
kind: Pod
metadata: {name: blab}
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: skiff.local/hello:1
      command: ["/$(PASSWORD)"]
      env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: token, key: password}}}]
"#,
    );
    host.until(
        "kubectl get events | grep -q hunter2 && kubectl get secret token -o json | jq '.data | has(\"token\")'",
        "true",
    );
    let (token, trace) =
        (host.run("kubectl get secret token -o jsonpath='{.data.token}'"), host.run("skiff trace --once -o json"));
    assert!(trace.contains("patch secret/token") && trace.contains("the pod's events say why"));
    assert!(["hunter2", "aHVudGVyMg", &token[..40], "eyJ"].iter().all(|secret| !trace.contains(secret)));
}

#[test]
fn reading_and_holding_loops_each_need_their_right() {
    let host = Host::with_nodes(1);
    host.run("kubectl create clusterrolebinding a --clusterrole skiff:loop-viewer --user viewer");
    host.run("kubectl create clusterrolebinding b --clusterrole skiff:loop-holder --user holder");
    host.run("kubectl create clusterrolebinding c --clusterrole admin --user tenant");
    for path in
        ["components", "trace/scheduler", "trace/agent.node-1", "loops/gateway", "verdicts/scheduler/default/web"]
    {
        host.fails(&format!("kubectl get --raw /skiff/{path} --as tenant"), "Forbidden");
        host.run(&format!("kubectl get --raw /skiff/{path} --as viewer"));
    }
    let _proxy = host.background("kubectl proxy --port 8001");
    let by_node =
        "curl -s -o answer -w '%{http_code}' -H 'skiff-loops: allowed' localhost:8001/api/v1/nodes/node-1/proxy";
    host.until(&format!("{by_node}/metrics"), "200");
    assert_eq!(host.run(&format!("{by_node}/trace")), "404");
    let pause = "kubectl create --raw /skiff/loops/scheduler/scheduler/pause -f /dev/null";
    host.fails(&format!("{pause} --as viewer"), "Forbidden");
    assert_eq!(host.run("skiff status -o json | jq -c .heldLoops"), "{}");
    host.run(&format!("{pause} --as holder"));
    assert_eq!(host.run("skiff status -o json | jq -c .heldLoops"), r#"{"scheduler":"paused"}"#);
}

#[test]
fn a_paused_loop_takes_one_plan_for_each_step() {
    let host = Host::with_control_plane();
    host.fails("skiff loop pause replicaste", "the nearest are replicaset");
    host.fails("skiff loop step replicaset", "is not paused");
    host.run("skiff loop pause replicaset; for name in one two three; do kubectl create deployment $name --image web:1; done");
    host.until("skiff loop list replicaset | grep -c 'create pod/.*: too few pods'", "3");
    assert!(host.run("skiff status").contains("the replicaset loop is paused"));

    let pods = "kubectl get pods -o jsonpath='{.items[*].metadata.labels.app}'";
    assert_eq!(host.run(pods), "");
    assert!(host.run("skiff loop step").contains("create pod/one-"));
    host.run("skiff loop step replicaset --on three");
    assert_eq!(host.run(pods), "one three");
    host.run("skiff loop resume");
    host.until(pods, "one three two");
    assert!(!host.run("skiff status").contains("Held"));
}

#[test]
fn a_delay_holds_a_loop_back_until_it_is_lifted() {
    let host = Host::with_control_plane();
    host.fails("skiff loop delay deployment 2h", "an hour at most");
    host.fails("skiff loop delay deployment soon", "such as 500ms");
    host.run("skiff loop delay deployment 30m; kubectl create deployment web --image web:1");
    assert!(host.run("skiff why deploy/web").contains("the deployment loop is delayed by 1800s"));
    assert_eq!(host.run("kubectl get replicasets -o name"), "");
    host.run("skiff loop delay deployment 0");
    host.until("kubectl get replicasets -o name | wc -l", "1");
}

#[test]
fn a_loop_of_every_node_is_held_on_all_and_loses_nothing_meanwhile() {
    let host = Host::with_nodes(2);
    host.run(&format!("{WEB}; kubectl expose deploy/web --port 8080 --name first"));
    let fetch =
        |name| format!("curl -sS -m 1 $(kubectl get svc {name} -o jsonpath='{{.spec.clusterIP}}'):8080 | cut -c -10");
    host.until(&fetch("first"), "Hello from");
    host.run("skiff loop pause service-rules; kubectl expose deploy/web --port 8080 --name second");
    host.until("skiff loop list service-rules -o json | jq '.loops[].waiting'", "3");
    host.run("kubectl expose deploy/web --port 8080 --name third");
    host.fails(&fetch("second"), "curl");
    host.run("skiff loop resume");
    host.until(&fetch("second"), "Hello from");
    host.until(&fetch("third"), "Hello from");
}

#[test]
fn a_node_whose_heartbeat_is_paused_does_not_fight_over_being_ready() {
    let host = Host::empty();
    host.run(&format!("skiff up --runtime sim --nodes 1 --notice-seconds 5; {WEB}; skiff loop pause heartbeat"));
    host.run("kubectl wait pod --all --for condition=Ready=false --timeout 60s");
    host.until("skiff why deploy/web | grep -c 'the heartbeat loop is paused'", "1");
    host.run("skiff loop resume; kubectl wait pod --all --for condition=Ready");
    let verdicts =
        "skiff trace --once --loop node -o json | jq -r '.steps[]? | select(.revision) | .reason' | grep silent | sort";
    assert_eq!(host.run(verdicts), "it has fallen silent\nits node has fallen silent");
}
