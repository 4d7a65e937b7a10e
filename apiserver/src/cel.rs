//! The Common Expression Language, in which custom kinds' rules and admission's conditions are written.
//!
//! The `cel` library parses and evaluates. To that we add types and an estimate of cost (`check`), a limit on the work
//! that is really done (`meter`), and Kubernetes' own functions (`library`).

mod check;
mod library;
mod meter;
#[cfg(test)]
mod tests;
mod types;

use std::collections::BTreeSet;

use cel::common::types::CelOptional;
use cel::common::value::Val;
use cel::{Context, ExecutionError, IdedExpr};
pub(crate) use library::authorizer::authorizer;
use serde_json::Value;
pub use types::Type;

/// What one expression may cost, in Kubernetes' units: about one for each step, or for ten bytes read.
const MOST_FOR_ONE: u64 = 1_000_000;
const LONGEST_SOURCE: usize = 100_000;
/// The library recurses, as deep as an expression nests. Only the pages that it touches take memory.
const ROOMY_STACK: usize = 64 << 20;
const STACK_FOR_A_LEVEL: usize = 96 << 10;

pub struct Expression {
    tree: IdedExpr,
    depth: usize,
    used: BTreeSet<String>,
    pub result: Type,
    /// What it would cost on the largest values that the variables' types allow.
    pub worst_cost: u64,
}

/// The values of an expression's variables.
pub struct Variables<'a>(Context<'a, 'a>);

/// The cost that is left for all the expressions about one request.
pub struct Budget(u64);

#[derive(Debug, PartialEq)]
pub enum Failure {
    /// This expression alone did too much.
    TooCostly,
    OutOfBudget,
    Error(String),
}

impl Expression {
    /// For variables that may hold any JSON.
    pub fn compile(source: &str, variables: &[&str]) -> Result<Expression, String> {
        Expression::compile_typed(source, &variables.iter().map(|&name| (name, Type::Any)).collect::<Vec<_>>())
    }

    pub fn compile_typed(source: &str, variables: &[(&str, Type)]) -> Result<Expression, String> {
        if source.len() > LONGEST_SOURCE {
            return Err(format!("the expression is longer than {LONGEST_SOURCE} bytes"));
        }
        stacker::grow(ROOMY_STACK, || {
            let (mut tree, places) = library::ENV.parser().parse_with_source_info(source).map_err(|e| e.to_string())?;
            let check::Checked { result, worst_cost, depth, used } = check::check(&mut tree, &places, variables)?;
            meter::install(&mut tree);
            Ok(Expression { tree, depth, used, result, worst_cost })
        })
    }

    pub fn uses(&self, variable: &str) -> bool {
        self.used.contains(variable)
    }

    pub fn evaluate(&self, variables: &Variables, budget: &mut Budget) -> Result<Value, Failure> {
        types::to_json(&self.compute(variables, budget)?).map_err(|error| Failure::Error(error.to_string()))
    }

    /// For a result that goes into other expressions, and that JSON may not be able to spell.
    pub fn compute(&self, variables: &Variables, budget: &mut Budget) -> Result<cel::Value, Failure> {
        let run = || variables.0.resolve(&self.tree);
        let run = || stacker::maybe_grow(self.depth * STACK_FOR_A_LEVEL, ROOMY_STACK, run);
        let (outcome, cost) = meter::within(budget.0.min(MOST_FOR_ONE), run);
        let left = budget.0.checked_sub(cost);
        budget.0 = left.unwrap_or(0);
        match outcome {
            _ if left.is_none() => Err(Failure::OutOfBudget),
            _ if cost > MOST_FOR_ONE => Err(Failure::TooCostly),
            Err(ExecutionError::NoSuchKey(key)) => Err(Failure::Error(format!("no such key: {key}"))),
            // Errors quote values, which may be huge.
            outcome => outcome.map_err(|error| Failure::Error(error.to_string().chars().take(500).collect())),
        }
    }
}

impl<'a> Variables<'a> {
    pub fn set(&mut self, name: &str, value: &'a Value) {
        self.set_typed(name, value, &Type::Any);
    }

    /// Reads times, durations and bytes out of the strings that `of` says are such.
    pub fn set_typed(&mut self, name: &str, value: &'a Value, of: &Type) {
        self.set_native(name, of.read(value));
    }

    pub fn set_optional(&mut self, name: &str, value: Option<&'a Value>, of: &Type) {
        self.set_native(name, Box::new(value.map_or_else(CelOptional::none, |value| CelOptional::of(of.read(value)))));
    }

    pub fn set_value(&mut self, name: &str, value: cel::Value) {
        self.0.add_variable_from_value(name, value);
    }

    /// For a value that JSON cannot spell.
    pub fn set_native(&mut self, name: &str, value: Box<dyn Val + 'a>) {
        self.0.add_variable_as_val(name, value);
    }
}

impl Default for Variables<'_> {
    fn default() -> Self {
        let mut context = Context::with_env(library::ENV.clone());
        context.set_interrupt(&meter::EachTurn);
        Variables(context)
    }
}

impl Default for Budget {
    fn default() -> Budget {
        Budget(10 * MOST_FOR_ONE)
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Failure::TooCostly => "operation cancelled: actual cost limit exceeded",
            Failure::OutOfBudget => {
                "validation failed due to running out of cost budget, no further validation rules will be run"
            }
            Failure::Error(message) => message,
        })
    }
}
