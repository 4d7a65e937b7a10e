//! Pods on real containerd: how they start, what they print, and how they end.

use skiff_tests::Host;

const RUN: &str = "kubectl run --image skiff.local/hello:1";

fn events(pod: &str) -> String {
    format!("kubectl get events --field-selector involvedObject.name={pod} -o jsonpath='{{.items[*].reason}}'")
}

#[test]
fn a_deployment_spreads_over_nodes_whose_pods_reach_one_another() {
    let host = Host::with_nodes(3);
    host.run("kubectl create deployment web --image skiff.local/hello:1 --replicas 3");
    host.run("kubectl rollout status deployment/web --timeout 90s");
    assert_eq!(host.run("kubectl get pods -o name --field-selector spec.nodeName=node-2 | wc -l"), "1");
    let greetings =
        host.run("kubectl get pods -o jsonpath='{range .items[*]}Hello from {.metadata.name}{\"\\n\"}{end}'");
    host.until("kubectl logs -l app=web", &greetings);

    let addresses = host.run("kubectl get pods -o jsonpath='{.items[*].status.podIP}'");
    let visit = format!("for ip in {addresses}; do until busybox wget -qO- $ip:8080 2>/dev/null; do :; done; done");
    host.until(&format!("timeout 5 sh -c '{visit}'"), &greetings);
    host.run(&format!("{RUN} visitor --restart Never -- sh -c '{visit}'"));
    host.until("kubectl logs visitor", &greetings);

    host.until(&events("visitor"), "Scheduled Pulled Created Started");
    host.run("kubectl delete deployment/web pod/visitor");
    host.until("kubectl get pods -o name; find .local/share/skiff/clusters/default/nodes/*/skiff/pods -mindepth 1", "");
}

#[test]
fn a_container_gets_what_its_spec_says_and_is_confined() {
    let host = Host::with_nodes(1);
    host.apply(
        r#"
apiVersion: v1
kind: Pod
metadata: {name: show}
spec:
  hostname: chosen
  restartPolicy: Never
  containers:
  - name: show
    image: skiff.local/hello:1
    workingDir: /www
    env:
    - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
    - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    - {name: WHERE, value: "on $(NODE)"}
    resources: {limits: {cpu: 500m, memory: 32Mi}}
    command: [sh, -c]
    args:
    - |
      echo "$(WHERE)" $PWD `hostname` pid $$$$; [ $IP = `hostname -i` ] && echo named
      cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes 2>/dev/null
      cut -d' ' -f1 cpu.max cpu/cpu.cfs_quota_us 2>/dev/null
      grep -c '^proc /proc/sys proc ro' /proc/mounts
"#,
    );
    host.run("kubectl wait pod/show --for jsonpath='{.status.phase}'=Succeeded --timeout 90s");
    assert_eq!(host.run("kubectl logs show"), "on node-1 /www chosen pid 1\nnamed\n33554432\n50000\n1");
}

#[test]
fn a_crashing_container_backs_off_and_keeps_its_last_log() {
    let host = Host::with_nodes(1);
    host.run(&format!("{RUN} crash -- sh -c 'echo last words; exit 3'"));
    let fields = "{.state.waiting.reason} {.lastState.terminated.exitCode}";
    let status = format!("kubectl get pod crash -o jsonpath='{{range .status.containerStatuses[*]}}{fields}{{end}}'");
    host.until(&status, "CrashLoopBackOff 3");
    assert_eq!(host.run("kubectl logs crash --previous"), "last words");
    host.until(&format!("{} | grep -o BackOff", events("crash")), "BackOff");

    host.run(&format!("{RUN} typo --restart Never --command -- no-such-program"));
    host.until("kubectl get pod typo -o jsonpath='{.status.phase} {..terminated.reason}'", "Failed StartError");
}

#[test]
fn a_followed_log_shows_a_graceful_stop_and_ends_with_the_container() {
    let host = Host::with_nodes(1);
    host.run(&format!("{RUN} polite -- sh -c 'trap \"echo bye; exit\" TERM; seq 3; sleep 3600 & wait'"));
    host.until("kubectl logs polite --tail 2", "2\n3");
    assert_eq!(host.run("kubectl logs polite --limit-bytes 3"), "1\n2");
    assert_eq!(host.run("kubectl logs polite --since-time 2999-01-01T00:00:00Z"), "");
    assert_eq!(host.run("kubectl logs polite --timestamps --since 1h | grep -c '^20.*Z [123]$'"), "3");
    host.fails("kubectl logs polite --previous", "previous terminated container \"polite\"");

    let _follower = host.background("sh -c 'kubectl logs -f polite && echo ended' >followed");
    host.until("cat followed", "1\n2\n3");
    host.run("kubectl delete pod polite");
    host.until("cat followed", "1\n2\n3\nbye\nended");
}

#[test]
fn a_container_that_ignores_the_request_to_stop_is_killed_when_its_grace_is_cut_short() {
    let host = Host::with_nodes(1);
    host.run(&format!("{RUN} deaf -- sleep 3600; kubectl wait pod/deaf --for condition=Ready --timeout 90s"));
    host.run("kubectl delete pod deaf --grace-period 3000 --wait=false");
    host.until(&format!("{} | grep -o Killing", events("deaf")), "Killing");
    assert_eq!(host.run("kubectl get pod deaf -o jsonpath='{.status.phase}'"), "Running");
    host.run("kubectl delete pod deaf --grace-period 1 --timeout 90s");
}

#[test]
fn an_agent_answers_nobody_but_the_api_server() {
    let host = Host::with_nodes(1);
    let node = host.json("skiff status -o json")["nodes"][0]["address"].clone();
    let ask = |credentials| {
        let curl = "curl -s -o /dev/null -w '%{http_code}' --cacert ca.crt";
        host.run(&format!(
            "cd .local/share/skiff/clusters/default/pki; {curl} {credentials} https://{node}:10250/containerLogs/a/b/c"
        ))
    };
    assert_eq!(ask(""), "401");
    assert_eq!(ask("--cert admin.crt --key admin.key"), "403");
    assert_eq!(ask("--cert apiserver-client.crt --key apiserver-client.key"), "404");
}
