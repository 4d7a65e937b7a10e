//! What stands between one component and the API server, and all that can go wrong there.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use futures::{StreamExt, stream};
use http::header::ACCEPT;
use http::{Method, Request, Response, StatusCode};
use parking_lot::Mutex;
use skiff_control::Client;
use skiff_control::api::METADATA_ONLY;
use skiff_model::Random;
use tokio::task::AbortHandle;
use tokio::time::sleep;
use tower::{BoxError, ServiceExt};

use crate::Truth;

/// In percent of requests, or of a watch's pieces. The default is a perfect network that takes no time.
#[derive(Clone, Copy, Default)]
pub struct Weather {
    /// Each way.
    pub latency_millis: u64,
    pub lost_requests: u64,
    /// Of requests that were carried out.
    pub lost_replies: u64,
    /// A watch that stalls leaves its cache behind the others.
    pub stalls: u64,
    pub stall_millis: u64,
    /// Half of the watches that resume after a break must list anew.
    pub breaks: u64,
}

/// A safeguard of the loops' runtime, taken out to show that the simulator notices.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Bug {
    /// The next pass does not wait until the caches show this one's writes
    NoReadYourWrites,
    /// A write that got no answer counts as not done
    SilenceMeansNo,
    /// An object that is missing from a cache is believed to be gone
    TrustTheCache,
}

pub struct Link {
    pub(crate) name: String,
    pub(crate) server: Router,
    pub(crate) random: Random,
    pub(crate) truth: Arc<Mutex<Truth>>,
    pub(crate) bug: Option<Bug>,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub weather: Weather,
    pub is_cut: bool,
    /// The component crashes once the server has taken this many more of its writes, before it hears of the last.
    pub fuse: Option<u64>,
    /// `None` once it is dead.
    pub(crate) task: Option<AbortHandle>,
}

impl Link {
    pub(crate) fn client(self: &Arc<Self>) -> Client {
        let link = self.clone();
        let carry = move |request: Request<kube::client::Body>| link.clone().carry(request.map(Body::new));
        Client::new(tower::service_fn(carry), "default")
    }

    pub fn kill(&self) {
        self.state.lock().task.take().inspect(AbortHandle::abort);
    }

    pub fn is_alive(&self) -> bool {
        self.state.lock().task.is_some()
    }

    async fn carry(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let (weather, query) = (self.state.lock().weather, request.uri().query().unwrap_or_default());
        let (is_write, is_watch) = (request.method() != Method::GET, query.contains("watch=true"));
        if self.truth.lock().breach.is_some() {
            // Time stands still while anything has work, so loops that fight must be stopped for the trial to end.
            return std::future::pending().await;
        }
        self.dawdle(weather.latency_millis).await;
        if !self.is_open() || self.happens(weather.lost_requests) {
            return Err("the request was lost".into());
        }
        if is_watch && weather.breaks > 0 && query.contains("resourceVersion=") && self.happens(50) {
            return refusal(StatusCode::GONE);
        }
        let is_check = !is_write && !is_watch && request.headers().get(ACCEPT).is_some_and(|it| it == METADATA_ONLY);
        if is_check && self.bug == Some(Bug::TrustTheCache) {
            return refusal(StatusCode::NOT_FOUND);
        }

        let (method, uri) = (request.method().clone(), request.uri().clone());
        let mut response = self.server.clone().oneshot(request).await?;
        let has_mattered = is_write && self.truth.lock().catch_up(&self.name);
        if response.status() == StatusCode::CONFLICT && !uri.path().contains("/events") {
            let object = uri.path().split("/default/").last().unwrap_or_default();
            self.log(&format!("is refused a {method} of {object}, as it went by an old state"));
        }
        if is_write {
            self.burn_fuse();
        }
        self.dawdle(weather.latency_millis).await;
        if !self.is_open() || self.happens(weather.lost_replies) {
            if has_mattered {
                self.log("never hears the answer");
            }
            let is_misread = self.bug == Some(Bug::SilenceMeansNo);
            return if is_misread { refusal(StatusCode::BAD_GATEWAY) } else { Err("the reply was lost".into()) };
        }
        if self.bug == Some(Bug::NoReadYourWrites) {
            response.headers_mut().remove("skiff-revision");
        }
        Ok(if is_watch { response.map(|body| self.trickle(body)) } else { response })
    }

    fn trickle(self: Arc<Self>, body: Body) -> Body {
        Body::from_stream(stream::unfold((self, body.into_data_stream()), async |(link, mut pieces)| {
            let piece = pieces.next().await?;
            let weather = link.state.lock().weather;
            link.dawdle(if link.happens(weather.stalls) { weather.stall_millis } else { weather.latency_millis }).await;
            (link.is_open() && !link.happens(weather.breaks)).then_some((piece, (link, pieces)))
        }))
    }

    fn burn_fuse(&self) {
        let fuse = self.state.lock().fuse.as_mut().map(|left| std::mem::replace(left, left.saturating_sub(1)));
        if fuse == Some(1) {
            self.log("crashes");
            self.kill();
        }
    }

    fn log(&self, what: &str) {
        self.truth.lock().log(format!("{} {what}", self.name));
    }

    fn is_open(&self) -> bool {
        self.is_alive() && !self.state.lock().is_cut
    }

    fn happens(&self, percent: u64) -> bool {
        percent > 0 && self.random.u64() % 100 < percent
    }

    async fn dawdle(&self, most_millis: u64) {
        if most_millis > 0 {
            sleep(Duration::from_millis(self.random.u64() % (most_millis + 1))).await;
        }
    }
}

fn refusal(code: StatusCode) -> Result<Response<Body>, BoxError> {
    Ok(Response::builder().status(code).body(Body::empty())?)
}
