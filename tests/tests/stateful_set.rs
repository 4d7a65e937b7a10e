//! `kubectl rollout` on a StatefulSet.

use serde_json::json;
use skiff_tests::Host;

#[test]
fn a_stateful_set_is_updated_rolled_back_and_restarted() {
    let host = Host::empty();
    host.run("skiff up --offline --nodes 1 --runtime sim");
    let template =
        json!({"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "main", "image": "db:1"}]}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": "db"}}, "template": template});
    host.apply(
        &json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec}).to_string(),
    );
    let after = |command: &str, field: &str| {
        host.run(&format!("{command}; kubectl rollout status sts/db --timeout 90s"));
        host.run(&format!("kubectl get pods -o jsonpath='{{.items[*].{field}}}'"))
    };
    let images = "spec.containers[0].image";

    assert_eq!(after("true", images), "db:1 db:1");
    assert_eq!(after("kubectl set image sts/db main=db:2", images), "db:2 db:2");
    assert_eq!(after("kubectl rollout undo sts/db", images), "db:1 db:1");
    assert_eq!(host.run("kubectl rollout history sts/db | grep -o '^[0-9]'"), "2\n3");
    let (old, new) = (after("true", "metadata.uid"), after("kubectl rollout restart sts/db", "metadata.uid"));
    assert!(old.split(' ').all(|uid| !new.contains(uid)));
}
