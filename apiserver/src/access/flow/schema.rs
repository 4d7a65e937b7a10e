//! FlowSchema and PriorityLevelConfiguration, as flow control reads them.

use serde::Deserialize;
use serde_json::Value;
use skiff_model::Meta;

use crate::access::action::covers;
use crate::access::{Action, User};

#[derive(Deserialize)]
pub struct FlowSchema {
    pub metadata: Meta,
    spec: SchemaSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SchemaSpec {
    matching_precedence: i32,
    priority_level_configuration: Named,
    distinguisher_method: Value,
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    subjects: Vec<Subject>,
    resource_rules: Vec<Reach>,
    non_resource_rules: Vec<Reach>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all_fields = "camelCase")]
enum Subject {
    User { user: Named },
    Group { group: Named },
    ServiceAccount { service_account: Named },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reach {
    verbs: Vec<String>,
    api_groups: Vec<String>,
    resources: Vec<String>,
    namespaces: Vec<String>,
    cluster_scope: bool,
    #[serde(rename = "nonResourceURLs")]
    paths: Vec<String>,
}

impl FlowSchema {
    pub fn matches(&self, user: &User, action: &Action) -> bool {
        self.spec.rules.iter().any(|rule| {
            let reaches = if action.path.is_empty() { &rule.resource_rules } else { &rule.non_resource_rules };
            rule.subjects.iter().any(|subject| subject.is(user)) && reaches.iter().any(|reach| reach.has(action))
        })
    }

    /// The lowest wins.
    pub fn precedence(&self) -> i32 {
        self.spec.matching_precedence
    }

    pub fn uses(&self, level: &Level) -> bool {
        self.spec.priority_level_configuration.name == level.metadata.name
    }

    pub fn flow(&self, user: &User, action: &Action) -> String {
        let distinguisher = match self.spec.distinguisher_method["type"].as_str() {
            Some("ByUser") => &user.name,
            Some(_) => action.namespace,
            None => "",
        };
        [&self.metadata.name, distinguisher].join("/")
    }
}

impl Subject {
    fn is(&self, who: &User) -> bool {
        match self {
            Self::User { user } => user.name == "*" || user.name == who.name,
            Self::Group { group } => group.name == "*" || who.is_in(&group.name),
            Self::ServiceAccount { service_account: wanted } => who
                .account()
                .is_some_and(|(namespace, name)| wanted.namespace == namespace && ["*", name].contains(&&*wanted.name)),
        }
    }
}

impl Reach {
    fn has(&self, action: &Action) -> bool {
        let is_in_scope =
            if action.namespace.is_empty() { self.cluster_scope } else { covers(&self.namespaces, action.namespace) };
        let has_object = is_in_scope
            && covers(&self.api_groups, action.group)
            && self.resources.iter().any(|it| action.has_resource(it));
        covers(&self.verbs, action.verb) && (has_object || self.paths.iter().any(|it| action.has_path(it)))
    }
}

#[derive(Deserialize)]
pub struct Level {
    pub metadata: Meta,
    pub spec: LevelSpec,
}

#[derive(Deserialize)]
pub struct LevelSpec {
    /// The exempt level has none. It may still have a share, to lend.
    pub limited: Option<Limits>,
    pub exempt: Option<Limits>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    pub nominal_concurrency_shares: usize,
    pub lendable_percent: usize,
    pub borrowing_limit_percent: Option<usize>,
    pub limit_response: LimitResponse,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct LimitResponse {
    /// All zero for a level that refuses at once.
    pub queuing: Queuing,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Queuing {
    pub queues: usize,
    pub hand_size: usize,
    pub queue_length_limit: usize,
}
