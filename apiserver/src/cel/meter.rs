//! Counts an evaluation's work, and stops it at a limit.
//!
//! The library counts only the turns of loops, and a string that doubles fifty times needs none. So each value that is
//! about to be copied or read through is first handed to a function of ours, which charges for its size.

use std::cell::Cell;
use std::mem;

use cel::common::ast::operators::*;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue};
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

use super::library::ENV;

const READ: &str = "@read";
/// As [`READ`], but free for a map, in which a key is found at once.
const SEARCH: &str = "@search";
/// Calls one of [`MULTIPLYING`], whose name comes first.
const MULTIPLY_COST: &str = "@multiplying";
/// The functions whose work is the product of two sizes.
const MULTIPLYING: [&str; 5] = ["replace", "join", "sets.contains", "sets.equivalent", "sets.intersects"];
const BYTES_FOR_ONE: u64 = 10;
/// What any value counts as, in bytes, beside its content.
const OVERHEAD: u64 = 4;
const TURN: u64 = 3;

thread_local! {
    /// What has been spent, and the limit. An evaluation never leaves its thread.
    static ACCOUNT: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
}

/// Also returns the cost, which is just past `limit` if `evaluate` was cut short.
pub fn within<T>(limit: u64, evaluate: impl FnOnce() -> T) -> (T, u64) {
    let outer = ACCOUNT.replace((0, limit));
    let outcome = evaluate();
    (outcome, ACCOUNT.replace(outer).0.min(limit + 1))
}

pub fn charge(cost: u64) -> Result<(), ExecutionError> {
    let (spent, limit) = ACCOUNT.get();
    let spent = spent.saturating_add(cost);
    ACCOUNT.set((spent, limit));
    if spent > limit { Err(ExecutionError::Interrupted) } else { Ok(()) }
}

/// The library asks this before each turn of a loop.
pub struct EachTurn;

impl cel::Interrupt for EachTurn {
    fn is_interrupted(&self) -> bool {
        charge(TURN).is_err()
    }
}

/// Puts the calls that charge into a tree.
pub fn install(tree: &mut IdedExpr) {
    match &mut tree.expr {
        Expr::Select(select) => peeked(&mut select.operand),
        Expr::List(list) => list.elements.iter_mut().for_each(read),
        Expr::Map(map) => map.entries.iter_mut().for_each(|entry| {
            if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                [&mut entry.key, &mut entry.value].into_iter().for_each(read);
            }
        }),
        Expr::Comprehension(it) => {
            [&mut it.iter_range, &mut it.accu_init, &mut it.result].into_iter().for_each(read);
            [&mut it.loop_cond, &mut it.loop_step].into_iter().for_each(install);
        }
        Expr::Call(call) => {
            let name = call.func_name.as_str();
            for (position, operand) in call.target.as_deref_mut().into_iter().chain(&mut call.args).enumerate() {
                match (name, position) {
                    (LOGICAL_AND | LOGICAL_OR | LOGICAL_NOT | NOT_STRICTLY_FALSE | CONDITIONAL, _) => install(operand),
                    (INDEX | OPT_INDEX | OPT_SELECT | "size", 0) => peeked(operand),
                    (IN, 1) => wrap(SEARCH, operand),
                    _ => read(operand),
                }
            }
            if MULTIPLYING.contains(&name) {
                let name =
                    Expr::Literal(LiteralValue::String(mem::replace(&mut call.func_name, MULTIPLY_COST.into()).into()));
                let first =
                    [IdedExpr { id: 0, expr: name }].into_iter().chain(call.target.take().map(|target| *target));
                call.args.splice(..0, first);
            }
        }
        _ => {}
    }
}

/// For a value of which only a part or the size is wanted. That is free, unless the value must first be made.
fn peeked(operand: &mut IdedExpr) {
    match &operand.expr {
        Expr::Ident(_) | Expr::Select(_) => install(operand),
        Expr::Call(call) if call.func_name == INDEX => install(operand),
        _ => read(operand),
    }
}

fn read(operand: &mut IdedExpr) {
    match &operand.expr {
        // The library grows a loop's result in place only if it finds these as the macro wrote them.
        Expr::Ident(name) if name.starts_with('@') => {}
        Expr::List(_) | Expr::Map(_) => install(operand),
        _ => wrap(READ, operand),
    }
}

fn wrap(function: &str, operand: &mut IdedExpr) {
    install(operand);
    let args = vec![mem::take(operand)];
    operand.expr = Expr::Call(CallExpr { func_name: function.into(), target: None, args });
}

pub fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_overload(READ, READ, vec![DYN_TYPE], |mut args| {
        charge(1 + bytes(&*args[0]) / BYTES_FOR_ONE).map(|()| args.swap_remove(0))
    })?;
    env.add_overload(SEARCH, SEARCH, vec![DYN_TYPE], |mut args| {
        let bytes = if args[0].downcast_ref::<CelMap>().is_some() { 0 } else { bytes(&*args[0]) };
        charge(1 + bytes / BYTES_FOR_ONE).map(|()| args.swap_remove(0))
    })?;
    let any = |count| (0..count).map(|_| DYN_TYPE).collect::<Vec<_>>();
    (2..=5).try_for_each(|count| env.add_overload(MULTIPLY_COST, &count.to_string(), any(count), multiplying))
}

fn multiplying<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let name = args.remove(0);
    let name = name.downcast_ref::<CelString>().map_or("", CelString::inner);
    let text =
        |index: usize| args.get(index).and_then(|arg| arg.downcast_ref::<CelString>()).map_or("", |it| it.inner());
    let items = args[0].downcast_ref::<CelList>().map_or(0, |list| list.inner().len());
    let (times, each) = match name {
        "replace" => (text(0).matches(text(1)).count(), text(2).len() as u64),
        "join" => (items, text(1).len() as u64),
        _ => (items, bytes(&*args[args.len() - 1])),
    };
    charge((times as u64).saturating_mul(each) / BYTES_FOR_ONE)?;
    let function = ENV.function(name).and_then(|function| function.find_overload(!name.contains('.'), &args));
    let types = || args.iter().map(|arg| arg.get_type().name().to_owned()).collect();
    function.ok_or_else(|| ExecutionError::no_such_overload(name, types()))?(args)
}

fn bytes(value: &dyn Val) -> u64 {
    let content = match () {
        () if let Some(text) = value.downcast_ref::<CelString>() => text.inner().len() as u64,
        () if let Some(raw) = value.downcast_ref::<CelBytes>() => raw.inner().len() as u64,
        () if let Some(list) = value.downcast_ref::<CelList>() => list.inner().iter().map(|item| bytes(&**item)).sum(),
        () if let Some(map) = value.downcast_ref::<CelMap>() => {
            map.inner().iter().map(|(key, value)| bytes(key.inner()) + bytes(&**value)).sum()
        }
        () => value.downcast_ref::<CelOptional>().and_then(CelOptional::inner).map_or(0, bytes),
    };
    OVERHEAD + content
}
