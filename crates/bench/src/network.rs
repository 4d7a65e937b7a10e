//! How soon a Service follows its endpoints, and how many questions the cluster's DNS answers.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RecordType};
use http::Method;
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON};
use skiff_model::{Key, Kind};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::{sleep, timeout};

use crate::client::{PATIENCE, milliseconds};
use crate::pods::Pods;

const PORT: u16 = 8080;
const SAMPLES: usize = 5;
/// Longer than the second for which kube-proxy holds back after a change, so that each sample finds it at rest.
const BETWEEN_SAMPLES: Duration = Duration::from_millis(1500);
const DNS_TIME: Duration = Duration::from_secs(2);
const DNS_CLIENTS: usize = 32;

pub struct Network<'a> {
    pub api: Api,
    pub namespace: &'a str,
}

impl Network<'_> {
    /// From the write that gives a Service a Ready pod, to the first connection through its Service.
    /// `services` is how many there are to be in the namespace meanwhile.
    pub async fn ready_to_answer(&self, pods: &mut Pods, services: usize) -> Result<Vec<f64>> {
        let name = format!("among-{services}");
        let mut pod = pods.manifest(&name, &["httpd", "-f", "-p", &PORT.to_string()]);
        pod["metadata"]["labels"] = json!({"app": name});
        pod["spec"]["enableServiceLinks"] = false.into();
        pods.create(pod).await?;
        pods.until_ready(&name).await?;
        let address = self.service(&name, &name).await?;
        self.fill(services, &name).await?;

        let path = Kind::POD.path(&Key::new(self.namespace, &name));
        let mut times = Vec::new();
        until_answers_is(true, address).await?;
        for _ in 0..SAMPLES {
            // A label takes the pod out and puts it back. Its agent would undo a change to its condition.
            self.api.write(Method::PATCH, &path, &json!({"metadata": {"labels": {"app": "none"}}})).await?;
            until_answers_is(false, address).await?;
            sleep(BETWEEN_SAMPLES).await;
            let start = Instant::now();
            self.api.write(Method::PATCH, &path, &json!({"metadata": {"labels": {"app": name}}})).await?;
            until_answers_is(true, address).await?;
            times.push(milliseconds(start.elapsed()));
        }
        Ok(times)
    }

    /// Adds Services until there are `total`. Each has one endpoint, in a slice that no controller keeps.
    async fn fill(&self, total: usize, prefix: &str) -> Result<()> {
        let present: Value = self.api.get(&Kind::SERVICE.collection_path(self.namespace), JSON).await?;
        let add = async |number| {
            let name = format!("{prefix}-{number}");
            let slice = json!({"metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}}, "addressType": "IPv4",
                "ports": [{"port": PORT}], "endpoints": [{"addresses": ["192.0.2.1"]}]});
            self.create(Kind::ENDPOINT_SLICE, slice).await?;
            self.create(Kind::SERVICE, json!({"metadata": {"name": name}, "spec": {"ports": [{"port": PORT}]}})).await
        };
        let missing = present["items"].as_array().map_or(0, Vec::len)..total;
        stream::iter(missing).map(add).buffer_unordered(16).try_collect().await
    }

    async fn service(&self, name: &str, app: &str) -> Result<SocketAddr> {
        self.create(
            Kind::SERVICE,
            json!({"metadata": {"name": name}, "spec": {"selector": {"app": app}, "ports": [{"port": PORT}]}}),
        )
        .await?;
        Ok((self.address_of(&Key::new(self.namespace, name)).await?, PORT).into())
    }

    async fn address_of(&self, service: &Key) -> Result<Ipv4Addr> {
        let service: Value = self.api.get(&Kind::SERVICE.path(service), JSON).await?;
        Ok(service["spec"]["clusterIP"].as_str().context("the Service has no address")?.parse()?)
    }

    async fn create(&self, kind: Kind, object: Value) -> Result<()> {
        self.api.write(Method::POST, &kind.collection_path(self.namespace), &object).await?;
        Ok(())
    }

    /// For the address of the Service `kubernetes`, over UDP. The server is at the tenth address of Services.
    pub async fn questions_a_second(&self) -> Result<f64> {
        let first = self.address_of(&Key::new("default", "kubernetes")).await?;
        let mut question = Message::query();
        question.add_query(Query::query(Name::from_ascii("kubernetes.default.svc.cluster.local.")?, RecordType::A));
        let (question, start) = (question.to_vec()?, Instant::now());
        let client = async || {
            let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
            socket.connect((Ipv4Addr::from_bits(first.to_bits() + 9), 53)).await?;
            let (mut answered, mut reply) = (0_u32, [0; 512]);
            while start.elapsed() < DNS_TIME {
                socket.send(&question).await?;
                let length = timeout(DNS_TIME, socket.recv(&mut reply)).await.context("DNS does not answer")??;
                ensure!(reply[..length].ends_with(&first.octets()), "DNS gave a wrong answer");
                answered += 1;
            }
            Ok(answered)
        };
        let counts = futures::future::try_join_all((0..DNS_CLIENTS).map(|_| client())).await?;
        Ok(f64::from(counts.into_iter().sum::<u32>()) / start.elapsed().as_secs_f64())
    }
}

/// Each try has little time, since a connection that is dropped would otherwise be tried again only after a second.
async fn until_answers_is(wanted: bool, address: SocketAddr) -> Result<()> {
    let patience = Duration::from_millis(if wanted { 2 } else { 100 });
    let tries = async {
        while matches!(timeout(patience, TcpStream::connect(address)).await, Ok(Ok(_))) != wanted {
            sleep(Duration::from_micros(500)).await;
        }
    };
    timeout(PATIENCE, tries).await.with_context(|| format!("the Service at {address} does not follow its pod"))
}
