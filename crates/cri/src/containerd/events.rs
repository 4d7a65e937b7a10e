//! Hears of exits and new images from containerd's own event service, since 1.6 has no CRI events.

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::uri::PathAndQuery;
use prost::Message;
use tonic::client::Grpc;
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

use super::Containerd;
use crate::api::{ContainerFilter, ContainerState, PodSandboxFilter, PodSandboxState};
use crate::{Change, PodId};

const SUBSCRIBE: &str = "/containerd.services.events.v1.Events/Subscribe";
const EXIT: &str = "/tasks/exit";
const TOPICS: [&str; 3] = [EXIT, "/images/create", "/images/update"];
const CONFIRMED_AT_ONCE: usize = 256;

/// The call runs in a task of its own: containerd sends no reply, not even headers, before the first event.
pub(super) fn subscribe(containerd: Containerd) -> BoxStream<'static, Change> {
    let call = tokio::spawn(call(containerd.clone()));
    stream::once(async { call.await.unwrap_or_else(|error| Err(Status::from_error(error.into()))) })
        .try_flatten()
        .take_while(|envelope| std::future::ready(envelope.is_ok()))
        .map(move |envelope| {
            let containerd = containerd.clone();
            async move { change(&containerd, envelope.ok()?).await }
        })
        .buffer_unordered(CONFIRMED_AT_ONCE)
        .filter_map(std::future::ready)
        .boxed()
}

async fn call(containerd: Containerd) -> Result<Streaming<Envelope>, Status> {
    let filters = TOPICS.map(|topic| format!(r#"namespace=="k8s.io",topic=="{topic}""#)).to_vec();
    let mut grpc = Grpc::new(containerd.channel);
    grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let request = Request::new(SubscribeRequest { filters });
    Ok(grpc.server_streaming(request, PathAndQuery::from_static(SUBSCRIBE), ProstCodec::default()).await?.into_inner())
}

async fn change(containerd: &Containerd, envelope: Envelope) -> Option<Change> {
    if envelope.topic != EXIT {
        return Some(Change::Images);
    }
    let exit = TaskExit::decode(&*envelope.event?.value).ok()?;
    if exit.process != exit.container {
        return None;
    }
    // CRI shows an exit only once it has cleaned up after the task, and nothing announces that moment.
    let mut pause = Duration::from_millis(4);
    loop {
        tokio::time::sleep(pause).await;
        let (running, pod) = look_up(containerd, &exit.container).await?;
        if !running || pause > Duration::from_secs(10) {
            return Some(Change::Exited(pod));
        }
        pause += pause / 2;
    }
}

/// Whether CRI takes a task, which is a container's or a sandbox's, to be running; and its pod.
async fn look_up(containerd: &Containerd, id: &str) -> Option<(bool, PodId)> {
    // Lists, because containerd logs an error whenever it is asked for the status of what it doesn't have.
    let containers = containerd.list_containers(ContainerFilter { id: id.into(), ..Default::default() }).await;
    let (running, labels) = match containers.ok()?.pop() {
        Some(container) => (container.state() != ContainerState::ContainerExited, container.labels),
        None => {
            let sandboxes = containerd.list_sandboxes(PodSandboxFilter { id: id.into(), ..Default::default() }).await;
            let sandbox = sandboxes.ok()?.pop()?;
            (sandbox.state() == PodSandboxState::SandboxReady, sandbox.labels)
        }
    };
    Some((running, PodId::from_labels(&labels)?))
}

#[derive(Message)]
struct SubscribeRequest {
    #[prost(string, repeated, tag = "1")]
    filters: Vec<String>,
}

#[derive(Message)]
struct Envelope {
    #[prost(string, tag = "3")]
    topic: String,
    #[prost(message, tag = "4")]
    event: Option<Any>,
}

#[derive(Message)]
struct Any {
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

#[derive(Message)]
struct TaskExit {
    #[prost(string, tag = "1")]
    container: String,
    /// The container's own ID, unless the process was started by an exec.
    #[prost(string, tag = "2")]
    process: String,
}
