//! `pods/log`: a container's output, passed on from the agent of its node.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use skiff_store::Key;

use super::Call;
use crate::kinds::{items, text};
use crate::request::body;
use crate::status::{Result, Status};

const PASSED_ON: [&str; 7] =
    ["follow", "limitBytes", "previous", "sinceSeconds", "sinceTime", "tailLines", "timestamps"];

impl Call<'_> {
    pub(super) async fn log(&self) -> Result<Response> {
        self.validate_log_options()?;
        let pod = self.current()?.object;
        let container = self.container(&pod)?;
        let Some(node) = pod["spec"]["nodeName"].as_str() else { return Ok(plain_text(Body::empty())) };
        let nodes = self.server.kinds.snapshot().core("nodes")?;
        let node =
            self.server.store.get(&Key::new("nodes", "", node)).ok_or_else(|| Status::not_found(&nodes, node))?;

        let query: Vec<_> = PASSED_ON.iter().filter_map(|name| Some((name, self.query.text(name)?))).collect();
        let query = serde_urlencoded::to_string(query).map_err(Status::internal)?;
        let path = format!(
            "/containerLogs/{}/{}/{container}?{query}",
            text(&pod["metadata"]["namespace"]),
            self.target.name()
        );
        let agents = self.server.agents.as_ref().ok_or_else(|| Status::internal("this server cannot call agents"))?;
        let (head, body) = agents.get(&nodes.load(&node), &path).await?.into_parts();
        if head.status.is_success() {
            return Ok(plain_text(body));
        }
        let why = String::from_utf8_lossy(&body::read(body).await?).trim().to_owned();
        Err(if head.status.is_client_error() { Status::bad_request(why) } else { Status::internal(why) })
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
        match (self.query.text("container"), &main[..]) {
            (None, [only]) => Ok(*only),
            (None, _) => {
                Err(format!("a container name must be specified for pod {name}, choose one of: [{}]", main.join(" ")))
            }
            (Some(asked), _) => (names("containers").chain(names("initContainers")).find(|known| *known == asked))
                .ok_or_else(|| format!("container {asked} is not valid for pod {name}")),
        }
        .map_err(Status::bad_request)
    }
}

fn plain_text(body: Body) -> Response {
    ([(CONTENT_TYPE, "text/plain")], body).into_response()
}
