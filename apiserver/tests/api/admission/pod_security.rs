use serde_json::{Value, json};

use super::*;
use crate::client::*;

async fn label(api: &Api, labels: &[(&str, &str)]) -> Reply {
    let labels: Value =
        labels.iter().map(|(mode, value)| (format!("pod-security.kubernetes.io/{mode}"), *value)).collect();
    api.merge(DEFAULT, json!({"metadata": {"labels": labels}})).await
}

/// What is said against a pod with this in its spec and in its container.
async fn objection(standard: (&str, &str), spec: Value, container: Value) -> String {
    let api = Api::start().await;
    label(&api, &[("enforce", standard.0), ("enforce-version", standard.1)]).await;
    let mut pod = with(pod("a"), json!({"spec": spec}));
    json_patch::merge(&mut pod["spec"]["containers"][0], &container);
    let reply = api.post(PODS, pod).await;
    let heading = format!("pods \"a\" is forbidden: violates PodSecurity \"{}:{}\": ", standard.0, standard.1);
    refusal(&reply).1.replace(&heading, "")
}

#[tokio::test]
async fn baseline_refuses_what_reaches_into_the_node() {
    let context =
        json!({"seLinuxOptions": {"type": "x", "user": "u", "role": "r"}, "seccompProfile": {"type": "Unconfined"}});
    let spec = json!({"hostPID": true, "volumes": [{"name": "h", "hostPath": {"path": "/x"}}],
        "securityContext": with(context.clone(), json!({"sysctls": [{"name": "kernel.msgmax", "value": "1"}]}))});
    let more = json!({"privileged": true, "capabilities": {"add": ["SYS_ADMIN", "CHOWN"]}, "appArmorProfile": {"type": "Unconfined"}});
    let container = json!({"securityContext": with(context, more), "ports": [{"containerPort": 1, "hostPort": 1}]});
    let all = [
        r#"forbidden AppArmor profile (container "main" must not set AppArmor profile type to "Unconfined")"#,
        r#"non-default capabilities (container "main" must not include "SYS_ADMIN" in securityContext.capabilities.add)"#,
        r#"host namespaces (hostPID=true), hostPath volumes (volume "h"), hostPort (container "main" uses hostPort 1)"#,
        r#"privileged (container "main" must not set securityContext.privileged=true)"#,
        r#"seLinuxOptions (pod and container "main" set forbidden securityContext.seLinuxOptions: type "x"; user may not be set; role may not be set)"#,
        r#"seccompProfile (pod and container "main" must not set securityContext.seccompProfile.type to "Unconfined")"#,
        "forbidden sysctls (kernel.msgmax)",
    ];
    assert_eq!(objection(("baseline", "latest"), spec, container).await, all.join(", "));
    assert_eq!(objection(("baseline", "latest"), json!({}), json!({})).await, "");
}

#[tokio::test]
async fn restricted_wants_a_pod_to_give_things_up_and_an_older_version_wants_less() {
    let all = [
        r#"allowPrivilegeEscalation != false (container "main" must set securityContext.allowPrivilegeEscalation=false)"#,
        r#"unrestricted capabilities (container "main" must set securityContext.capabilities.drop=["ALL"])"#,
        r#"runAsNonRoot != true (pod or container "main" must set securityContext.runAsNonRoot=true)"#,
        r#"seccompProfile (pod or container "main" must set securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost")"#,
    ];
    assert_eq!(objection(("restricted", "latest"), json!({}), json!({})).await, all.join(", "));
    assert_eq!(objection(("restricted", "v1.7"), json!({}), json!({})).await, all[2]);

    let spec = json!({"securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}});
    let container = json!({"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}});
    assert_eq!(objection(("restricted", "latest"), spec, container).await, "");
}

#[tokio::test]
async fn workloads_and_existing_pods_are_warned_of_and_not_refused() {
    let (api, on_host) = (Api::start().await, json!({"spec": {"hostPID": true}}));
    for name in ["a", "b"] {
        api.create(PODS, with(pod(name), on_host.clone())).await;
    }
    let heading = r#"existing pods in namespace "default" violate the new PodSecurity enforce level "baseline:latest""#;
    assert_eq!(
        warnings(&label(&api, &[("enforce", "baseline")]).await),
        [heading, "a (and 1 other pod): host namespaces"]
    );
    assert_eq!(api.merge(&format!("{PODS}/a"), json!({"metadata": {"labels": {"a": "b"}}})).await.code, 200);

    let reply = api.post(DEPLOYMENTS, with(deployment("web"), json!({"spec": {"template": on_host}}))).await;
    assert_eq!(warnings(&reply), [r#"would violate PodSecurity "baseline:latest": host namespaces (hostPID=true)"#]);
    assert_eq!(reply.code, 201);
}

#[tokio::test]
async fn a_debug_container_is_held_to_the_standard_too() {
    let api = Api::start().await;
    label(&api, &[("enforce", "baseline")]).await;
    api.create(PODS, pod("a")).await;
    let debug = json!({"name": "debug", "image": "app:1", "securityContext": {"privileged": true}});
    let reply =
        api.merge(&format!("{PODS}/a/ephemeralcontainers"), json!({"spec": {"ephemeralContainers": [debug]}})).await;
    assert_eq!(reply.code, 403);
}

#[tokio::test]
async fn a_misspelled_level_or_version_is_refused() {
    let reply = label(&Api::start().await, &[("enforce", "strict"), ("warn-version", "1.30")]).await;
    let fields =
        ["enforce", "warn-version"].map(|label| format!("metadata.labels[pod-security.kubernetes.io/{label}]"));
    assert_eq!(reply.invalid_fields(), fields);
}
