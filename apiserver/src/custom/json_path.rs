//! The paths that printer columns and rules name fields by, such as `.status.conditions[?(@.type=="Ready")].status`.

use std::cmp::Ordering;

use serde_json::Value;

const MOST_STEPS: usize = 64;

#[derive(Clone)]
pub struct JsonPath(Vec<Step>);

#[derive(Clone)]
enum Step {
    Field(String),
    /// From an index on, which counts from the end if it is negative. Only the first if there is no colon.
    Items {
        start: i64,
        is_range: bool,
    },
    Every,
    /// The value itself, and all that is inside it.
    Descend,
    /// The items whose part compares so with a value, or that have the part at all.
    Where(JsonPath, Option<(&'static [Ordering], Value)>),
}

const COMPARISONS: [(&str, &[Ordering]); 6] = {
    use Ordering::*;
    [
        ("==", &[Equal]),
        ("!=", &[Less, Greater]),
        ("<=", &[Less, Equal]),
        (">=", &[Greater, Equal]),
        ("<", &[Less]),
        (">", &[Greater]),
    ]
};

impl JsonPath {
    pub fn parse(mut rest: &str) -> Option<JsonPath> {
        let mut steps = Vec::new();
        while !rest.is_empty() && steps.len() < MOST_STEPS {
            let step;
            (step, rest) = if rest.starts_with("..") {
                // A second one would find nothing more, at a far greater cost.
                steps.iter().all(|step| !matches!(step, Step::Descend)).then(|| (Step::Descend, &rest[1..]))?
            } else if let Some(inside) = rest.strip_prefix(".[").or(rest.strip_prefix('[')) {
                bracket(inside)?
            } else {
                dotted(rest.strip_prefix('.')?)
            };
            steps.push(step);
        }
        rest.is_empty().then_some(JsonPath(steps))
    }

    /// `None` if it does more than name fields.
    pub fn fields(&self) -> Option<Vec<&str>> {
        self.0.iter().map(|step| if let Step::Field(name) = step { Some(name.as_str()) } else { None }).collect()
    }

    pub fn first<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        first(&self.0, value)
    }
}

fn dotted(text: &str) -> (Step, &str) {
    let mut ends = text.match_indices(['.', '[']).map(|(at, _)| at);
    let (name, rest) = text.split_at(ends.find(|&at| !text[..at].ends_with('\\')).unwrap_or(text.len()));
    (if name == "*" { Step::Every } else { Step::Field(name.replace('\\', "")) }, rest)
}

fn bracket(text: &str) -> Option<(Step, &str)> {
    if let Some(filter) = text.strip_prefix("?(") {
        let (filter, rest) = filter.split_once(")]")?;
        let split = COMPARISONS.into_iter().find_map(|(sign, accepted)| Some((filter.split_once(sign)?, accepted)));
        let (part, test) = match split {
            Some(((part, literal), accepted)) => {
                (part, Some((accepted, serde_json::from_str(&literal.replace('\'', "\"")).ok()?)))
            }
            None => (filter, None),
        };
        return Some((Step::Where(JsonPath::parse(part.trim().strip_prefix('@')?)?, test), rest));
    }
    if let Some(quoted) = text.strip_prefix('\'') {
        return quoted.split_once("']").map(|(name, rest)| (Step::Field(name.replace('\\', "")), rest));
    }
    let (inside, rest) = text.split_once(']')?;
    let step = match inside.split([':', ',']).next()? {
        "*" | "" => Step::Every,
        start => Step::Items { start: start.parse().ok()?, is_range: inside.contains(':') },
    };
    Some((step, rest))
}

fn first<'a>(steps: &[Step], value: &'a Value) -> Option<&'a Value> {
    let Some((step, rest)) = steps.split_first() else { return Some(value) };
    let items = crate::kinds::items(value);
    let mut parts = items.iter().chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
    let onward = |part| first(rest, part);
    match step {
        Step::Field(name) => onward(value.get(name)?),
        Step::Items { start, is_range } => {
            let start = usize::try_from(if *start < 0 { start + items.len() as i64 } else { *start }).ok()?;
            items.iter().skip(start).take(if *is_range { usize::MAX } else { 1 }).find_map(onward)
        }
        Step::Every => parts.find_map(onward),
        Step::Descend => onward(value).or_else(|| parts.find_map(|part| first(steps, part))),
        Step::Where(part, test) => {
            let passes =
                |found| test.as_ref().is_none_or(|(accepted, wanted)| accepted.contains(&compare(found, wanted)));
            items.iter().filter(|item| part.first(item).is_some_and(passes)).find_map(onward)
        }
    }
}

fn compare(found: &Value, wanted: &Value) -> Ordering {
    match found.as_f64().zip(wanted.as_f64()) {
        Some((found, wanted)) => found.total_cmp(&wanted),
        None => found.to_string().cmp(&wanted.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_path_finds_its_first_match() {
        let object = json!({"a.b/c": 1, "all": [{"type": "A", "n": 2}, {"type": "B", "n": 3, "more": 4}]});
        let paths = [
            r".a\.b/c",
            "['a.b/c']",
            ".all[0].n",
            ".all[-1:].n",
            r#".all[?(@.type == "B")].n"#,
            ".all[?(@.n>2)].n",
            ".all[*].more",
            "..more",
        ];
        let found = paths.map(|path| super::JsonPath::parse(path).unwrap().first(&object).unwrap().clone());
        assert_eq!(found, [1, 1, 2, 3, 3, 3, 4, 4]);
    }
}
