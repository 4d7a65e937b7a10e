//! StatefulSets, Jobs, CronJobs, PodTemplates and autoscalers, against the answers of a Kubernetes 1.34 cluster.

use serde_json::{Value, json};

use crate::client::*;

const SETS: &str = "/apis/apps/v1/namespaces/default/statefulsets";
const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
const CRONS: &str = "/apis/batch/v1/namespaces/default/cronjobs";
const SCALERS: &str = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers";
const OLD_SCALERS: &str = "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers";

fn object(usual: Value, spec: Value) -> Value {
    with(named("a"), json!({"spec": with(usual, spec)}))
}

fn set(spec: Value) -> Value {
    object(deployment("a")["spec"].take(), spec)
}

fn job(spec: Value) -> Value {
    object(json!({"template": {"spec": with(pod("a")["spec"].take(), json!({"restartPolicy": "Never"}))}}), spec)
}

fn cron(spec: Value) -> Value {
    object(json!({"schedule": "* * * * *", "jobTemplate": {"spec": job(json!({}))["spec"]}}), spec)
}

fn scaler(spec: Value) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    object(json!({"scaleTargetRef": target, "maxReplicas": 3}), spec)
}

async fn row(api: &Api, path: &str) -> Value {
    let table = [("accept", "application/json;as=Table;v=v1;g=meta.k8s.io")];
    api.send("GET", path, &table, "").await.json["rows"][0]["cells"].take()
}

#[tokio::test]
async fn bad_input_gets_a_422_that_names_the_field() {
    let api = Api::start().await;
    let indexed = |spec| job(with(json!({"completionMode": "Indexed", "completions": 5}), spec));
    let rule =
        |action, code| json!({"rules": [{"action": action, "onExitCodes": {"operator": "In", "values": [code]}}]});
    let cases = [
        (SETS, set(json!({"serviceName": "A_"})), "serviceName"),
        (SETS, set(json!({"ordinals": {"start": -1}})), "ordinals.start"),
        (
            SETS,
            set(json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": {}}})),
            "updateStrategy.rollingUpdate",
        ),
        (JOBS, job(json!({"backoffLimitPerIndex": 1})), "backoffLimitPerIndex"),
        (JOBS, job(json!({"managedBy": "me"})), "managedBy"),
        (JOBS, job(json!({"podFailurePolicy": rule("FailIndex", 1)})), "podFailurePolicy.rules[0].action"),
        (JOBS, job(json!({"podFailurePolicy": rule("Ignore", 0)})), "podFailurePolicy.rules[0].onExitCodes.values[0]"),
        (JOBS, indexed(json!({"backoffLimitPerIndex": 1, "maxFailedIndexes": 9})), "maxFailedIndexes"),
        (
            JOBS,
            indexed(json!({"successPolicy": {"rules": [{"succeededIndexes": "1-7"}]}})),
            "successPolicy.rules[0].succeededIndexes",
        ),
        (CRONS, cron(json!({"schedule": "0 0 * * 7"})), "schedule"),
        (CRONS, cron(json!({"timeZone": "europe/paris"})), "timeZone"),
        (CRONS, cron(json!({"timeZone": ""})), "timeZone"),
        (CRONS, cron(json!({"jobTemplate": {"spec": {"completionMode": "Indexed"}}})), "jobTemplate.spec.completions"),
        (SCALERS, scaler(json!({"minReplicas": 5})), "maxReplicas"),
        (SCALERS, scaler(json!({"metrics": [{"type": "Resource"}]})), "metrics[0].resource"),
        (SCALERS, scaler(json!({"behavior": {"scaleUp": {"selectPolicy": "Any"}}})), "behavior.scaleUp.selectPolicy"),
        (
            OLD_SCALERS,
            scaler(json!({"targetCPUUtilizationPercentage": 0})),
            "metrics[0].resource.target.averageUtilization",
        ),
    ];
    for (path, object, field) in cases {
        assert_eq!(api.post(path, object).await.invalid_fields(), [format!("spec.{field}")]);
    }
    let templates = "/api/v1/namespaces/default/podtemplates";
    assert_eq!(api.post(templates, named("a")).await.invalid_fields(), ["template.spec.containers"]);
}

#[tokio::test]
async fn a_stateful_set_may_mount_its_claim_templates_but_not_change_them() {
    let (api, path) = (Api::start().await, format!("{SETS}/a"));
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let mut set = set(json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}));
    set["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let spec = api.create(SETS, set.clone()).await["spec"].take();
    assert_eq!(spec["updateStrategy"], json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}));

    set["spec"]["replicas"] = 2.into();
    assert_eq!(api.merge(&path, set.clone()).await.code, 200);
    assert_eq!(row(&api, SETS).await, json!(["a", "0/2", "0s", "main", "app:1"]));
    set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = "2Gi".into();
    assert_eq!(api.merge(&path, set).await.invalid_fields(), ["spec"]);
}

#[tokio::test]
async fn an_indexed_job_is_resized_only_together_with_its_parallelism() {
    let (api, path) = (Api::start().await, format!("{JOBS}/a"));
    api.create(JOBS, job(json!({"completionMode": "Indexed", "completions": 5}))).await;
    assert_eq!(api.merge(&path, json!({"spec": {"completions": 7}})).await.invalid_fields(), ["spec.completions"]);
    assert_eq!(api.merge(&path, json!({"spec": {"completions": 7, "parallelism": 7}})).await.code, 200);
}

#[tokio::test]
async fn a_cron_jobs_row_shows_its_schedule() {
    let api = Api::start().await;
    api.create(CRONS, cron(json!({"timeZone": "Asia/Tokyo"}))).await;
    let cells = json!(["a", "* * * * *", "Asia/Tokyo", "False", 0, "<none>", "0s", "main", "app:1", "<none>"]);
    assert_eq!(row(&api, CRONS).await, cells);
}

#[tokio::test]
async fn an_autoscaler_loses_nothing_on_a_round_trip_through_v1() {
    let (api, old_path) = (Api::start().await, format!("{OLD_SCALERS}/a"));
    let (average, metric) = (json!({"type": "AverageValue", "averageValue": "10Mi"}), json!({"name": "m"}));
    let service = json!({"kind": "Service", "name": "s"});
    let metrics = json!([
        {"type": "Resource", "resource": {"name": "memory", "target": average}},
        {"type": "Object", "object": {"describedObject": service, "metric": metric, "target": average}},
        {"type": "External", "external": {"metric": metric, "target": {"type": "Value", "value": "1"}}},
        {"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}},
    ]);
    let made = api.post(SCALERS, scaler(json!({"metrics": metrics, "behavior": {}}))).await;
    assert_eq!(made.warnings().len(), 2, "two metrics are not measured");
    assert_eq!(made.json["spec"]["behavior"]["scaleUp"]["policies"][0]["value"], 4);

    let old = api.get(&old_path).await.json;
    assert_eq!(old["spec"]["targetCPUUtilizationPercentage"], 50);
    assert_eq!(row(&api, OLD_SCALERS).await[2], "memory: <unknown>/10Mi, <unknown>/10Mi + 2 more...");
    assert_eq!(api.put(&old_path, &with(old, json!({"spec": {"maxReplicas": 9}}))).await.code, 200);
    let to_status = json!({"metadata": {"annotations": null}, "status": {"currentReplicas": 2}});
    assert_eq!(api.merge(&format!("{old_path}/status"), to_status).await.code, 200);
    let new = api.get(&format!("{SCALERS}/a")).await.json;
    assert_eq!(new["spec"], with(made.json["spec"].clone(), json!({"maxReplicas": 9})));
    assert_eq!(new["metadata"].get("annotations"), None);
}

#[tokio::test]
async fn a_garbled_annotation_of_v1_is_dropped() {
    let api = Api::start().await;
    for garbled in ["{", "7", "[7]", r#"[{"type": 7, "pods": "x"}]"#, r#"{"ScaleUp": []}"#] {
        let keys = ["metrics", "behavior", "current-metrics", "conditions"];
        let annotations = Value::from_iter(keys.map(|key| (format!("autoscaling.alpha.kubernetes.io/{key}"), garbled)));
        let metadata = json!({"metadata": {"name": null, "generateName": "a", "annotations": annotations}});
        let reply = api.post(OLD_SCALERS, with(scaler(json!({})), metadata)).await;
        assert!(reply.code == 422 || reply.json["spec"]["targetCPUUtilizationPercentage"] == 80, "{}", reply.json);
    }
}

#[tokio::test]
async fn a_write_to_a_deployments_status_leaves_its_labels_alone() {
    let api = Api::start().await;
    api.create(DEPLOYMENTS, deployment("a")).await;
    let patch = json!({"metadata": {"labels": {"new": "yes"}}, "status": {"replicas": 1}});
    let written = api.merge(&format!("{DEPLOYMENTS}/a/status"), patch).await.json;
    assert_eq!((written["metadata"].get("labels"), &written["status"]["replicas"]), (None, &json!(1)));
}
