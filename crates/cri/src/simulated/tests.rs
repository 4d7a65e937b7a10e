use super::*;
use crate::api::PodSandboxMetadata;

fn pod(uid: &str) -> PodId {
    PodId { namespace: "default".into(), name: "pod".into(), uid: uid.into() }
}

fn runtime() -> Simulated {
    Simulated::new(Clock::starting_at(jiff::Timestamp::UNIX_EPOCH), "10.0.0.0/29".parse().unwrap())
}

/// Starts a pod of one container, and gives its sandbox.
async fn start(runtime: &Simulated, uid: &str, annotations: &[(&str, &str)]) -> Result<String> {
    let config = PodSandboxConfig {
        metadata: Some(PodSandboxMetadata { uid: uid.into(), ..Default::default() }),
        labels: pod(uid).labels(),
        annotations: annotations.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
        ..Default::default()
    };
    let sandbox = runtime.run_sandbox(config.clone(), "").await?;
    let container = ContainerConfig { labels: pod(uid).labels(), ..Default::default() };
    runtime.start_container(&runtime.create_container(&sandbox, config, container).await?).await?;
    Ok(sandbox)
}

async fn container(runtime: &Simulated, uid: &str) -> ContainerStatus {
    runtime.inspect(uid).await.unwrap().containers.remove(0).status
}

#[tokio::test(start_paused = true)]
async fn a_job_succeeds_after_a_second_while_a_server_runs_on() {
    let runtime = runtime();
    let mut changes = runtime.changes();
    start(&runtime, "server", &[(RESTART_POLICY_ANNOTATION, "Always")]).await.unwrap();
    start(&runtime, "job", &[(RESTART_POLICY_ANNOTATION, "Never")]).await.unwrap();

    assert_eq!(changes.next().await, Some(Change::Exited(pod("job"))));
    let job = container(&runtime, "job").await;
    assert_eq!((job.exit_code, job.finished_at), (0, 1_000_000_000));
    assert!(tokio::time::timeout(Duration::from_secs(3600), changes.next()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn annotations_say_when_and_how_a_container_exits() {
    let runtime = runtime();
    let mut changes = runtime.changes();
    let annotations = [(START_SECONDS_ANNOTATION, "0.5"), (RUN_SECONDS_ANNOTATION, "5"), (EXIT_CODE_ANNOTATION, "3")];
    start(&runtime, "pod", &annotations).await.unwrap();
    changes.next().await;
    let exited = container(&runtime, "pod").await;
    assert_eq!((exited.exit_code, exited.started_at, exited.finished_at), (3, 500_000_000, 5_500_000_000));

    for mistake in [(RUN_SECONDS_ANNOTATION, "soon"), (START_SECONDS_ANNOTATION, "-1"), (READY_ANNOTATION, "no")] {
        assert!(start(&runtime, "typo", &[mistake]).await.unwrap_err().to_string().contains(mistake.0));
    }
}

#[tokio::test]
async fn a_removed_sandbox_gives_its_address_back() {
    let runtime = runtime();
    let mut sandboxes = vec![];
    while let Ok(sandbox) = start(&runtime, &sandboxes.len().to_string(), &[]).await {
        sandboxes.push(sandbox);
    }
    assert_eq!(sandboxes.len(), 5);
    runtime.remove_sandbox(&sandboxes[2]).await.unwrap();
    assert_eq!(runtime.pods().await.unwrap().len(), 4);
    assert!(start(&runtime, "late", &[]).await.is_ok());
}
