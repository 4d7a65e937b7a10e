//! `skiff-testkit`, as a user's tests would use it. Each runs again on a host of its own.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use skiff_testkit::{Cluster, Result, condition};
use skiff_tests::{Host, images};

fn pod(name: &str, annotations: &str, container: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, annotations: {{{annotations}}}}}, spec: {{containers: [{{name: main, {container}}}]}}}}"
    )
}

/// The testing guide shows this one.
#[tokio::test]
async fn a_lost_pod_is_replaced() -> Result<()> {
    if Host::has_rerun_this_test() {
        return Ok(());
    }
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples"), "examples")?;

    let cluster = Cluster::with_options(["--nodes=2", "--notice-seconds=10", "--evict-seconds=0"]).await?;
    cluster.apply_path("examples/hello.yaml").await?;
    cluster.wait::<Deployment>("hello", condition("Available")).await?;

    cluster.stop_node("node-2").await?;
    let is_on = |pod: &Pod, node: &str| pod.spec.as_ref().unwrap().node_name.as_deref() == Some(node);
    let is_safe = |pod: &Pod| is_on(pod, "node-1") && condition("Ready")(pod);
    cluster.wait_all("app=hello", |pods: &[Pod]| pods.iter().filter(|pod| is_safe(pod)).count() == 3).await?;
    Ok(())
}

#[tokio::test]
async fn a_failed_wait_shows_the_pods_events_and_logs_that_explain_it() -> Result<()> {
    if Host::has_rerun_this_test() {
        return Ok(());
    }
    let cluster = Cluster::start(1).await?;
    std::fs::write("app.tar", images::docker("app:1", "loaded"))?;
    assert_eq!(cluster.load_image("app.tar").await?, ["app:1"]);
    cluster.apply(&pod("sick", "", "image: 'app:1', command: [/busybox, sh, -c, 'echo no database; exit 9']")).await?;
    cluster.wait("sick", |pod: &Pod| serde_json::json!(pod).to_string().contains("CrashLoopBackOff")).await?;

    let cluster = cluster.with_patience(Duration::from_millis(500));
    let report = format!("{:?}", cluster.wait("default/sick", |_: &Pod| false).await.unwrap_err());
    for part in [
        "waiting for the Pod default/sick",
        r#""exitCode":9"#,
        "node-1",
        "Started Pod/sick",
        "\n  sick/main: no database\n",
    ] {
        assert!(report.contains(part), "{part} is not in:\n{report}");
    }
    assert!(cluster.apply("{apiVersion: v1, kind: Pod}").await.unwrap_err().to_string().contains("metadata.name"));
    Ok(())
}

#[tokio::test]
async fn waits_outlast_faults_and_follow_a_simulated_pods_annotations() -> Result<()> {
    if Host::has_rerun_this_test() {
        return Ok(());
    }
    let cluster = Cluster::simulated(1).await?;
    cluster.save("empty").await?;
    cluster.apply(&pod("web", "sim.skiff.dev/ready: 'false'", "image: web")).await?;
    let running = cluster.wait("web", |pod: &Pod| serde_json::json!(pod)["status"]["phase"] == "Running").await?;
    assert!(!condition("Ready")(&running));

    let mend = async { cluster.restart("apiserver").await.and(cluster.apply(&pod("web", "", "image: web")).await) };
    tokio::try_join!(cluster.wait::<Pod>("web", condition("Ready")), mend)?;
    cluster.apply(&pod("web", "sim.skiff.dev/ready: 'false'", "image: web")).await?;
    cluster.wait("web", |pod: &Pod| !condition("Ready")(pod)).await?;

    let node = cluster.add_node().await?;
    cluster.partition_from_control_plane(&node).await?;
    cluster.heal(&node).await?;
    tokio::try_join!(cluster.wait_gone::<Pod>("web"), cluster.wait_gone::<Node>(&node), cluster.restore("empty"))?;
    kube::Api::<ConfigMap>::default_namespaced(cluster.client()).list(&Default::default()).await?;
    Ok(())
}

#[tokio::test]
async fn a_cluster_goes_when_its_test_panics_or_is_killed() {
    if std::env::var_os("ON_HOST").is_some() {
        let _cluster = Cluster::start(1).await.unwrap();
        if std::env::var_os("KILLED").is_some() {
            rustix::process::kill_current_process_group(rustix::process::Signal::KILL).unwrap();
        }
        panic!("the cluster was up");
    }
    let (host, traces) = (Host::empty(), "ls -A .local/share/skiff/clusters; ip -o link | grep -v lo: || true");
    host.fails(&Host::this_test(), "the cluster was up");
    assert_eq!(host.run(traces), "");
    assert_eq!(host.run(&format!("set -m; KILLED=1 {} >log & wait $! || echo $?", Host::this_test())), "137");
    host.until(traces, "");
    assert_eq!(host.run("ls -A"), ".local\nbin\nlog");
}
