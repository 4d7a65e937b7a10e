//! `authorizer`, through which an expression asks what a user may do:
//! `authorizer.group('apps').resource('deployments').namespace('shop').check('delete').allowed()`.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use cel::Value::{self, Bool, String as Text};
use cel::common::types::DYN_TYPE;
use cel::objects::{Key, Opaque};
use cel::{DeclarationError, Env};

use super::{Outcome, UNFIT, call};
use crate::ApiServer;
use crate::access::{Action, User, allows};

/// A question to the server, as far as it has been put together.
#[derive(Clone)]
struct Question {
    server: ApiServer,
    user: Arc<User>,
    parts: BTreeMap<&'static str, String>,
}

/// A map, since it has a field as well as methods.
pub fn authorizer(server: &ApiServer, user: &Arc<User>, asked: &Action) -> Value {
    let blank = Question { server: server.clone(), user: user.clone(), parts: BTreeMap::new() };
    let Action { group, resource, subresource, namespace, name, .. } = *asked;
    let parts = [
        ("group", group),
        ("resource", resource),
        ("subresource", subresource),
        ("namespace", namespace),
        ("name", name),
    ];
    let about_request = Question { parts: parts.map(|(part, value)| (part, value.into())).into(), ..blank.clone() };
    HashMap::from([("", Value::from(blank)), ("requestResource", about_request.into())]).into()
}

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    functions! { env;
        "serviceAccount" of DYN_TYPE [it, Text(namespace), Text(name)] => question(it)?.of_account(namespace, name);
        "path" of DYN_TYPE [it, Text(path)] => question(it)?.with("path", path);
        "group" of DYN_TYPE [it, Text(group)] => question(it)?.with("group", group);
        "resource" of DYN_TYPE [it, Text(resource)] => question(it)?.with("resource", resource);
        "subresource" of DYN_TYPE [it, Text(part)] => question(it)?.with("subresource", part);
        "namespace" of DYN_TYPE [it, Text(namespace)] => question(it)?.with("namespace", namespace);
        "name" of DYN_TYPE [it, Text(name)] => question(it)?.with("name", name);
        // No role depends on a selector.
        "fieldSelector" of DYN_TYPE [it, Text(_)] => question(it)?;
        "labelSelector" of DYN_TYPE [it, Text(_)] => question(it)?;
        // The decision is a plain flag: it gives no reason, and cannot fail.
        "check" of DYN_TYPE [it, Text(verb)] => question(it)?.is_allowed(verb);
        "allowed" of DYN_TYPE [Bool(decision)] => *decision;
        "reason" of DYN_TYPE [Bool(_)] => "";
        "errored" of DYN_TYPE [Bool(_)] => false;
        "error" of DYN_TYPE [Bool(_)] => "";
    }
    Ok(())
}

fn question(value: &Value) -> Outcome<Question> {
    match value {
        Value::Map(whole) => question(whole.map.get(&Key::from("")).ok_or(UNFIT)?),
        Value::Opaque(opaque) => Ok(opaque.downcast_ref::<Question>().ok_or(UNFIT)?.clone()),
        _ => Err(UNFIT.into()),
    }
}

impl Question {
    fn of_account(self, namespace: &str, name: &str) -> Question {
        let (name, groups) = (User::account_name(namespace, name), User::account_groups(namespace));
        Question { user: User { name, groups, ..User::default() }.into(), ..self }
    }

    fn with(mut self, part: &'static str, value: &str) -> Question {
        self.parts.insert(part, value.into());
        self
    }

    fn is_allowed(&self, verb: &str) -> bool {
        let [path, group, resource, subresource, namespace, name] =
            ["path", "group", "resource", "subresource", "namespace", "name"]
                .map(|part| self.parts.get(part).map_or("", String::as_str));
        let action = Action { verb, path, group, version: "*", resource, subresource, namespace, name };
        allows(&self.server, &self.user, &action)
    }
}

impl Opaque for Question {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.authorization.Authorizer"
    }
}

impl From<Question> for Value {
    fn from(question: Question) -> Value {
        Value::Opaque(Arc::new(question))
    }
}

impl PartialEq for Question {
    fn eq(&self, other: &Self) -> bool {
        self.user.name == other.user.name && self.parts == other.parts
    }
}

impl Eq for Question {}

impl fmt::Debug for Question {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.parts.fmt(f)
    }
}
