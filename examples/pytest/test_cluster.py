"""Run with: skiff run --runtime sim -- pytest examples/pytest"""

from collections.abc import Iterator
from typing import Any

import pytest
from kubernetes import client, config, watch


@pytest.fixture
def namespace() -> Iterator[str]:
    """One for each test. Deleting it removes all that the test made."""
    config.load_kube_config()
    core = client.CoreV1Api()
    made = core.create_namespace({"metadata": {"generateName": "test-"}})
    yield made.metadata.name
    core.delete_namespace(made.metadata.name)


def run_job(namespace: str, annotations: dict[str, str]) -> Any:
    """Returns the Job once it has ended."""
    batch = client.BatchV1Api()
    pod = {
        "metadata": {"annotations": annotations},
        "spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "report", "image": "report:1"}],
        },
    }
    spec = {"backoffLimit": 0, "template": pod}
    job = {"metadata": {"name": "report"}, "spec": spec}
    batch.create_namespaced_job(namespace, job)

    for event in watch.Watch().stream(
        batch.list_namespaced_job, namespace, timeout_seconds=60
    ):
        status = event["object"].status
        if status.succeeded or status.failed:
            return event["object"]
    raise TimeoutError("the Job did not end")


def test_a_job_succeeds(namespace: str) -> None:
    job = run_job(namespace, {"sim.skiff.dev/run-seconds": "0.1"})
    assert job.status.succeeded == 1


def test_a_job_fails_with_its_pod(namespace: str) -> None:
    job = run_job(namespace, {"sim.skiff.dev/exit-code": "3"})
    assert job.status.failed == 1
