//! What the machine allows at best: a sync of the disk, and HTTP/2 over TLS to a server that does no work.

use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use bytes::Bytes;
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use skiff_control::api::{Api, next_chunk};
use skiff_pki::{Authority, Identity};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::client::milliseconds;
use crate::writes::{self, CLIENTS, Rate, TIMED_ALONE};

const ECHOES: usize = 20_000;
const CHUNK: usize = 128 << 10;

/// The milliseconds of each of some appends of a pod to a plain file, with their syncs. No durable write is quicker.
pub fn syncs(folder: &Path) -> Result<Vec<f64>> {
    let (mut file, pod) = (tempfile::tempfile_in(folder)?, writes::pod().to_string());
    let sync = |_| {
        let start = Instant::now();
        file.write_all(pod.as_bytes())?;
        file.sync_data()?;
        Ok(milliseconds(start.elapsed()))
    };
    (0..TIMED_ALONE).map(sync).collect()
}

pub fn echoes_a_second() -> Result<f64> {
    with_echo(async |clients| {
        let pod = Bytes::from(writes::pod().to_string());
        let requests = (0..ECHOES).map(|_| (Request::post("/1"), pod.clone())).collect();
        Ok(Rate::of(ECHOES as f64, &[], writes::send(clients, requests)).await?.per_second)
    })
}

pub fn milliseconds_to_stream(bytes: usize) -> Result<f64> {
    with_echo(async |clients| {
        let (request, start) = (Request::post(format!("/{}", bytes / CHUNK)), Instant::now());
        let mut body = clients[0].open(request, vec![0; CHUNK].into()).await?.into_body();
        while next_chunk(&mut body).await?.is_some() {}
        Ok(milliseconds(start.elapsed()))
    })
}

/// Runs `client` against a server that answers `/N` with N copies of the request's body.
fn with_echo<T>(client: impl AsyncFnOnce(&[Api]) -> Result<T>) -> Result<T> {
    let (folder, server) = (tempfile::tempdir()?, Runtime::new()?);
    let (authority, file) = (Authority::open(folder.path())?, |name| folder.path().join(name));
    authority.issue_server("echo", ["127.0.0.1"])?.save(folder.path(), "echo")?;
    let tls = skiff_pki::server_config(&file("ca.crt"), &file("echo.crt"), &file("echo.key"))?;
    let listener = server.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let kubeconfig =
        authority.issue_client(&Identity::admin())?.kubeconfig("echo", listener.local_addr()?, authority.certificate());
    let echo = tower::service_fn(async |request: Request<Incoming>| {
        let copies = request.uri().path()[1..].parse()?;
        let body = request.into_body().collect().await?.to_bytes();
        anyhow::Ok(Response::new(StreamBody::new(
            stream::repeat(body).take(copies).map(|it| anyhow::Ok(Frame::data(it))),
        )))
    });
    server.spawn(skiff_pki::serve(listener, tls, echo));

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let connect = async |_| {
            let api = Api::new(skiff_control::connect_with(serde_json::from_value(kubeconfig.clone())?).await?, "echo");
            api.send(Request::post("/1"), Bytes::new()).await?;
            anyhow::Ok(api)
        };
        client(&try_join_all((0..CLIENTS).map(connect)).await?).await
    })
}
