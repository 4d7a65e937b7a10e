//! Finds an expression's type and its worst cost, and the mistakes that need no value to show.
//!
//! Where it cannot tell, it takes the value for `Any` and for small. So it refuses only what is surely wrong, and
//! leaves the rest to evaluation and the meter.

use std::collections::BTreeSet;
use std::sync::Arc;

use cel::IdedExpr;
use cel::common::ast::operators::*;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, SourceInfo};

use super::Type;
use super::library::ENV;

const DEEPEST: usize = 250;
/// How a field's name is spelled if it is no identifier.
const ESCAPES: [(&str, &str); 4] = [("__dot__", "."), ("__dash__", "-"), ("__slash__", "/"), ("__underscores__", "__")];

#[derive(Default)]
pub struct Checked {
    pub result: Type,
    pub worst_cost: u64,
    pub depth: usize,
    /// The variables that it reads.
    pub used: BTreeSet<String>,
}

/// Also puts the true names in place of escaped fields, and of functions such as `sets.contains`.
pub fn check(tree: &mut IdedExpr, places: &SourceInfo, variables: &[(&str, Type)]) -> Result<Checked, String> {
    let scope = variables.iter().map(|(name, of)| (name.to_string(), of.clone())).collect();
    let mut walk = Walk { scope, places, depth: 0, times: 1, found: Checked::default() };
    walk.found.result = walk.any(tree)?;
    Ok(walk.found)
}

struct Walk<'a> {
    /// The innermost is last.
    scope: Vec<(String, Type)>,
    places: &'a SourceInfo,
    depth: usize,
    /// How often the loops around this place may come by.
    times: u64,
    found: Checked,
}

impl Walk<'_> {
    fn any(&mut self, IdedExpr { id, expr }: &mut IdedExpr) -> Result<Type, String> {
        self.depth += 1;
        self.found.depth = self.found.depth.max(self.depth);
        let outcome = match expr {
            _ if self.depth > DEEPEST => Err(format!("nested more than {DEEPEST} levels deep")),
            Expr::Literal(literal) => Ok(of_literal(literal)),
            Expr::Ident(name) => self.variable(name),
            Expr::Select(select)
                if ["Duration", "Timestamp"].contains(&&*select.field) && is_protobuf(&select.operand) =>
            {
                Ok(Type::Any)
            }
            Expr::Select(select) => {
                let owner = self.any(&mut select.operand)?;
                self.spend(u64::from(!select.test));
                field(&owner, &mut select.field).map(|found| if select.test { Type::Bool } else { found })
            }
            Expr::List(list) => {
                list.elements.iter_mut().try_for_each(|element| self.any(element).map(drop))?;
                Ok(Type::List(Arc::default(), list.elements.len() as u64))
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.any(&mut entry.key)?;
                        self.any(&mut entry.value)?;
                    }
                }
                Ok(Type::Map(Arc::default(), map.entries.len() as u64))
            }
            Expr::Comprehension(comprehension) => Ok(self.comprehension(comprehension)?),
            Expr::Call(call) if call.func_name == CONDITIONAL && call.args.len() == 3 => {
                let (test, before) = (self.any(&mut call.args[0])?, self.found.worst_cost);
                let one = self.any(&mut call.args[1])?;
                let with_one = std::mem::replace(&mut self.found.worst_cost, before);
                let other = self.any(&mut call.args[2])?;
                self.found.worst_cost = self.found.worst_cost.max(with_one);
                result(call, &[test, one, other])
            }
            Expr::Call(call) => {
                self.qualify(call);
                let operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
                let operands: Vec<_> = operands.map(|operand| self.any(operand)).collect::<Result<_, _>>()?;
                self.spend(cost(&call.func_name, &operands));
                result(call, &operands)
            }
            Expr::Struct(named) => Err(undeclared(&named.type_name)),
            Expr::Unspecified => Err("not an expression".into()),
        };
        self.depth -= 1;
        outcome.map_err(|problem| self.locate(*id, &problem))
    }

    fn variable(&mut self, name: &str) -> Result<Type, String> {
        self.spend(1);
        match self.scope.iter().rfind(|(known, _)| known == name) {
            Some((_, of)) => {
                self.found.used.insert(name.into());
                Ok(of.clone())
            }
            None => ENV.types().find_type(name).map(|_| Type::Any).ok_or_else(|| undeclared(name)),
        }
    }

    /// What `all`, `map` and the other macros expand to.
    fn comprehension(&mut self, it: &mut ComprehensionExpr) -> Result<Type, String> {
        let (range, start) = (self.any(&mut it.iter_range)?, self.any(&mut it.accu_init)?);
        let first = match range {
            Type::List(..) if it.iter_var2.is_some() => Type::Int,
            Type::List(..) => range.element().clone(),
            Type::Map(..) | Type::Any => Type::Any,
            _ => {
                let problem = format!("expression of type '{}' cannot be range of a comprehension", range.name());
                return Err(self.locate(it.iter_range.id, &problem));
            }
        };
        let (outer, times) = (self.scope.len(), self.times);
        self.scope.extend([(it.accu_var.clone(), start), (it.iter_var.clone(), first)]);
        self.scope.extend(it.iter_var2.clone().map(|name| (name, range.element().clone())));
        self.times = times.saturating_mul(range.longest());
        self.any(&mut it.loop_cond)?;
        self.any(&mut it.loop_step)?;
        self.times = times;
        self.scope.truncate(outer + 1);
        let result = self.any(&mut it.result);
        self.scope.truncate(outer);
        result
    }

    /// The parser takes `sets.contains(…)` for a method of a variable.
    fn qualify(&self, call: &mut CallExpr) {
        if let Some(Expr::Ident(namespace)) = call.target.as_ref().map(|target| &target.expr)
            && let name = format!("{namespace}.{}", call.func_name)
            && ENV.function(&name).is_some()
        {
            (call.func_name, call.target) = (name, None);
        }
    }

    fn spend(&mut self, cost: u64) {
        self.found.worst_cost = self.found.worst_cost.saturating_add(cost.saturating_mul(self.times));
    }

    fn locate(&self, id: u64, problem: &str) -> String {
        let offset = self.places.offset_for(id).map_or(0, |(start, _)| start as usize);
        let before: String = self.places.source.chars().take(offset).collect();
        let line = before.matches('\n').count();
        let column = before.chars().rev().take_while(|&c| c != '\n').count();
        let (snippet, dots) = (self.places.source.lines().nth(line).unwrap_or_default(), ".".repeat(column));
        format!("ERROR: <input>:{}:{}: {problem}\n | {snippet}\n | {dots}^", line + 1, column + 1)
    }
}

fn of_literal(literal: &LiteralValue) -> Type {
    match literal {
        LiteralValue::String(text) => Type::Text(text.inner().len() as u64),
        other => Type::declared(other.to_val().get_type().kind()),
    }
}

fn is_protobuf(operand: &IdedExpr) -> bool {
    matches!(&operand.expr, Expr::Select(select) if select.field == "protobuf")
}

fn field(owner: &Type, name: &mut String) -> Result<Type, String> {
    match owner {
        Type::Object(fields) => {
            let unescaped = ESCAPES.iter().fold(name.clone(), |name, (from, to)| name.replace(from, to));
            // A reserved word is spelled as in `__namespace__`.
            let reserved = name.strip_prefix("__").and_then(|name| name.strip_suffix("__")).unwrap_or(name);
            let found = fields.get_key_value(&unescaped).or_else(|| fields.get_key_value(reserved));
            let (true_name, of) = found.ok_or_else(|| format!("undefined field '{name}'"))?;
            name.clone_from(true_name);
            Ok(of.clone())
        }
        Type::Optional(inner) => Ok(Type::Optional(field(inner, name)?.into())),
        Type::Any | Type::Map(..) => Ok(owner.element().clone()),
        other => Err(format!("type '{}' does not support field selection", other.name())),
    }
}

fn cost(function: &str, operands: &[Type]) -> u64 {
    let reading = |operand: &Type| operand.longest().div_ceil(10);
    match (function, operands) {
        (LOGICAL_AND | LOGICAL_OR | CONDITIONAL, _) => 0,
        (EQUALS | NOT_EQUALS, [left, right]) => reading(left).min(reading(right)).max(1),
        (IN, [_, list @ Type::List(..)]) => list.longest(),
        ("matches" | "find" | "findAll", [text, pattern, ..]) => {
            reading(text).saturating_mul(pattern.longest().div_ceil(4))
        }
        ("contains", [text, part]) => reading(text).saturating_mul(reading(part)),
        ("sets.contains" | "sets.intersects" | "sets.equivalent", [left, right]) => {
            left.longest().saturating_mul(right.longest())
        }
        ("split" | "replace" | "lowerAscii" | "upperAscii" | "trim" | "substring", [text, ..]) => reading(text),
        _ => 1,
    }
}

fn result(call: &mut CallExpr, operands: &[Type]) -> Result<Type, String> {
    use Type::*;
    let is_number = |operand: &Type| matches!(operand, Int | Uint | Double);
    let is_temporal = |operand: &Type| matches!(operand, Time | Duration);
    let fits = |holds: bool, result: Type| holds.then_some(result);
    let found = match (call.func_name.as_str(), operands) {
        (LOGICAL_AND | LOGICAL_OR | LOGICAL_NOT | NOT_STRICTLY_FALSE, _) => {
            fits(operands.iter().all(|operand| operand.may_be(&Bool)), Bool)
        }
        (CONDITIONAL, [test, one, other]) => {
            fits(test.may_be(&Bool), if one.name() == other.name() && one.name() != "map" { one.clone() } else { Any })
        }
        (EQUALS | NOT_EQUALS, [left, right]) => fits(left.may_be(right), Bool),
        (LESS | LESS_EQUALS | GREATER | GREATER_EQUALS, [left, right]) => {
            fits(left.may_be(right) || (is_number(left) && is_number(right)), Bool)
        }
        (IN, [_, collection]) => fits(matches!(collection, Any | List(..) | Map(..)), Bool),
        (ADD | SUBSTRACT, [left, right]) if is_temporal(left) && is_temporal(right) => Some(Any),
        (ADD | SUBSTRACT | MULTIPLY | DIVIDE | MODULO, [left, right]) => {
            fits(left.may_be(right), if matches!(right, Any) { Any } else { left.clone() })
        }
        (NEGATE, [number]) => Some(number.clone()),
        (INDEX, [Optional(_), _]) | (OPT_INDEX, _) => Some(Optional(Arc::default())),
        (INDEX, [collection, _]) => fits(matches!(collection, Any | List(..) | Map(..)), collection.element().clone()),
        (OPT_SELECT, [owner, _]) if let Expr::Literal(LiteralValue::String(literal)) = &mut call.args[1].expr => {
            let mut name = literal.inner().to_owned();
            let found = field(if let Optional(inner) = owner { inner } else { owner }, &mut name)?;
            *literal = name.into();
            Some(Optional(found.into()))
        }
        ("value" | "orValue", [Optional(inner), ..]) => Some((**inner).clone()),
        // It came to the extension for strings after the version that Kubernetes has.
        (name @ "reverse", _) => return Err(undeclared(name)),
        // Only a macro can write such a name.
        (name, _) if name.contains('@') => Some(Any),
        (name, _) => {
            let overloads = ENV.function(name).ok_or_else(|| undeclared(name))?.overloads();
            let mut results = overloads.filter_map(|overload| {
                let wanted: Vec<_> = overload.arg_types().map(|of| Type::declared(of.kind())).collect();
                let takes = wanted.len() == operands.len() && wanted.iter().zip(operands).all(|(a, b)| a.may_be(b));
                let is_it = takes && overload.is_member_function() == call.target.is_some();
                is_it.then(|| Type::declared(overload.result_type().kind()))
            });
            results.next().map(|first| if results.all(|other| other.name() == first.name()) { first } else { Any })
        }
    };
    found.ok_or_else(|| {
        let names: Vec<_> = operands.iter().map(Type::name).collect();
        format!("found no matching overload for '{}' applied to '({})'", call.func_name, names.join(", "))
    })
}

fn undeclared(name: &str) -> String {
    format!("undeclared reference to '{name}' (in container '')")
}
