//! The functions that expressions may call: CEL's own, its extensions, and those that Kubernetes adds.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::Value::{self, Bool, Duration, Float, Int, List, String as Text, UInt};
use cel::common::types::{DYN_TYPE, LIST_TYPE, STRING_TYPE};
use cel::common::value::CowVal;
use cel::objects::{Opaque, OptionalValue};
use cel::{DeclarationError, Env, ExecutionError};
use http::Uri;
use regex::Regex;
use skiff_model::{Quantity, names};

use super::meter;
use crate::validation::{broken, formats, pattern};

const COST_OF_COMPILING: u64 = 2_000;

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| environment().expect("no two overloads overlap").into());

fn environment() -> Result<Env, DeclarationError> {
    use cel::extensions::*;
    let mut env = Env::stdlib().with_optional_support(true);
    // Only those that Kubernetes has, so that a rule which was tried out here is not refused there.
    for add in [strings, sets, two_var_comprehensions, network, meter::declare, declare, authorizer::declare] {
        add(&mut env)?;
    }
    Ok(env)
}

/// Each line gives a function's name, the type that it is a method of, patterns for its arguments, and its result.
macro_rules! functions {
    ($env:ident; $($name:literal $(of $owner:ident)? [$($argument:pat),*] => $result:expr;)*) => {$({
        let function: cel::common::functions::Function = |arguments| call($name, &arguments, |arguments| match arguments {
            [$($argument),*] => Ok(Value::from($result)),
            _ => Err(UNFIT.into()),
        });
        let mut types = Vec::from([$(stringify!($argument)),*].map(|_| DYN_TYPE));
        let id = format!("{}{}", stringify!($name $($owner)?), types.len());
        match None$(.or(Some($owner)))? {
            Some(owner) => $env.add_member_overload($name, &id, owner, types.split_off(1), function)?,
            None => $env.add_overload($name, &id, types, function)?,
        }
    })*};
}

pub mod authorizer;

fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    functions! { env;
        "matches" [Text(text), Text(pattern)] => compiled(pattern, text)?.is_match(text);
        "matches" of STRING_TYPE [Text(text), Text(pattern)] => compiled(pattern, text)?.is_match(text);
        "find" of STRING_TYPE [Text(text), Text(pattern)] => find(text, pattern, 1)?.pop().unwrap_or_default();
        "findAll" of STRING_TYPE [Text(text), Text(pattern)] => find(text, pattern, -1)?;
        "findAll" of STRING_TYPE [Text(text), Text(pattern), Int(most)] => find(text, pattern, *most)?;

        "isSorted" of LIST_TYPE [List(items)] => items.is_sorted();
        "first" of LIST_TYPE [List(items)] => optional(items.first().cloned());
        "last" of LIST_TYPE [List(items)] => optional(items.last().cloned());
        "unwrapOpt" of LIST_TYPE [List(items)] => present(items)?;
        "optional.unwrap" [List(items)] => present(items)?;
        "sum" of LIST_TYPE [List(items)] => sum(items).ok_or("the items cannot be added up")?;
        "min" of LIST_TYPE [List(items)] => extreme(items, Ordering::Less)?;
        "max" of LIST_TYPE [List(items)] => extreme(items, Ordering::Greater)?;
        "indexOf" of LIST_TYPE [List(items), it] => items.iter().position(|item| item == it).map_or(-1, |at| at as i64);
        "lastIndexOf" of LIST_TYPE [List(items), it] => items.iter().rposition(|item| item == it).map_or(-1, |at| at as i64);

        "isURL" [Text(text)] => parse_url(text).is_ok();
        "url" [Text(text)] => Parsed::Url(parse_url(text)?);
        "getScheme" of DYN_TYPE [it] => url(it)?.scheme_str().unwrap_or_default();
        "getHost" of DYN_TYPE [it] => url(it)?.authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or_default();
        "getHostname" of DYN_TYPE [it] => url(it)?.host().unwrap_or_default().trim_matches(['[', ']']);
        "getPort" of DYN_TYPE [it] => url(it)?.port().map(|port| port.to_string()).unwrap_or_default();
        "getEscapedPath" of DYN_TYPE [it] => url(it)?.path();
        "getQuery" of DYN_TYPE [it] => query(url(it)?);

        "isQuantity" [Text(text)] => text.parse::<Quantity>().is_ok();
        "quantity" [Text(text)] => Parsed::Quantity(text.parse::<Quantity>()?);
        "isInteger" of DYN_TYPE [it] => whole(quantity(it)?).is_some();
        "asInteger" of DYN_TYPE [it] => whole(quantity(it)?).ok_or("cannot convert value to integer")?;
        "asApproximateFloat" of DYN_TYPE [it] => approximately(quantity(it)?);
        "sign" of DYN_TYPE [it] => quantity(it)?.cmp(&Quantity::default()) as i64;
        "add" of DYN_TYPE [left, right] => Parsed::Quantity(quantity(left)? + quantity(right)?);
        "sub" of DYN_TYPE [left, right] => Parsed::Quantity(quantity(left)? - quantity(right)?);

        "isSemver" [Text(text)] => parse_version(text, false).is_ok();
        "isSemver" [Text(text), Bool(loosely)] => parse_version(text, *loosely).is_ok();
        "semver" [Text(text)] => Parsed::Version(parse_version(text, false)?);
        "semver" [Text(text), Bool(loosely)] => Parsed::Version(parse_version(text, *loosely)?);
        "major" of DYN_TYPE [it] => version(it)?.major as i64;
        "minor" of DYN_TYPE [it] => version(it)?.minor as i64;
        "patch" of DYN_TYPE [it] => version(it)?.patch as i64;

        "compareTo" of DYN_TYPE [left, right] => compare(left, right)? as i64;
        "isLessThan" of DYN_TYPE [left, right] => compare(left, right)?.is_lt();
        "isGreaterThan" of DYN_TYPE [left, right] => compare(left, right)?.is_gt();

        "format.named" [Text(name)] => optional(FORMATS.iter().position(|it| it.0 == **name).map(|at| Parsed::Format(at).into()));
        "validate" of DYN_TYPE [format, Text(text)] => optional(Some(problems(format, text)?).filter(|all| !all.is_empty()).map(Value::from));
    }
    FORMATS.iter().enumerate().try_for_each(|(index, (name, _))| {
        env.add_overload_with(&format!("format.{name}"), name, Vec::new(), move |_| {
            Ok(CowVal::Owned(Value::from(Parsed::Format(index)).try_into()?))
        })
    })
}

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;
const UNFIT: &str = "no such overload";

fn call<'b, 'v>(
    name: &str,
    arguments: &[CowVal<'b, 'v>],
    function: fn(&[Value]) -> Outcome<Value>,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let arguments: Vec<_> = arguments.iter().map(|it| Value::try_from(&**it)).collect::<Result<_, _>>()?;
    let result = function(&arguments).map_err(|error| ExecutionError::function_error(name, error))?;
    Ok(CowVal::Owned(result.try_into()?))
}

/// Compiles a pattern once, and charges for running it over `text`.
fn compiled(source: &str, text: &str) -> Outcome<Arc<Regex>> {
    meter::charge((text.len().div_ceil(10) * source.len().div_ceil(4)) as u64)?;
    if let Some(known) = pattern::kept(source) {
        return Ok(known);
    }
    meter::charge(COST_OF_COMPILING)?;
    Ok(pattern::shared(source)?)
}

/// A negative `most` is no limit.
fn find(text: &str, pattern: &str, most: i64) -> Outcome<Vec<String>> {
    let regex = compiled(pattern, text)?;
    let found = regex.find_iter(text).take(most.try_into().unwrap_or(usize::MAX));
    // Each search may read on to the end.
    found.map(|it| Ok(meter::charge(text.len() as u64 / 1000).map(|()| it.as_str().to_owned())?)).collect()
}

fn present(optionals: &[Value]) -> Outcome<Vec<Value>> {
    let all = optionals.iter().map(<&OptionalValue>::try_from).collect::<Result<Vec<_>, _>>()?;
    Ok(all.into_iter().filter_map(OptionalValue::value).cloned().collect())
}

fn sum(items: &[Value]) -> Option<Value> {
    let Some((first, rest)) = items.split_first() else { return Some(Int(0)) };
    rest.iter().try_fold(first.clone(), |sum, item| match (sum, item) {
        (Int(sum), Int(item)) => sum.checked_add(*item).map(Int),
        (UInt(sum), UInt(item)) => sum.checked_add(*item).map(UInt),
        (Float(sum), Float(item)) => Some(Float(sum + item)),
        (Duration(sum), Duration(item)) => sum.checked_add(item).map(Duration),
        _ => None,
    })
}

fn extreme(items: &[Value], toward: Ordering) -> Outcome<&Value> {
    let further = |best, item| if Value::partial_cmp(item, best) == Some(toward) { item } else { best };
    Ok(items.iter().reduce(further).ok_or("the list is empty")?)
}

/// The values that CEL has no type for.
#[derive(Debug, PartialEq, Eq)]
enum Parsed {
    Url(Uri),
    Quantity(Quantity),
    Version(semver::Version),
    /// An index into [`FORMATS`].
    Format(usize),
}

impl Opaque for Parsed {
    fn runtime_type_name(&self) -> &str {
        match self {
            Parsed::Url(_) => "kubernetes.URL",
            Parsed::Quantity(_) => "kubernetes.Quantity",
            Parsed::Version(_) => "kubernetes.Semver",
            Parsed::Format(_) => "kubernetes.NamedFormat",
        }
    }
}

impl From<Parsed> for Value {
    fn from(parsed: Parsed) -> Value {
        Value::Opaque(Arc::new(parsed))
    }
}

fn parsed(value: &Value) -> Option<&Parsed> {
    if let Value::Opaque(opaque) = value { opaque.downcast_ref() } else { None }
}

fn parse_url(text: &str) -> Outcome<Uri> {
    Ok(formats::url(text).ok_or("URL parse error during conversion from string")?)
}

fn url(value: &Value) -> Outcome<&Uri> {
    if let Some(Parsed::Url(url)) = parsed(value) { Ok(url) } else { Err(UNFIT.into()) }
}

fn query(url: &Uri) -> HashMap<String, Vec<String>> {
    let pairs: Vec<(String, String)> = serde_urlencoded::from_str(url.query().unwrap_or_default()).unwrap_or_default();
    let mut query = HashMap::<_, Vec<_>>::new();
    pairs.into_iter().for_each(|(name, value)| query.entry(name).or_default().push(value));
    query
}

fn quantity(value: &Value) -> Outcome<Quantity> {
    match (value, parsed(value)) {
        (Int(units), _) => Ok(Quantity::from_units(*units)),
        (_, Some(Parsed::Quantity(quantity))) => Ok(*quantity),
        _ => Err(UNFIT.into()),
    }
}

fn whole(quantity: Quantity) -> Option<i64> {
    Some(quantity.units()).filter(|&units| Quantity::from_units(units) == quantity)
}

fn approximately(quantity: Quantity) -> f64 {
    whole(quantity).map_or_else(|| quantity.milli() as f64 / 1000.0, |units| units as f64)
}

/// Loosely, `v1.02` is `1.2.0`.
fn parse_version(text: &str, loosely: bool) -> Result<semver::Version, semver::Error> {
    if !loosely {
        return text.parse();
    }
    let text = text.trim_start_matches('v');
    let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let mut numbers: Vec<_> =
        numbers.split('.').map(|it| it.parse().map_or(it.into(), |it: u64| it.to_string())).collect();
    numbers.resize(numbers.len().max(3), "0".into());
    (numbers.join(".") + rest).parse()
}

fn version(value: &Value) -> Outcome<&semver::Version> {
    if let Some(Parsed::Version(version)) = parsed(value) { Ok(version) } else { Err(UNFIT.into()) }
}

fn compare(left: &Value, right: &Value) -> Outcome<Ordering> {
    match version(left) {
        Ok(left) => Ok(left.cmp_precedence(version(right)?)),
        Err(_) => Ok(quantity(left)?.cmp(&quantity(right)?)),
    }
}

type Rule = fn(&str) -> Vec<String>;

const FORMATS: [(&str, Rule); 13] = [
    ("dns1123Label", names::dns_label),
    ("dns1123Subdomain", names::dns_subdomain),
    ("dns1035Label", formats::dns_1035_label),
    ("dns1123LabelPrefix", |text| names::dns_label(&continued(text))),
    ("dns1123SubdomainPrefix", |text| names::dns_subdomain(&continued(text))),
    ("dns1035LabelPrefix", |text| formats::dns_1035_label(&continued(text))),
    ("qualifiedName", names::qualified_name),
    ("labelValue", names::label_value),
    ("uri", |text| broken([(formats::allows("uri", text), "invalid URI")])),
    ("uuid", |text| broken([(formats::allows("uuid", text), "does not match the UUID format")])),
    ("byte", |text| broken([(formats::allows("byte", text), "invalid base64")])),
    ("date", |text| broken([(formats::allows("date", text), "invalid date")])),
    ("datetime", |text| broken([(formats::allows("datetime", text), "invalid datetime")])),
];

/// A prefix may end in a dash, since more follows it.
fn continued(prefix: &str) -> String {
    prefix.strip_suffix('-').map_or(prefix.into(), |start| format!("{start}a"))
}

fn problems(format: &Value, text: &str) -> Outcome<Vec<String>> {
    if let Some(Parsed::Format(index)) = parsed(format) { Ok(FORMATS[*index].1(text)) } else { Err(UNFIT.into()) }
}

fn optional(value: Option<Value>) -> Value {
    Value::Opaque(Arc::new(value.map_or_else(OptionalValue::none, OptionalValue::of)))
}
