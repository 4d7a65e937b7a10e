//! Volumes, variables, names and security contexts.

use super::*;

fn mounting(mut volume: Value) -> Scene {
    volume["name"] = "v".into();
    pod().spec(json!({"volumes": [volume]})).web(json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]}))
}

#[test]
fn volumes_are_filled_beside_the_start_of_the_sandbox() {
    assert_eq!(mounting(json!({"emptyDir": {}})).work(0), ["run a sandbox", "fill the volume v"]);
}

#[test]
fn a_missing_object_or_key_holds_the_pod_and_is_named() {
    let scene = || mounting(json!({"secret": {"secretName": "s", "items": [{"key": "k", "path": "p"}]}}));
    for (scene, why) in [
        (scene(), "secret \"s\" not found"),
        (scene().given(Sort::Secret, "s", "other", ""), "references non-existent secret key: k"),
    ] {
        let scene = scene.sandbox();
        assert!(scene.work(0).is_empty());
        assert_eq!(scene.plan(0).events[0].message, format!("MountVolume.SetUp failed for volume \"v\" : {why}"));
    }
    assert_eq!(scene().given(Sort::Secret, "s", "k", "").sandbox().work(0), ["create web"]);
    assert_eq!(mounting(json!({"configMap": {"name": "c", "optional": true}})).sandbox().work(0), ["create web"]);
}

#[test]
fn an_item_cannot_leave_its_volume() {
    for path in ["../p", "/p", "a/../../p", "..data", "."] {
        let volume = json!({"configMap": {"name": "c", "items": [{"key": "k", "path": path}]}});
        assert!(mounting(volume).given(Sort::ConfigMap, "c", "k", "").sandbox().work(0).is_empty(), "{path}");
    }
}

#[test]
fn a_volume_is_filled_again_when_its_source_changes_or_its_token_ages() {
    let sources =
        json!([{"configMap": {"name": "c"}}, {"serviceAccountToken": {"path": "t", "expirationSeconds": 1000}}]);
    let scene =
        mounting(json!({"projected": {"sources": sources}})).given(Sort::ConfigMap, "c", "k", "1").sandbox().running();
    assert!(scene.work(799).is_empty());
    assert_eq!(scene.work(800), ["fill the volume v"]);
    assert_eq!(scene.given(Sort::ConfigMap, "c", "k", "2").work(0), ["fill the volume v"]);
}

#[test]
fn a_secret_reaches_the_container_and_shows_nowhere_in_the_plan() {
    let variables = json!({"envFrom": [{"prefix": "DB_", "secretRef": {"name": "s"}}]});
    let scene = || {
        mounting(json!({"secret": {"secretName": "s"}})).web(variables.clone()).given(Sort::Secret, "s", "k", "hush")
    };
    assert_eq!(scene().sandbox().creation().container.envs, [KeyValue { key: "DB_k".into(), value: "hush".into() }]);
    assert!(!format!("{:?}", [scene().plan(0), scene().sandbox().plan(0)]).contains("hush"));
}

#[test]
fn a_missing_variable_holds_its_container_unless_it_is_optional() {
    let scene = |optional| {
        let from = json!({"configMapKeyRef": {"name": "c", "key": "k", "optional": optional}});
        pod().web(json!({"env": [{"name": "A", "valueFrom": from}]})).given(Sort::ConfigMap, "c", "other", "").sandbox()
    };
    assert_eq!(scene(false).waiting(0)["message"], "couldn't find key k in ConfigMap shop/c");
    assert_eq!(scene(true).creation().container.envs, []);
}

#[test]
fn run_as_non_root_refuses_an_image_that_runs_as_root() {
    let careful = || pod().spec(json!({"securityContext": {"runAsNonRoot": true}}));
    assert_eq!(careful().sandbox().waiting(0)["reason"], "CreateContainerConfigError");
    assert_eq!(careful().web(json!({"securityContext": {"runAsUser": 7}})).sandbox().work(0), ["create web"]);
}

#[test]
fn a_sysctl_that_reaches_beyond_the_pod_fails_it() {
    let setting = |name| pod().spec(json!({"securityContext": {"sysctls": [{"name": name, "value": "1"}]}}));
    assert_eq!(setting("net/ipv4/tcp_syncookies").work(0), ["run a sandbox"]);
    for refused in [setting("kernel.msgmax"), setting("net.ipv4.tcp_syncookies").spec(json!({"hostNetwork": true}))] {
        assert!(refused.work(0).is_empty());
        assert_eq!([&refused.status(0)["phase"], &refused.status(0)["reason"]], ["Failed", "SysctlForbidden"]);
    }
}

#[test]
fn the_dns_policy_picks_the_resolver_and_the_pod_adds_to_it() {
    let mut machine = Machine::simulated("node", "10.0.1.0/24".parse().unwrap());
    machine.settings.resolv_conf = "# ours\nnameserver 10.1.1.1\nsearch lan\n".into();
    let resolver = |spec, machine: &Machine| {
        let pod = serde_json::from_value(pod().spec(spec).pod).unwrap();
        let DnsConfig { servers, searches, options } = config::sandbox(&pod, 0, machine).dns_config.unwrap();
        [servers, searches, options].concat().join(" ")
    };
    assert_eq!(resolver(json!({}), &machine), "10.1.1.1 lan");
    machine.settings.cluster_dns = Some([10, 96, 0, 10].into());
    let own = json!({"dnsConfig": {"options": [{"name": "ndots", "value": "2"}, {"name": "edns0"}]}});
    assert_eq!(
        resolver(own, &machine),
        "10.96.0.10 shop.svc.cluster.local svc.cluster.local cluster.local lan ndots:2 edns0"
    );
    assert_eq!(resolver(json!({"hostNetwork": true}), &machine), "10.1.1.1 lan");
    assert_eq!(
        resolver(json!({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["10.2.2.2"]}}), &machine),
        "10.2.2.2"
    );
}

#[test]
fn a_pod_waits_for_a_host_port_that_another_has() {
    let on = |port| pod().web(json!({"ports": [{"containerPort": 80, "hostPort": port}]}));
    assert!(on(80).beside(on(80)).work(0).is_empty());
    assert_eq!(on(81).beside(on(80)).work(0), ["run a sandbox"]);
}
