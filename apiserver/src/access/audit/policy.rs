//! An audit policy: for each request, how much is recorded.

use serde::{Deserialize, Serialize};

use crate::access::{Action, User};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Policy {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: KindName,
    #[serde(default, rename = "metadata")]
    _metadata: serde_json::Value,
    #[serde(default)]
    omit_stages: Vec<Stage>,
    #[serde(default)]
    omit_managed_fields: bool,
    rules: Vec<Rule>,
}

#[derive(Clone, Debug, Deserialize)]
enum ApiVersion {
    #[serde(rename = "audit.k8s.io/v1")]
    V1,
}

#[derive(Clone, Debug, Deserialize)]
enum KindName {
    Policy,
}

/// An empty list asks for nothing.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Rule {
    level: Level,
    #[serde(default)]
    users: Vec<String>,
    #[serde(default)]
    user_groups: Vec<String>,
    #[serde(default)]
    verbs: Vec<String>,
    #[serde(default)]
    resources: Vec<Resources>,
    #[serde(default)]
    namespaces: Vec<String>,
    #[serde(default, rename = "nonResourceURLs")]
    paths: Vec<String>,
    #[serde(default)]
    omit_stages: Vec<Stage>,
    omit_managed_fields: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Resources {
    group: String,
    resources: Vec<String>,
    resource_names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Level {
    None,
    Metadata,
    Request,
    RequestResponse,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    RequestReceived,
    ResponseStarted,
    ResponseComplete,
    Panic,
}

pub struct Terms {
    pub level: Level,
    pub omitted_stages: Vec<Stage>,
    pub omits_managed_fields: bool,
}

impl Policy {
    /// Reads YAML or JSON. The error says what is wrong, and where.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let document = skiff_schema::text::from_yaml(text).map_err(|error| error.to_string())?;
        serde_path_to_error::deserialize(document.value).map_err(|error| error.to_string())
    }

    /// By the first rule that matches. `None` if the request is not recorded.
    pub fn terms(&self, user: &User, action: &Action) -> Option<Terms> {
        let rule =
            self.rules.iter().find(|rule| rule.matches(user, action)).filter(|rule| rule.level != Level::None)?;
        Some(Terms {
            level: rule.level,
            omitted_stages: [&self.omit_stages[..], &rule.omit_stages].concat(),
            omits_managed_fields: rule.omit_managed_fields.unwrap_or(self.omit_managed_fields),
        })
    }
}

impl Rule {
    fn matches(&self, user: &User, action: &Action) -> bool {
        let has_resource = |it: &String| action.has_resource(it) || it.strip_suffix("/*") == Some(action.resource);
        let is_listed = |Resources { group, resources, resource_names }: &Resources| {
            ["*", action.group].contains(&&**group)
                && admits(resources, has_resource)
                && admits(resource_names, |name| name == action.name)
        };
        let is_about_objects = action.path.is_empty();
        admits(&self.users, |name| *name == user.name)
            && admits(&self.user_groups, |group| user.is_in(group))
            && admits(&self.verbs, |verb| verb == action.verb)
            && admits(&self.namespaces, |namespace| is_about_objects && namespace == action.namespace)
            && admits(&self.resources, |resources| is_about_objects && is_listed(resources))
            && admits(&self.paths, |path| action.has_path(path))
    }
}

fn admits<T>(list: &[T], test: impl FnMut(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(test)
}
