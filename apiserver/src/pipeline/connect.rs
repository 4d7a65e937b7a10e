//! The subresources that are connections. A pod's log, exec, attach and port-forward lead to the agent of its node.

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};

use http::header::UPGRADE;
use http::{Method, Uri};
use serde_json::{Value, json};

use super::Call;
use super::proxy::split_path;
use super::review::Change;
use crate::dial::Destination;
use crate::kinds::{Subresource, items, text};
use crate::request::{Query, body};
use crate::status::{Result, Status};

impl Call<'_> {
    pub(super) async fn connect(mut self, part: Subresource, verb: &str, mut request: Request) -> Response {
        let outcome = async {
            if !part.verbs().contains(&verb) {
                return Err(Status::method_not_allowed());
            }
            if part != Subresource::Log {
                self.admit_connection(part, request.uri_mut()).await?;
            }
            match part {
                Subresource::Proxy => self.proxy(request).await,
                _ => self.call_agent(part, request).await,
            }
        };
        let mut response = outcome.await.into_response();
        self.add_headers(&Method::GET, response.headers_mut());
        response.extensions_mut().insert(self.annotations);
        response
    }

    /// Admission sees a connection as an object of options. What it changes in them goes back into the URI.
    async fn admit_connection(&mut self, part: Subresource, uri: &mut Uri) -> Result<()> {
        let (prefix, tail) = split_path(uri.path(), self.target.kind.namespaced);
        let asked = self.connection_options(part, tail);
        let mut options = asked.clone();
        self.mutate_and_review(Change::CONNECT, &mut options).await?;
        if options == asked {
            return Ok(());
        }
        let changed = match part {
            Subresource::Proxy => format!("{prefix}{}?{}", text(&options["path"]), uri.query().unwrap_or_default()),
            _ => format!("{prefix}?{}", as_query(&options)),
        };
        *uri = changed.parse().map_err(Status::internal)?;
        self.query = Query::parse(uri.query())?;
        Ok(())
    }

    fn connection_options(&self, part: Subresource, tail: &str) -> Value {
        let query = &self.query;
        let (what, mut options) = match part {
            Subresource::Proxy => ("Proxy", json!({"path": tail})),
            Subresource::PortForward => {
                let ports = query.all("ports").flat_map(|list| list.split(',')).filter_map(|it| it.parse::<u16>().ok());
                ("PortForward", json!({"ports": ports.collect::<Value>()}))
            }
            _ => {
                let flags = ["stdin", "stdout", "stderr", "tty"].into_iter().filter(|it| query.flag(it) == Some(true));
                let mut options: Value = flags.map(|flag| (flag, true)).collect();
                options["container"] = query.text("container").unwrap_or_default().into();
                options["command"] = query.all("command").collect();
                (if part == Subresource::Exec { "Exec" } else { "Attach" }, options)
            }
        };
        options.as_object_mut().into_iter().for_each(|all| all.retain(|_, it| it != "" && *it != json!([])));
        options["apiVersion"] = "v1".into();
        options["kind"] = format!("{}{what}Options", self.target.kind.name).into();
        options
    }

    async fn call_agent(&self, part: Subresource, request: Request) -> Result<Response> {
        if part == Subresource::Log {
            self.validate_log_options()?;
        }
        let (pod, name) = (self.current().await?.object, self.target.name());
        let place = format!("{}/{name}", text(&pod["metadata"]["namespace"]));
        let path = match part {
            Subresource::PortForward => format!("/portForward/{place}"),
            Subresource::Log => format!("/containerLogs/{place}/{}", self.container(&pod)?),
            _ => format!("/{}/{place}/{}", part.name(), self.container(&pod)?),
        };
        let node = match pod["spec"]["nodeName"].as_str() {
            None if part == Subresource::Log => return Ok("".into_response()),
            None => return Err(Status::bad_request(format!("pod {name} does not have a host assigned"))),
            Some(_) if part != Subresource::Log && !request.headers().contains_key(UPGRADE) => {
                return Err(Status::bad_request("Upgrade request required"));
            }
            Some(node) => self.server.node(node)?,
        };

        let (mut head, _) = request.into_parts();
        head.uri = format!("{path}?{}", head.uri.query().unwrap_or_default()).parse().map_err(Status::bad_request)?;
        let request = Request::from_parts(head, Body::empty());
        let response = self.server.forward(Destination::agent_of(&node)?, request).await?;
        let code = response.status();
        if code.is_success() || code.is_informational() {
            return Ok(response);
        }
        let why = String::from_utf8_lossy(&body::read(response.into_body()).await?).trim().to_owned();
        Err(if code.is_client_error() { Status::bad_request(why) } else { Status::internal(why) })
    }

    fn validate_log_options(&self) -> Result<()> {
        let number = |name| self.query.number::<i64>(name);
        let options = json!({"tailLines": number("tailLines")?, "limitBytes": number("limitBytes")?,
            "sinceSeconds": number("sinceSeconds")?, "stream": self.query.text("stream")});
        let checked = crate::validation::Check::run(&options, |options| {
            options.at("tailLines").non_negative();
            options.at("limitBytes").positive();
            options.at("sinceSeconds").positive();
            options.at("stream").one_of(&["All"]);
            if options.at("sinceSeconds").is_set() && self.query.text("sinceTime").is_some() {
                options.at("sinceTime").forbidden("at most one of `sinceTime` or `sinceSeconds` may be specified");
            }
        });
        checked.map_err(|problems| Status::invalid("", "PodLogOptions", self.target.name(), &problems))
    }

    fn container<'p>(&self, pod: &'p Value) -> Result<&'p str> {
        let names = |list: &str| items(&pod["spec"][list]).iter().map(|container| text(&container["name"]));
        let (main, name) = (names("containers").collect::<Vec<_>>(), self.target.name());
        let mut all = ["containers", "initContainers", "ephemeralContainers"].into_iter().flat_map(names);
        match (self.query.text("container"), &main[..]) {
            (None, [only]) => Ok(*only),
            (None, _) => {
                Err(format!("a container name must be specified for pod {name}, choose one of: [{}]", main.join(" ")))
            }
            (Some(asked), _) => all
                .find(|known| *known == asked)
                .ok_or_else(|| format!("container {asked} is not valid for pod {name}")),
        }
        .map_err(Status::bad_request)
    }
}

fn as_query(options: &Value) -> String {
    let mut pairs = Vec::new();
    for name in ["command", "container", "ports", "stderr", "stdin", "stdout", "tty"] {
        let values = options.get(name).map_or(&[][..], |it| it.as_array().map_or(std::slice::from_ref(it), |all| all));
        pairs.extend(values.iter().map(|value| (name, value.as_str().map_or_else(|| value.to_string(), String::from))));
    }
    serde_urlencoded::to_string(pairs).unwrap_or_default()
}
