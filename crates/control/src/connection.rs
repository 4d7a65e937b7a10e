//! A client that carries all of a component's requests and watches on one HTTP/2 connection.

use std::path::Path;
use std::time::Duration;

use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use tower::{BoxError, ServiceBuilder};

/// How long a silent connection is trusted before a ping, and how long a ping or a connect may take.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot load the kubeconfig")]
    Kubeconfig(#[from] KubeconfigError),
    #[error("cannot use the credentials in the kubeconfig")]
    Credentials(#[from] Box<kube::Error>),
    #[error("the kubeconfig's tls-server-name is neither a host's name nor an address")]
    ServerName,
}

/// A client for the current context of a kubeconfig file. It connects on first use, and again whenever it must.
pub async fn connect(kubeconfig: &Path) -> Result<kube::Client, ConnectError> {
    connect_with(Kubeconfig::read_from(kubeconfig)?).await
}

/// [`connect`], for a kubeconfig that has been read already.
pub async fn connect_with(kubeconfig: Kubeconfig) -> Result<kube::Client, ConnectError> {
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(PATIENCE));
    let tls = hyper_rustls::HttpsConnectorBuilder::new();
    let mut tls = tls.with_tls_config(config.rustls_client_config().map_err(Box::new)?).https_only();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|_| ConnectError::ServerName)?;
        tls = tls.with_server_name_resolver(hyper_rustls::FixedServerNameResolver::new(name));
    }
    let tls = tls.enable_http2().wrap_connector(tcp);
    let http = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_idle_timeout(None)
        .http2_only(true)
        .http2_keep_alive_interval(PATIENCE)
        .http2_keep_alive_timeout(PATIENCE)
        .build(tls);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(Box::new)?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}
