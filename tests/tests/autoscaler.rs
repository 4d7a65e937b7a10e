//! An autoscaler, on the real CPU of real containers.

use serde_json::json;
use skiff_tests::Host;

const READY: &str = "kubectl get deployment web -o jsonpath='{.status.readyReplicas}'";

#[test]
fn a_deployment_grows_under_load_and_shrinks_after_it_without_oscillating() {
    let host = Host::with_nodes(1);
    let script = "trap exit TERM; while true; do test -e /busy || sleep 1; done";
    let resources = json!({"requests": {"cpu": "50m"}, "limits": {"cpu": "300m"}});
    let command = ["sh", "-c", script];
    let main = json!({"name": "main", "image": "skiff.local/hello:1", "command": command, "resources": resources});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [main]}});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
    host.apply(
        &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}).to_string(),
    );
    host.until(READY, "1");
    let busy = host.run("kubectl get pods -o name");
    host.run(&format!("kubectl exec {busy} -- touch /busy"));
    host.until("kubectl top pods --no-headers | awk '{print ($2 + 0 > 100)}'", "1");

    host.run("kubectl autoscale deployment web --max 3 --cpu 50%");
    host.run(r#"kubectl patch hpa web -p '{"spec": {"behavior": {"scaleDown": {"stabilizationWindowSeconds": 10}}}}'"#);
    host.until(READY, "3");
    // A later pass has seen all three, and has let them be.
    host.until("kubectl get hpa web -o jsonpath='{.status.currentReplicas} {.status.desiredReplicas}'", "3 3");

    host.run(&format!("kubectl exec {busy} -- rm /busy"));
    host.until(READY, "1");
    let lines = r#"jsonpath='{range .items[*]}{.count} {.message}{"\n"}{end}'"#;
    let rescales = host.run(&format!("kubectl get events --field-selector reason=SuccessfulRescale -o {lines}"));
    let growths: Vec<_> = rescales.lines().filter(|line| line.contains("above target")).collect();
    assert_eq!(growths, ["1 New size: 3; reason: cpu resource utilization (percentage of request) above target"]);
}
