//! The CEL expressions of webhooks and policies, and the variables that they see.

use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::Value;

use super::attempt::View;
use crate::access::Action;
use crate::cel::{Budget, Expression, Variables, authorizer};
use crate::kinds::text;

/// What every expression sees, and what those of a policy see besides.
pub const ABOUT_REQUEST: [&str; 4] = ["authorizer", "object", "oldObject", "request"];
pub const ABOUT_POLICY: [&str; 3] = ["namespaceObject", "params", "variables"];

/// Compiled when it is first needed. Validation has made sure that it uses only the variables that it may.
#[derive(Deserialize)]
#[serde(from = "String")]
pub struct Formula {
    pub source: String,
    compiled: OnceLock<Result<Expression, String>>,
}

#[derive(Deserialize)]
pub struct Named {
    #[serde(alias = "key")]
    pub name: String,
    #[serde(alias = "valueExpression")]
    pub expression: Formula,
}

/// The variables' values for one attempt.
pub struct Scene<'a> {
    variables: Variables<'a>,
    budget: Budget,
    /// Those of a policy's own variables that have no value, and why.
    failures: Vec<(&'a str, String)>,
}

impl<'a> Scene<'a> {
    pub fn of(View { attempt, new, old, request }: &'a View) -> Scene<'a> {
        let mut variables = Variables::default();
        for (name, value) in [("object", &**new), ("oldObject", &**old), ("request", request)] {
            variables.set(name, value);
        }
        let asked = Action {
            group: text(&request["resource"]["group"]),
            resource: text(&request["resource"]["resource"]),
            subresource: attempt.subresource(),
            namespace: attempt.namespace(),
            name: attempt.name(),
            ..Action::default()
        };
        variables.set_value("authorizer", authorizer(attempt.server, &attempt.user, &asked));
        Scene { variables, budget: Budget::default(), failures: Vec::new() }
    }

    pub fn set(&mut self, name: &str, value: &'a Value) {
        self.variables.set(name, value);
    }

    /// Works out a policy's own variables. That one of them fails matters only to an expression that reads it.
    pub fn define(&mut self, definitions: &'a [Named]) {
        let mut known = std::collections::HashMap::<String, cel::Value>::new();
        for Named { name, expression } in definitions {
            self.variables.set_value("variables", known.clone().into());
            let compute =
                |it: &Expression| it.compute(&self.variables, &mut self.budget).map_err(|why| why.to_string());
            match expression.compiled().and_then(compute) {
                Ok(value) => drop(known.insert(name.clone(), value)),
                Err(why) => self.failures.push((name, why)),
            }
        }
        self.variables.set_value("variables", known.into());
    }

    pub fn value(&mut self, formula: &Formula) -> Result<Value, String> {
        let outcome = formula.compiled()?.evaluate(&self.variables, &mut self.budget);
        outcome.map_err(|why| {
            let why = why.to_string();
            let cause = self.failures.iter().find(|(name, _)| why.strip_prefix("no such key: ") == Some(name));
            let why = cause.map_or(why, |(name, why)| format!("composited variable {name:?} fails to evaluate: {why}"));
            format!("expression '{}' resulted in error: {why}", formula.source)
        })
    }

    pub fn holds(&mut self, formula: &Formula) -> Result<bool, String> {
        self.value(formula)?.as_bool().ok_or_else(|| format!("expression '{}' must evaluate to bool", formula.source))
    }

    /// One condition that is false outweighs another that fails.
    pub fn meets(&mut self, conditions: &[Named]) -> Result<bool, String> {
        let outcomes: Vec<_> = conditions.iter().map(|condition| self.holds(&condition.expression)).collect();
        if outcomes.contains(&Ok(false)) { Ok(false) } else { outcomes.into_iter().try_fold(true, |_, next| next) }
    }
}

impl Formula {
    fn compiled(&self) -> Result<&Expression, String> {
        let compile = || Expression::compile(&self.source, &[&ABOUT_REQUEST[..], &ABOUT_POLICY].concat());
        self.compiled.get_or_init(compile).as_ref().map_err(|why| format!("compilation error: {why}"))
    }
}

impl From<String> for Formula {
    fn from(source: String) -> Self {
        Self { source, compiled: OnceLock::new() }
    }
}
