//! Regular expressions as Kubernetes reads them. They are RE2's, which differ from the `regex` crate's in a few signs.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use regex::{Regex, RegexBuilder};

const MOST_KEPT: usize = 256;
/// Room for `\p{L}{1000}`, the highest count that RE2 takes. Each repetition is compiled to a copy of the class.
const LARGEST_IN_SCHEMA: usize = 64 << 20;

static KEPT: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);

/// A schema's author may spend more memory than whoever can hand a pattern to a rule. Such a one is not kept here.
pub fn of_schema(source: &str) -> Result<Arc<Regex>, regex::Error> {
    match shared(source) {
        Err(regex::Error::CompiledTooBig(_)) => builder(source).size_limit(LARGEST_IN_SCHEMA).build().map(Arc::new),
        outcome => outcome,
    }
}

/// Compiles a pattern, unless that has been done lately. A large schema repeats a few, hundreds of times.
pub fn shared(source: &str) -> Result<Arc<Regex>, regex::Error> {
    if let Some(known) = kept(source) {
        return Ok(known);
    }
    let regex = Arc::new(compile(source)?);
    let mut kept = KEPT.lock();
    if kept.len() == MOST_KEPT {
        kept.clear();
    }
    kept.insert(source.into(), regex.clone());
    Ok(regex)
}

pub fn kept(source: &str) -> Option<Arc<Regex>> {
    KEPT.lock().get(source).cloned()
}

pub fn compile(source: &str) -> Result<Regex, regex::Error> {
    builder(source).build()
}

fn builder(source: &str) -> RegexBuilder {
    let mut builder = RegexBuilder::new(&respell(source));
    builder.octal(true);
    builder
}

fn respell(source: &str) -> String {
    let (mut out, mut rest) = (String::new(), source);
    // Inside brackets: whether the last item was one character, from which a range may start.
    let mut class: Option<bool> = None;
    while let Some(first) = rest.chars().next() {
        let token = next_token(&mut rest, first, class.is_some());
        let is_set = token.starts_with("[:") || token.starts_with(r"\p") || ascii_class(token).is_some();
        class = match (token, class) {
            _ if let Some(quoted) = token.strip_prefix(r"\Q") => {
                out += &regex::escape(quoted.trim_end_matches(r"\E"));
                continue;
            }
            ("[" | "[^", None) => Some(false),
            ("]", Some(_)) if !out.ends_with(['[', '^']) || out.ends_with(r"\[") || out.ends_with(r"\^") => None,
            ("-", Some(true)) if !rest.starts_with(']') => Some(false),
            ("[" | "]" | "&" | "~" | "-" | "^", Some(_)) | ("{", None) => {
                out.push('\\');
                class.map(|_| true)
            }
            _ => class.map(|_| !is_set && (!out.ends_with('-') || out.ends_with(r"\-"))),
        };
        out += ascii_class(token).unwrap_or(if matches!(token, r"\<" | r"\>") { &token[1..] } else { token });
    }
    out
}

/// Takes the next sign, escape or count off the front.
fn next_token<'a>(rest: &mut &'a str, first: char, in_class: bool) -> &'a str {
    let through = |end: &str| rest.find(end).map(|at| at + end.len());
    let run = |allowed: fn(char) -> bool, from: usize| from + rest[from..].chars().take_while(|&c| allowed(c)).count();
    let length = match first {
        '\\' if rest.starts_with(r"\Q") => through(r"\E").unwrap_or(rest.len()),
        '\\' if [r"\p{", r"\P{", r"\x{"].iter().any(|start| rest.starts_with(start)) => {
            through("}").unwrap_or(rest.len())
        }
        '\\' => rest.chars().take(2).map(char::len_utf8).sum(),
        '[' if !in_class => 1 + usize::from(rest.starts_with("[^")),
        '[' if rest.starts_with("[:") && rest[run(|c| c.is_ascii_lowercase() || c == '^', 2)..].starts_with(":]") => {
            through(":]").unwrap_or(1)
        }
        '{' if !in_class && run(|c| c.is_ascii_digit(), 1) > 1 => {
            let end = run(|c| c.is_ascii_digit() || c == ',', 1);
            if rest[end..].starts_with('}') { end + 1 } else { 1 }
        }
        _ => first.len_utf8(),
    };
    let token;
    (token, *rest) = rest.split_at(length);
    token
}

/// In RE2 these know no Unicode.
fn ascii_class(token: &str) -> Option<&'static str> {
    Some(match token {
        r"\d" => "[0-9]",
        r"\D" => "[^0-9]",
        r"\w" => "[0-9A-Za-z_]",
        r"\W" => "[^0-9A-Za-z_]",
        r"\s" => r"[\t\n\f\r ]",
        r"\S" => r"[^\t\n\f\r ]",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_schema_may_repeat_the_letters_of_all_scripts_hundreds_of_times() {
        let tag = super::of_schema(r"^[\p{L}\p{Z}\p{N}_.:/=+\-@]{0,256}$").unwrap();
        assert!(tag.is_match(&"é".repeat(256)) && !tag.is_match(&"é".repeat(257)));
    }

    #[test]
    fn patterns_mean_what_they_mean_in_re2() {
        for (pattern, matching, other) in [
            (r"^[\w-.]+$", "a-b.c", "é"),
            (r"^[a-z0-9-_]{1,3}$", "a-_", "A"),
            (r"^[[\]&&~~^]+$", "[]&~^", "a"),
            (r"^{{.*}}\<$", "{{x}}<", "x"),
            (r"^[^]a][[:digit:]]\p{Lu}\Q.*\E$", "b1É.*", "]1É.*"),
        ] {
            let regex = super::compile(pattern).unwrap();
            assert!(regex.is_match(matching) && !regex.is_match(other), "{pattern}");
        }
    }
}
