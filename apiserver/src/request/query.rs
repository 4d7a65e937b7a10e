//! The parameters after the `?`.

use std::str::FromStr;

use crate::status::{Result, Status};

#[derive(Default)]
pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn parse(query: Option<&str>) -> Result<Query> {
        serde_urlencoded::from_str(query.unwrap_or_default()).map(Query).map_err(Status::bad_request)
    }

    /// An empty value counts as none.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.all(name).next().filter(|value| !value.is_empty())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// Anything but `false` and `0` is true, even no value at all.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.all(name).next().map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| text.parse().map_err(|_| Status::bad_request(format!("invalid {name}: {text:?}")));
        self.text(name).map(parse).transpose()
    }
}
