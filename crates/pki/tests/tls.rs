//! What clients, ours and strict ones, make of our certificates.

use std::convert::Infallible;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use http::{Request, Response};
use skiff_pki::{Authority, Identity, client_config, serve, server_config};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;

fn cluster() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let authority = Authority::open(folder.path()).unwrap();
    authority.issue_server("server", ["127.0.0.1", "localhost"]).unwrap().save(folder.path(), "server").unwrap();
    authority.issue_client(&Identity::node("one")).unwrap().save(folder.path(), "client").unwrap();
    folder
}

/// Whom the server of `ours` takes the client of `theirs` for.
async fn recognized(ours: &Path, theirs: &Path) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let config = server_config(&ours.join("ca.crt"), &ours.join("server.crt"), &ours.join("server.key")).unwrap();
    let tell = tower::service_fn(async |request: Request<_>| {
        let identity = request.extensions().get::<Identity>();
        let text = identity.map_or("nobody".into(), |who| format!("{} of {}", who.name, who.groups.join(",")));
        Ok::<_, Infallible>(Response::new(text))
    });
    tokio::spawn(serve(listener, config, tell));

    let config = client_config(&ours.join("ca.crt"), &theirs.join("client.crt"), &theirs.join("client.key")).unwrap();
    let socket = TcpStream::connect(address).await.unwrap();
    let mut stream = TlsConnector::from(Arc::new(config)).connect(address.ip().into(), socket).await.unwrap();
    stream.write_all(b"GET / HTTP/1.1\r\nHost: server\r\nConnection: close\r\n\r\n").await.unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer.lines().last().unwrap().to_owned()
}

#[tokio::test]
async fn a_request_carries_the_identity_in_its_certificate() {
    let ours = cluster();
    assert_eq!(recognized(ours.path(), ours.path()).await, "system:node:one of system:nodes");
}

#[tokio::test]
async fn a_certificate_from_another_cluster_connects_as_nobody() {
    assert_eq!(recognized(cluster().path(), cluster().path()).await, "nobody");
}

#[test]
fn strict_openssl_accepts_our_certificates() {
    let folder = cluster();
    for arguments in ["sslserver -verify_ip 127.0.0.1 server.crt", "sslclient client.crt"] {
        let arguments = format!("verify -x509_strict -CAfile ca.crt -purpose {arguments}");
        let output = Command::new("openssl").args(arguments.split(' ')).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn an_authority_is_made_once_and_its_key_is_private() {
    let folder = cluster();
    let first = std::fs::read_to_string(folder.path().join("ca.crt")).unwrap();
    assert_eq!(Authority::open(folder.path()).unwrap().certificate(), first);
    assert_eq!(folder.path().join("ca.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
