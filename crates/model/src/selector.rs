//! Label selectors: which objects a query or a workload means.

mod parse;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::names;

pub type Labels = BTreeMap<String, String>;

/// Requirements that must all hold, so one without any matches everything.
///
/// It parses from a query (`app=web,tier in (a,b)`) and in JSON it is `matchLabels` and `matchExpressions`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Structured", into = "Structured")]
pub struct LabelSelector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    #[serde(skip_deserializing, rename = "In")]
    Equals,
    #[serde(skip_deserializing, rename = "NotIn")]
    NotEquals,
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SelectorError {
    #[error("unable to parse requirement: found '{found}', expected: {expected}")]
    Syntax { found: String, expected: &'static str },
    #[error("unable to parse requirement: {part}: Invalid value: {value:?}: {problem}")]
    Invalid { part: &'static str, value: String, problem: String },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Structured {
    #[serde(skip_serializing_if = "Option::is_none")]
    match_labels: Option<Labels>,
    #[serde(skip_serializing_if = "Option::is_none")]
    match_expressions: Option<Vec<Requirement>>,
}

impl From<Structured> for LabelSelector {
    fn from(Structured { match_labels, match_expressions }: Structured) -> Self {
        let equal = |(key, value)| Requirement { key, operator: Operator::Equals, values: vec![value] };
        match_labels.into_iter().flatten().map(equal).chain(match_expressions.into_iter().flatten()).collect()
    }
}

impl From<LabelSelector> for Structured {
    fn from(LabelSelector(requirements): LabelSelector) -> Self {
        let (mut labels, mut expressions) = (Labels::new(), Vec::new());
        for requirement in requirements {
            match requirement.operator {
                Operator::Equals if !labels.contains_key(&requirement.key) => {
                    labels.insert(requirement.key, requirement.values.concat());
                }
                _ => expressions.push(requirement),
            }
        }
        Self {
            match_labels: Some(labels).filter(|labels| !labels.is_empty()),
            match_expressions: Some(expressions).filter(|expressions| !expressions.is_empty()),
        }
    }
}

impl FromIterator<Requirement> for LabelSelector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        let mut requirements: Vec<_> = requirements.into_iter().collect();
        requirements.sort_by(|a, b| a.key.cmp(&b.key));
        requirements.iter_mut().for_each(|requirement| requirement.values.sort());
        Self(requirements)
    }
}

impl LabelSelector {
    /// Whether the object matches whose labels `label` looks up.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|requirement| requirement.matches(label(&requirement.key)))
    }

    pub fn matches_labels(&self, labels: &Labels) -> bool {
        self.matches(|key| labels.get(key).map(String::as_str))
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    /// The keys and values that every match carries. An index on any of them finds all matches.
    pub fn required_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|requirement| match (requirement.operator, requirement.values.as_slice()) {
            (Operator::Equals | Operator::In, [value]) => Some((requirement.key.as_str(), value.as_str())),
            _ => None,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Requirement {
    /// Whether a label with this `value`, or its absence, is as required.
    pub fn matches(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let numbers = || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator {
            Operator::Equals | Operator::In => listed(),
            Operator::NotEquals | Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }

    fn checked(self) -> Result<Self, SelectorError> {
        let check = |part, value: &str, problems: Vec<String>| match problems.is_empty() {
            true => Ok(()),
            false => Err(SelectorError::Invalid { part, value: value.to_owned(), problem: problems.join("; ") }),
        };
        check("key", &self.key, names::qualified_name(&self.key))?;
        for value in &self.values {
            check("values", value, names::label_value(value))?;
            if matches!(self.operator, Operator::Gt | Operator::Lt) && value.parse::<i64>().is_err() {
                check("values", value, vec!["for 'Gt', 'Lt' operators, the value must be an integer".into()])?;
            }
        }
        Ok(self)
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match self.operator {
            Operator::Equals => write!(f, "{key}={values}"),
            Operator::NotEquals => write!(f, "{key}!={values}"),
            Operator::In => write!(f, "{key} in ({values})"),
            Operator::NotIn => write!(f, "{key} notin ({values})"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::Gt => write!(f, "{key}>{values}"),
            Operator::Lt => write!(f, "{key}<{values}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selector(text: &str) -> LabelSelector {
        text.parse().unwrap()
    }

    #[test]
    fn every_requirement_must_hold() {
        let labels = Labels::from([("app".into(), "web".into()), ("rank".into(), "3".into())]);
        for text in ["", "app=web", "app == web, rank", "app in (db, web),!x", "x!=y", "x notin (y)", "rank>2,rank<4"] {
            assert!(selector(text).matches_labels(&labels), "{text}");
        }
        for text in ["app=", "app=web,x", "app notin (web)", "!app", "app>1", "app in ()"] {
            assert!(!selector(text).matches_labels(&labels), "{text}");
        }
    }

    #[test]
    fn a_structured_selector_prints_as_the_query_that_means_the_same() {
        let structured: LabelSelector = serde_json::from_str(
            r#"{"matchLabels": {"z": "1"},
                "matchExpressions": [{"key": "a", "operator": "In", "values": ["y", "x"]}]}"#,
        )
        .unwrap();
        assert_eq!(structured.to_string(), "a in (x,y),z=1");
        assert_eq!(structured, selector(&structured.to_string()));
    }

    #[test]
    fn malformed_queries_are_refused() {
        for text in ["a b", "a in (", "!a=b", "a=b,", "a>x", "a=b c", "=b", "a in b", "a=$", "é"] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }
}
