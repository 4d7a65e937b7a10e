//! What probes and hooks do: run a command, ask over HTTP or gRPC, open a connection, or sleep.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use http::header::{ACCEPT, CONNECTION, HOST, LOCATION, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderValue, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::history::{Run, Sandbox};
use super::{Pods, config};
use crate::Machine;
use crate::pod::{Container, Endpoint, Handler, Pod};

const MAX_REDIRECTS: usize = 10;
const MAX_OUTPUT_BYTES: usize = 1024;

/// A handler, with all that it takes to carry it out.
#[derive(Clone)]
pub enum Call {
    Command { run: String, words: Vec<String> },
    Connection { protocol: Protocol, host: String, port: Option<u16>, endpoint: Arc<Endpoint> },
    Sleep(Duration),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Http,
    Tcp,
    Grpc,
}

pub enum Fault {
    Failed(String),
    /// The call could not be made, which says nothing about the container.
    Inconclusive(String),
}

impl Call {
    pub fn new(
        handler: &Handler,
        pod: &Pod,
        container: &Container,
        run: &Run,
        sandbox: Option<&Sandbox>,
        machine: &Machine,
    ) -> Self {
        let connect = |protocol, endpoint: &Endpoint| {
            let named = container.ports.iter().find(|port| endpoint.port == *port.name).map(|port| port.container_port);
            let port = named.or_else(|| endpoint.port.to_string().trim_matches('"').parse().ok());
            let own_address = config::address(pod, sandbox, machine).unwrap_or_default();
            let host = if endpoint.host.is_empty() { own_address } else { endpoint.host.clone() };
            Self::Connection { protocol, host, port, endpoint: endpoint.clone().into() }
        };
        match handler {
            Handler { exec: Some(exec), .. } => Self::Command { run: run.id.clone(), words: exec.command.clone() },
            Handler { http_get: Some(endpoint), .. } => connect(Protocol::Http, endpoint),
            Handler { tcp_socket: Some(endpoint), .. } => connect(Protocol::Tcp, endpoint),
            Handler { grpc: Some(endpoint), .. } => connect(Protocol::Grpc, endpoint),
            Handler { sleep, .. } => Self::Sleep(Duration::from_secs(sleep.as_ref().map_or(0, |it| it.seconds))),
        }
    }

    pub async fn make(&self, pods: &Pods, seconds: i64) -> Result<(), Fault> {
        match self {
            Self::Sleep(time) => {
                sleep(*time).await;
                Ok(())
            }
            Self::Command { run, words } => match pods.runtime.run_command(run, words.clone(), seconds).await {
                Ok(ended) if ended.exit_code == 0 => Ok(()),
                Ok(ended) => {
                    let mut output = [ended.stdout, ended.stderr].concat();
                    output.truncate(MAX_OUTPUT_BYTES);
                    Err(Fault::Failed(String::from_utf8_lossy(&output).trim_end().into()))
                }
                Err(skiff_cri::Error::Refused(why)) if why.contains("deadline exceeded") => {
                    Err(Fault::Failed(format!("command timed out: {:?} timed out after {seconds}s", words.join(" "))))
                }
                Err(error) => Err(Fault::Inconclusive(error.to_string())),
            },
            // A simulated pod's address may well be that of a real machine.
            Self::Connection { .. } if pods.machine.is_simulated() => Ok(()),
            Self::Connection { port: None, endpoint, .. } => {
                Err(Fault::Inconclusive(format!("there is no port {}", endpoint.port)))
            }
            Self::Connection { protocol, host, port: Some(port), endpoint } => {
                let asking = Box::pin(ask(*protocol, host, *port, endpoint));
                let answer = timeout(Duration::from_secs(seconds.unsigned_abs()), asking).await;
                let answer = answer.unwrap_or_else(|_| Err(anyhow!("no answer from {host}:{port} within {seconds}s")));
                answer.map_err(|error| Fault::Failed(format!("{error:#}")))
            }
        }
    }
}

async fn ask(protocol: Protocol, host: &str, port: u16, endpoint: &Endpoint) -> anyhow::Result<()> {
    match protocol {
        Protocol::Tcp => connect(host, port).await.map(drop),
        Protocol::Grpc => check_health(host, port, endpoint.service.clone()).await,
        Protocol::Http => {
            let mut path = format!("/{}", endpoint.path.trim_start_matches('/'));
            for _ in 0..MAX_REDIRECTS {
                let url = || {
                    format!(
                        "Get \"{}://{host}:{port}{path}\"",
                        if endpoint.scheme == "HTTPS" { "https" } else { "http" }
                    )
                };
                let answer = get(host, port, &path, endpoint).await.with_context(url)?;
                let (status, next) = (answer.status(), answer.headers().get(LOCATION).and_then(|it| it.to_str().ok()));
                // A redirection to another server is not followed, and counts as a success.
                match next.filter(|next| status.is_redirection() && next.starts_with('/') && !next.starts_with("//")) {
                    Some(next) => path = next.into(),
                    None if status.is_success() || status.is_redirection() => return Ok(()),
                    None => bail!("HTTP probe failed with statuscode: {}", status.as_u16()),
                }
            }
            bail!("stopped after {MAX_REDIRECTS} redirects")
        }
    }
}

async fn connect(host: &str, port: u16) -> anyhow::Result<TcpStream> {
    TcpStream::connect((host, port)).await.with_context(|| format!("dial tcp {host}:{port}"))
}

async fn get(host: &str, port: u16, path: &str, endpoint: &Endpoint) -> anyhow::Result<Response<()>> {
    let request = Request::get(path.replace(' ', "%20"));
    let mut request = endpoint
        .http_headers
        .iter()
        .fold(request, |it, header| it.header(&header.name, &header.value))
        .body(String::new())?;
    let authority = format!("{host}:{port}");
    for (name, value) in [(HOST, &*authority), (USER_AGENT, "kube-probe/1.34"), (ACCEPT, "*/*"), (CONNECTION, "close")]
    {
        request.headers_mut().entry(name).or_insert(HeaderValue::from_str(value)?);
    }
    let stream = connect(host, port).await?;
    if endpoint.scheme != "HTTPS" {
        return exchange(stream, request).await;
    }
    let mut tls = skiff_pki::Trust::Anyone.client_config(None)?;
    tls.alpn_protocols.clear();
    exchange(
        tokio_rustls::TlsConnector::from(Arc::new(tls)).connect(host.to_owned().try_into()?, stream).await?,
        request,
    )
    .await
}

/// The connection is driven here, so that it ends with the call.
async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<String>,
) -> anyhow::Result<Response<()>> {
    let mut http = hyper::client::conn::http1::Builder::new();
    let (mut sender, connection) = http.title_case_headers(true).handshake(TokioIo::new(stream)).await?;
    let answer = sender.send_request(request);
    let driven = async {
        _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        answer = answer => Ok(answer?.map(drop)),
        never = driven => never,
    }
}

#[derive(prost::Message)]
struct HealthQuestion {
    #[prost(string, tag = 1)]
    service: String,
}

#[derive(prost::Message)]
struct HealthAnswer {
    #[prost(int32, tag = 1)]
    status: i32,
}

async fn check_health(host: &str, port: u16, service: String) -> anyhow::Result<()> {
    const SERVING: i32 = 1;
    let channel = tonic::transport::Endpoint::from_shared(format!("http://{host}:{port}"))?.connect().await;
    let mut client =
        tonic::client::Grpc::new(channel.with_context(|| format!("failed to connect service {host}:{port}"))?);
    client.ready().await?;
    let (path, codec) = (PathAndQuery::from_static("/grpc.health.v1.Health/Check"), tonic_prost::ProstCodec::default());
    let HealthAnswer { status } =
        client.unary(tonic::Request::new(HealthQuestion { service }), path, codec).await?.into_inner();
    ensure!(status == SERVING, "service unhealthy (responded with status {status})");
    Ok(())
}
