//! Requests about single objects, from clients with a connection each.

use std::cell::RefCell;
use std::fmt;
use std::time::Instant;

use anyhow::Result;
use bytes::Bytes;
use futures::future::try_join_all;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON, MERGE_PATCH};
use skiff_schema::protobuf;

use crate::client::{connect, milliseconds};
use crate::cluster::Cluster;
use crate::process::{Process, SERVER, total};

pub const CLIENTS: u32 = 32;
pub const TIMED_ALONE: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Verb {
    Create,
    Get,
    Update,
    Patch,
    /// Changes an object that the same manager has applied before.
    Apply,
    Delete,
}

/// Of bodies and answers. A patch is JSON either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Encoding {
    Json,
    Protobuf,
}

pub struct Rate {
    pub per_second: f64,
    /// Of the API server and its store, for one request.
    pub cpu_microseconds: Option<f64>,
}

impl Rate {
    pub async fn of(count: f64, processes: &[Process], work: impl Future<Output = Result<()>>) -> Result<Rate> {
        let (cpu_before, start) = (total(processes, SERVER, Process::cpu_seconds)?, Instant::now());
        work.await?;
        let (elapsed, cpu_after) = (start.elapsed(), total(processes, SERVER, Process::cpu_seconds)?);
        Ok(Rate {
            per_second: count / elapsed.as_secs_f64(),
            cpu_microseconds: cpu_before.zip(cpu_after).map(|(before, after)| (after - before) * 1e6 / count),
        })
    }
}

/// Numbered copies of one object.
pub struct Objects {
    clients: Vec<Api>,
    /// Of their collection.
    path: String,
    object: Value,
    encoding: Encoding,
    count: u32,
}

type Request = (http::request::Builder, Bytes);

impl Objects {
    pub async fn new(cluster: &Cluster, path: String, object: Value, encoding: Encoding, count: u32) -> Result<Self> {
        let clients = try_join_all((0..CLIENTS).map(|_| connect(cluster))).await?;
        let objects = Self { clients, path, object, encoding, count };
        // Opens the connections and runs the server's code once, and leaves nothing behind.
        let warm_up = |verb| (count..count + 4 * CLIENTS).map(|number| objects.request(verb, number)).collect();
        send(&objects.clients, warm_up(Verb::Create)).await?;
        send(&objects.clients, warm_up(Verb::Delete)).await?;
        Ok(objects)
    }

    /// The client shares the CPUs with the server, so it encodes every request beforehand and decodes no answer.
    pub async fn measure(&self, verb: Verb, processes: &[Process]) -> Result<Rate> {
        let requests = self.prepare(verb).await?;
        Rate::of(f64::from(self.count), processes, send(&self.clients, requests)).await
    }

    /// The milliseconds of each of some creates, with no other under way.
    pub async fn one_at_a_time(&self) -> Result<Vec<f64>> {
        let mut times = Vec::new();
        for number in self.count..self.count + TIMED_ALONE {
            let ((head, body), start) = (self.request(Verb::Create, number), Instant::now());
            self.clients[0].send(head, body).await?;
            times.push(milliseconds(start.elapsed()));
        }
        Ok(times)
    }

    async fn prepare(&self, verb: Verb) -> Result<Vec<Request>> {
        let numbered = || Vec::from_iter((0..self.count).map(|number| self.request(verb, number)));
        match verb {
            Verb::Apply => {
                let requests = numbered();
                let older = |(number, (_, body)): (u32, &Request)| {
                    (self.request(verb, number).0, String::from_utf8_lossy(body).replace("4.12.7", "4.12.6").into())
                };
                send(&self.clients, (0..).zip(&requests).map(older).collect()).await?;
                Ok(requests)
            }
            Verb::Update => {
                let mut list: Value = self.clients[0].get(&self.path, JSON).await?;
                let stored = list["items"].as_array_mut().into_iter().flatten();
                Ok(stored.map(|object| self.update(object.take())).collect())
            }
            _ => Ok(numbered()),
        }
    }

    fn request(&self, verb: Verb, number: u32) -> Request {
        let named = || {
            let mut object = self.object.clone();
            object["metadata"]["name"] = number.to_string().into();
            object["metadata"]["labels"]["tenth"] = (number % 10).to_string().into();
            object
        };
        let head = |method, query| self.head(method, &format!("/{number}{query}"));
        match verb {
            Verb::Create => self.with_body(self.head(Method::POST, ""), &named()),
            Verb::Get | Verb::Update => (head(Method::GET, ""), Bytes::new()),
            Verb::Delete => (head(Method::DELETE, ""), Bytes::new()),
            Verb::Patch => {
                let patch = json!({"metadata": {"labels": {"patched": "yes"}}});
                (head(Method::PATCH, "").header(CONTENT_TYPE, MERGE_PATCH), patch.to_string().into())
            }
            Verb::Apply => {
                let head = head(Method::PATCH, "?fieldManager=bench");
                (head.header(CONTENT_TYPE, "application/apply-patch+yaml"), named().to_string().into())
            }
        }
    }

    /// As a controller writes: all that it read, with one change.
    fn update(&self, mut stored: Value) -> Request {
        stored["metadata"]["labels"]["updated"] = "yes".into();
        (stored["apiVersion"], stored["kind"]) = (self.object["apiVersion"].clone(), self.object["kind"].clone());
        let name = stored["metadata"]["name"].as_str().unwrap_or_default();
        self.with_body(self.head(Method::PUT, &format!("/{name}")), &stored)
    }

    fn head(&self, method: Method, tail: &str) -> http::request::Builder {
        let head = http::Request::builder().method(method).uri(format!("{}{tail}", self.path));
        head.header(ACCEPT, self.encoding.media_type())
    }

    fn with_body(&self, head: http::request::Builder, object: &Value) -> Request {
        (head.header(CONTENT_TYPE, self.encoding.media_type()), self.encoding.encode(object))
    }
}

impl Encoding {
    pub fn media_type(self) -> &'static str {
        if self == Self::Json { JSON } else { protobuf::MEDIA_TYPE }
    }

    /// Protobuf is for kinds of the core group only.
    pub fn encode(self, object: &Value) -> Bytes {
        let schema = || format!("io.k8s.api.core.v1.{}", object["kind"].as_str().unwrap_or_default());
        match self {
            Self::Json => object.to_string().into(),
            Self::Protobuf => protobuf::encode(object, &skiff_schema::builtin(&schema())).into(),
        }
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Json { "JSON" } else { "protobuf" })
    }
}

pub async fn send(clients: &[Api], requests: Vec<Request>) -> Result<()> {
    let requests = RefCell::new(requests.into_iter());
    let next = || requests.borrow_mut().next();
    let client = async |api: &Api| {
        while let Some((head, body)) = next() {
            api.send(head, body).await?;
        }
        anyhow::Ok(())
    };
    try_join_all(clients.iter().map(client)).await.map(drop)
}

/// It names a scheduler that does not exist, so it is only stored and watched, even where there are nodes.
pub fn pod() -> Value {
    let container = |name: &str, port: u16| {
        let settings = (0..9).map(
            |n| json!({"name": format!("SHOP_SETTING_{n}"), "value": format!("https://service-{n}.shop.example:8443")}),
        );
        let own_name = json!({"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
        json!({
            "name": name,
            "image": format!("registry.example/shop/{name}:4.12.7"),
            "args": ["--listen", format!("0.0.0.0:{port}"), "--log-format=json"],
            "env": settings.chain([own_name]).collect::<Value>(),
            "ports": [{"name": name, "containerPort": port}],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}},
        })
    };
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "labels": {"app.kubernetes.io/name": "shop", "app.kubernetes.io/version": "4.12.7", "tier": "front"},
            "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "9090"},
        },
        "spec": {"schedulerName": "nobody", "containers": [container("web", 8080), container("metrics", 9090)]},
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_pod_is_of_a_realistic_size() {
        assert!((2048..=3072).contains(&super::pod().to_string().len()));
    }
}
