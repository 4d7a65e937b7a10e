//! Security contexts, namespaces, names, host ports and resources.

use super::*;

#[test]
fn a_security_context_confines_or_frees_a_container() {
    let host = Host::with_nodes(1);
    let strict = json!({
        "runAsUser": 7, "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let shared = json!({"runAsUser": 1, "runAsGroup": 8, "supplementalGroups": [9], "runAsNonRoot": true,
        "sysctls": [{"name": "net.ipv4.tcp_fin_timeout", "value": "17"}]});
    let show = r#"id -u; id -G; awk '/^(CapBnd|NoNewPrivs|Seccomp):/ {print $2}' /proc/self/status
        cat /proc/sys/net/ipv4/tcp_fin_timeout; touch /tmp/a 2>&1 | grep -o Read-only"#;
    host.apply(&pod(
        "strict",
        &format!("({show}) | xargs; {IDLE}"),
        json!({"securityContext": strict}),
        json!({"securityContext": shared}),
    ));
    let try_mount = format!("mount -t tmpfs none /tmp 2>/dev/null && echo may || echo may not; {IDLE}");
    host.apply(&pod("plain", &try_mount, json!({}), json!({})));
    host.apply(&pod("free", &try_mount, json!({"securityContext": {"privileged": true, "runAsGroup": 5}}), json!({})));
    host.until("kubectl logs strict", "7 8 9 0000000000000400 1 2 17 Read-only");
    host.until("kubectl logs plain; kubectl logs free", "may not\nmay");
}

#[test]
fn a_seccomp_profile_of_the_node_confines_a_container_and_a_missing_one_holds_it() {
    let host = Host::with_nodes(1);
    let confined =
        |file| json!({"securityContext": {"seccompProfile": {"type": "Localhost", "localhostProfile": file}}});
    host.apply(&pod(
        "web",
        &format!("mkdir /tmp/a 2>&1 | grep -o 'not permitted'; {IDLE}"),
        confined("own/flat.json"),
        json!({}),
    ));
    await_event(&host, "web", "own/flat.json: no such file");
    let rule = json!({"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"});
    host.write("flat.json", json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}).to_string());
    host.run(&format!("install -D flat.json {}/var/lib/skiff/seccomp/own/flat.json", node_root(&host)));
    host.until("kubectl logs web", "not permitted");
}

#[test]
fn a_pod_has_the_namespaces_names_and_runtime_that_it_asks_for() {
    let host = Host::with_nodes(1);
    host.apply(&pod("node", IDLE, json!({}), json!({"hostNetwork": true, "hostPID": true, "hostIPC": true})));
    let named = json!({
        "shareProcessNamespace": true, "hostname": "a", "subdomain": "b", "setHostnameAsFQDN": true,
        "hostAliases": [{"ip": "10.9.9.9", "hostnames": ["far"]}],
        "dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}, "runtimeClassName": "runc",
    });
    for handler in ["runc", "absent"] {
        host.apply(&format!(
            "apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nmetadata: {{name: {handler}}}\nhandler: {handler}"
        ));
    }
    host.apply(&pod("named", IDLE, json!({}), named));
    host.apply(&pod("lost", IDLE, json!({}), json!({"runtimeClassName": "absent"})));

    let list = |process: &str| format!("for kind in net pid ipc; do readlink {process}/ns/$kind; done");
    host.until(&inside("node", &list("/proc/self")), &host.run(&list(node_root(&host).trim_end_matches("/root"))));
    host.until(
        &field("node", "{.status.podIP}"),
        &host.run("kubectl get node node-1 -o jsonpath='{.status.addresses[0].address}'"),
    );
    let show = inside("named", "hostname; cat /proc/1/comm /etc/resolv.conf; tail -1 /etc/hosts");
    host.until(&show, "a.b.default.svc.cluster.local\nsh\nnameserver 127.0.0.1\n10.9.9.9\tfar");
    let orphan = host.run(&inside("named", "sh -c \"sleep 3600 >/dev/null 2>&1 & echo \\$!\""));
    host.run(&inside("named", &format!("kill {orphan}")));
    host.until(&inside("named", &format!("test -e /proc/{orphan} || echo reaped")), "reaped");
    await_event(&host, "lost", r#"no runtime for "absent" is configured"#);
}

#[test]
fn a_host_port_leads_to_one_pod_at_a_time_from_everywhere() {
    let host = Host::with_nodes(1);
    let serve = format!("hostname >/www/index.html; httpd -h /www; {IDLE}");
    let start = |name| {
        host.apply(&pod(
            name,
            &serve,
            json!({"ports": [{"containerPort": 80, "hostPort": 8088}]}),
            json!({"nodeName": "node-1"}),
        ))
    };
    let address = host.run("kubectl get node node-1 -o jsonpath='{.status.addresses[0].address}'");
    let fetch = |address: &str| format!("timeout 2 busybox wget -qO- {address}:8088");
    let on_node = format!("nsenter --net={}", node_root(&host).replace("root", "ns/net"));
    start("first");
    for visit in [fetch(&address), format!("{on_node} {}", fetch("127.0.0.1")), inside("first", &fetch(&address))] {
        host.until(&visit, "first");
    }
    start("second");
    await_event(&host, "second", "free ports for the requested pod ports");
    host.run("kubectl delete pod first second");
    start("second");
    host.until(&fetch(&address), "second");
    host.run("kubectl delete pod second");
    host.until(&format!("{on_node} nft list tables | grep -c ports_ || true"), "0");
}

#[test]
fn a_pod_and_its_container_are_limited_and_resized_in_place() {
    let host = Host::with_nodes(1);
    let resources =
        |cpu, memory| json!({"requests": {"cpu": cpu, "memory": memory}, "limits": {"cpu": cpu, "memory": memory}});
    host.apply(&pod("web", IDLE, json!({"resources": resources("200m", "32Mi")}), json!({})));
    host.until(&readiness("web"), "True");
    let uid = host.run(&field("web", "{.metadata.uid}"));
    let files = format!("find /sys/fs/cgroup -path '*/pod{uid}*' 2>/dev/null");
    let values = |path: &str| format!("({files} || true) | grep -E '{uid}/{path}$' | xargs cut -d' ' -f1 | xargs");
    let (cpu, memory) = ("(cpu.max|cpu.cfs_quota_us)", "(memory.max|memory.limit_in_bytes)");
    assert_eq!(host.run(&values("pids.max")), "4096");

    for (amounts, quota, bytes) in
        [(resources("400m", "64Mi"), "40000", "67108864"), (resources("100m", "48Mi"), "10000", "50331648")]
    {
        let patch = json!({"spec": {"containers": [{"name": "main", "resources": amounts}]}});
        host.run(&format!("kubectl patch pod web --subresource resize -p '{patch}'"));
        host.until(&field("web", "{.status.containerStatuses[0].resources} {..restartCount}"), &format!("{amounts} 0"));
        let id = host.run(&field("web", "{..containerID}")).replace("containerd://", "");
        for (file, wanted) in [(cpu, quota), (memory, bytes)] {
            host.until(&values(&format!("({id}/)?{file}")), &format!("{wanted} {wanted}"));
        }
    }
    host.run("kubectl delete pod web");
    host.until(&format!("{files} || true"), "");
}

#[test]
fn a_memory_limit_is_lowered_only_when_the_container_uses_less() {
    let host = Host::with_nodes(1);
    let limited = |memory| json!({"requests": {"memory": "8Mi"}, "limits": {"memory": memory}});
    host.apply(&pod("web", IDLE, json!({"resources": limited("64Mi")}), json!({})));
    host.until(&readiness("web"), "True");
    host.run(&inside("web", "dd if=/dev/zero of=/dev/shm/ballast bs=1M count=40"));
    let patch = json!({"spec": {"containers": [{"name": "main", "resources": limited("24Mi")}]}});
    host.run(&format!("kubectl patch pod web --subresource resize -p '{patch}'"));
    await_event(&host, "web", "memory limit (25165824) below current usage");
    let state = r#"{..containerStatuses..limits.memory} {..restartCount} {..conditions[?(@.type=="PodResizeInProgress")].reason}"#;
    host.until(&field("web", state), "64Mi 0 Error");
    host.run(&inside("web", "rm /dev/shm/ballast"));
    host.until(&field("web", state), "24Mi 0");
}
