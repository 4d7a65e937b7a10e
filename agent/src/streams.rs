//! Exec, attach and port-forward: joins a client to the runtime's own streaming server.
//!
//! That server speaks SPDY, and WebSocket up to v4, so for those the agent only carries bytes. It lacks two newer
//! WebSocket protocols, which `translate` turns into SPDY.

mod spdy;
mod translate;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Query, Request, State, WebSocketUpgrade};
use axum::http::Uri;
use axum::response::Response;
use skiff_cri::Session;
use skiff_cri::api::{AttachRequest, ExecRequest, PortForwardRequest};
use tokio::net::TcpStream;

use self::translate::Channels;
use crate::server::{Refusal, Served, failed, is_on, refused};

const COMMAND_V5: &str = "v5.channel.k8s.io";
const TUNNELLED_PORT_FORWARD: &str = "SPDY/3.1+portforward.k8s.io";

type ContainerPath = Path<(String, String, String)>;
type Parameters = Query<Vec<(String, String)>>;

pub async fn exec(
    State(served): State<Served>,
    path: ContainerPath,
    query: Parameters,
    request: Request,
) -> Result<Response, Refusal> {
    let container_id = running_container(&served, path).await?;
    let channels @ Channels { stdin, stdout, stderr, tty } = channels(&query)?;
    let cmd: Vec<_> = values(&query, "command").map(str::to_owned).collect();
    if cmd.is_empty() {
        return Err(refused("you must specify a command"));
    }
    let session = Session::Exec(ExecRequest { container_id, cmd, tty, stdin, stdout, stderr });
    connect(&served, session, Some(channels), request).await
}

pub async fn attach(
    State(served): State<Served>,
    path: ContainerPath,
    query: Parameters,
    request: Request,
) -> Result<Response, Refusal> {
    let container_id = running_container(&served, path).await?;
    let channels @ Channels { stdin, stdout, stderr, tty } = channels(&query)?;
    let session = Session::Attach(AttachRequest { container_id, tty, stdin, stdout, stderr });
    connect(&served, session, Some(channels), request).await
}

pub async fn port_forward(
    State(served): State<Served>,
    Path((namespace, name)): Path<(String, String)>,
    query: Parameters,
    request: Request,
) -> Result<Response, Refusal> {
    let history = served.pods.history(&served.pod(&namespace, &name)?.id().uid, None).await.map_err(failed)?;
    let sandbox = history.sandbox().ok_or_else(|| refused(format!("pod {name:?} is not running")))?;
    // Only a WebSocket v4 client names its ports here. SPDY names one with each stream.
    let port = |text: &str| text.parse::<u16>().map(i32::from).map_err(|_| refused(format!("invalid port {text:?}")));
    let port = values(&query, "ports").flat_map(|list| list.split(',')).map(port).collect::<Result<_, _>>()?;
    let session = Session::PortForward(PortForwardRequest { pod_sandbox_id: sandbox.id.clone(), port });
    connect(&served, session, None, request).await
}

async fn running_container(served: &Served, Path((namespace, pod, name)): ContainerPath) -> Result<String, Refusal> {
    let history = served.pods.history(&served.pod(&namespace, &pod)?.id().uid, None).await.map_err(failed)?;
    let run = history.latest(&name).filter(|run| run.is_alive());
    run.map(|run| run.id.clone()).ok_or_else(|| failed(format!("container not found ({name:?})")))
}

fn channels(query: &Parameters) -> Result<Channels, Refusal> {
    let [stdin, stdout, stderr, tty] = ["stdin", "stdout", "stderr", "tty"].map(|it| is_on(values(query, it).next()));
    // A terminal has one output.
    let stderr = stderr && !tty;
    if !(stdin || stdout || stderr) {
        return Err(refused("you must specify at least 1 of stdin, stdout, stderr"));
    }
    Ok(Channels { stdin, stdout, stderr, tty })
}

fn values<'a>(query: &'a Parameters, name: &'a str) -> impl Iterator<Item = &'a str> {
    query.iter().filter(move |(known, _)| known == name).map(|(_, value)| value.as_str())
}

/// `channels` is `None` for a port-forward.
async fn connect(
    served: &Served,
    session: Session,
    channels: Option<Channels>,
    request: Request,
) -> Result<Response, Refusal> {
    let url: Uri = served.runtime.open_session(session).await.map_err(refused)?.parse().map_err(failed)?;
    let address = url.authority().ok_or_else(|| failed("the runtime named no streaming server"))?;
    let socket = TcpStream::connect(address.as_str()).await.map_err(failed)?;
    socket.set_nodelay(true).map_err(failed)?;

    let (mut head, _) = request.into_parts();
    let translated = if channels.is_some() { COMMAND_V5 } else { TUNNELLED_PORT_FORWARD };
    let upgrade = WebSocketUpgrade::from_request_parts(&mut head.clone(), &()).await.ok();
    match upgrade.map(|it| it.protocols([translated])).filter(|it| it.selected_protocol().is_some()) {
        Some(client) => Ok(match channels {
            Some(channels) => {
                let runtime = spdy::open(socket, &url, "v4.channel.k8s.io").await.map_err(failed)?;
                client.on_upgrade(move |client| translate::command(client, runtime, channels))
            }
            None => {
                let runtime = spdy::open(socket, &url, "portforward.k8s.io").await.map_err(failed)?;
                client.on_upgrade(|client| translate::tunnel(client, runtime))
            }
        }),
        None => {
            head.uri = url.path().parse().map_err(failed)?;
            skiff_tunnel::forward(Request::from_parts(head, Body::empty()), socket).await.map_err(failed)
        }
    }
}
