use serde_json::{Value, json};

use super::*;

fn evaluate(source: &str) -> Result<Value, Failure> {
    let object = json!({"name": "web", "ports": [80, 443], "long": "x".repeat(100_000)});
    let mut variables = Variables::default();
    variables.set("object", &object);
    Expression::compile(source, &["object"]).unwrap().evaluate(&variables, &mut Budget::default())
}

#[test]
fn the_functions_of_kubernetes_are_there() {
    for claim in [
        "object.ports.all(i, port, port > i) && object.ports.map(p, p * 2).sum() == 1046 && object.ports.isSorted()",
        "object.ports.filter(p, p > 80).min() == 443 && object.ports.indexOf(443) == 1 && 80 in object.ports",
        "object.?absent.orValue('none') == 'none' && !has(object.absent) && type(object.name) == string",
        r"object.name.matches('^[\\w-.]+$') && 'a1b22'.findAll('[0-9]+') == ['1', '22']",
        "'a-b'.replace('-', '+').split('+').join('.') == 'a.b' && sets.contains([1, 2], [2])",
        "quantity('1Gi').isGreaterThan(quantity('500M')) && quantity('1k').add(5).asInteger() == 1005",
        "url('https://example.com:80/a?b=c').getHostname() == 'example.com' && !isURL('example.com')",
        "[object.ports.first(), [].last()].unwrapOpt() == [80]",
        "cidr('10.0.0.0/8').containsIP('10.1.2.3') && semver('v1.2', true).isLessThan(semver('1.10.0'))",
        "format.dns1123Label().validate('No').hasValue() && format.named('uuid').hasValue()",
        "duration('1h') > duration('1m') && '%d'.format([1]) == '1'",
    ] {
        assert_eq!(evaluate(claim), Ok(true.into()), "{claim}");
    }
}

#[test]
fn mistakes_that_need_no_value_are_found_at_once() {
    for (source, problem) in [
        ("1 +", "Syntax error"),
        ("objet.name", "undeclared reference to 'objet'"),
        ("object.nothing()", "undeclared reference to 'nothing'"),
        ("object.distinct()", "undeclared reference to 'distinct'"),
        ("'ab'.reverse()", "undeclared reference to 'reverse'"),
        ("math.abs(1)", "undeclared reference to 'math'"),
        ("cel.bind(x, 1, x)", "undeclared reference to 'cel'"),
        ("1 == 'one'", "found no matching overload for '_==_' applied to '(int, string)'"),
    ] {
        let error = Expression::compile(source, &["object"]).err().unwrap();
        assert!(error.contains(problem), "{error}");
    }
}

#[test]
fn whatever_grows_too_fast_is_stopped() {
    let doubling = format!("{}s == ''{}", "[s + s].all(s, ".repeat(30), ")".repeat(30));
    for source in [
        &format!("[object.long].all(s, {doubling})"),
        "object.long.replace('x', object.long) == '' || true",
        "sets.contains(object.long.split(''), object.long.split(''))",
        "object.long.substring(0, 1000).split('').map(i, object).size()",
    ] {
        assert_eq!(evaluate(source), Err(Failure::TooCostly), "{source}");
    }
}

#[test]
fn deep_nesting_is_refused_or_evaluated_but_never_overflows_the_stack() {
    for (before, after) in
        [("(", ")"), ("[", "]"), ("1 + ", ""), ("", ".a"), ("", "[0]"), ("!(", ")"), ("true ? 1 : ", "")]
    {
        let nested = |depth| Expression::compile(&format!("{}x{}", before.repeat(depth), after.repeat(depth)), &["x"]);
        assert!(nested(5000).is_err(), "{before}{after}");
        _ = nested(90).unwrap().evaluate(&Variables::default(), &mut Budget::default());
    }
}
