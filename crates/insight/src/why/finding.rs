//! An answer: one statement, and the findings that explain it.

use std::fmt;

use serde::Serialize;

use crate::plain;
use crate::tree::fork;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub text: String,
    /// Whether something is not as its spec asks.
    pub is_fault: bool,
    /// Whether waiting is unlikely to mend it. The same goes for all that come with help.
    #[serde(skip)]
    pub lasts: bool,
    /// Lines to show as they are, such as the end of a log.
    pub quote: Vec<String>,
    pub causes: Vec<Finding>,
    pub help: Option<String>,
}

impl Finding {
    pub fn fine(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn fault(text: impl Into<String>) -> Self {
        Self { is_fault: true, ..Self::fine(text) }
    }

    pub fn because(mut self, causes: impl IntoIterator<Item = Finding>) -> Self {
        self.causes.extend(causes);
        self
    }

    pub fn quoting(self, quote: Vec<String>) -> Self {
        Self { quote, ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn lasting(self) -> Self {
        Self { lasts: self.is_fault, ..self }
    }

    pub fn has_lasting_cause(&self) -> bool {
        self.lasts || self.help.is_some() || self.causes.iter().any(Self::has_lasting_cause)
    }

    fn draw(&self, f: &mut fmt::Formatter<'_>, first: &str, rest: &str) -> fmt::Result {
        writeln!(f, "{first}{}", plain(&self.text))?;
        let lead = if self.causes.is_empty() { "  " } else { "│ " };
        self.quote.iter().try_for_each(|line| writeln!(f, "{rest}{lead}  {}", plain(line)))?;
        self.help.iter().try_for_each(|help| writeln!(f, "{rest}{lead}help: {}", plain(help)))?;
        self.causes.iter().enumerate().try_for_each(|(number, cause)| {
            let [first, rest] = fork(rest, number + 1 == self.causes.len());
            cause.draw(f, &first, &rest)
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.draw(f, "", "")
    }
}
