//! The query syntax of label selectors: `app=web,tier in (a,b),!canary`.

use std::str::FromStr;

use super::{LabelSelector, Operator, Requirement, SelectorError};

impl FromStr for LabelSelector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let mut parser = Parser { rest: text.trim() };
        let mut requirements = Vec::new();
        while !parser.rest.is_empty() {
            if !requirements.is_empty() {
                parser.expect(",", "',' or 'end of string'")?;
            }
            requirements.push(parser.requirement()?.checked()?);
        }
        Ok(requirements.into_iter().collect())
    }
}

/// Holds the unread text, which never starts with a space.
struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn requirement(&mut self) -> Result<Requirement, SelectorError> {
        let negated = self.take("!");
        let key = self.word();
        if key.is_empty() {
            return Err(self.unexpected("identifier"));
        }
        let operator = if negated { Operator::DoesNotExist } else { self.operator()? };
        let values = match operator {
            Operator::Exists | Operator::DoesNotExist => Vec::new(),
            Operator::In | Operator::NotIn => self.list()?,
            _ => vec![self.word()],
        };
        Ok(Requirement { key, operator, values })
    }

    fn operator(&mut self) -> Result<Operator, SelectorError> {
        use Operator::*;
        if self.rest.is_empty() || self.rest.starts_with(',') {
            return Ok(Exists);
        }
        [("==", Equals), ("=", Equals), ("!=", NotEquals), ("in", In), ("notin", NotIn), (">", Gt), ("<", Lt)]
            .into_iter()
            .find_map(|(sign, operator)| self.take(sign).then_some(operator))
            .ok_or_else(|| self.unexpected("in, notin, =, ==, !=, gt, lt"))
    }

    fn list(&mut self) -> Result<Vec<String>, SelectorError> {
        self.expect("(", "'('")?;
        let mut values = vec![self.word()];
        while self.take(",") {
            values.push(self.word());
        }
        self.expect(")", "',', ')' or identifier")?;
        Ok(values)
    }

    fn word(&mut self) -> String {
        let end = self.rest.find(|c: char| c.is_whitespace() || "=!(),<>".contains(c)).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest.trim_start();
        word.to_owned()
    }

    fn take(&mut self, sign: &str) -> bool {
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn expect(&mut self, sign: &str, expected: &'static str) -> Result<(), SelectorError> {
        if self.take(sign) { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    fn unexpected(&self, expected: &'static str) -> SelectorError {
        SelectorError::Syntax { found: self.rest.to_owned(), expected }
    }
}
