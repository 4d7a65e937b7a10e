//! Progress and complaints, on stderr. Colour and motion are only for a terminal, and `NO_COLOR` ends the colour.

use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};

const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
const RED: Style = AnsiColor::Red.on_default().bold();

/// Work goes on even if nobody reads it.
pub fn tell(line: impl Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

pub fn done(what: impl Display) {
    tell(good(what));
}

pub fn warn(what: impl Display) {
    tell(format_args!("{YELLOW}warning:{YELLOW:#} {what}"));
}

pub fn error(error: &anyhow::Error) {
    tell(format_args!("{RED}error:{RED:#} {error:#}"));
}

pub fn good(what: impl Display) -> String {
    format!("{GREEN}✓{GREEN:#} {what}")
}

pub fn notable(what: impl Display) -> String {
    format!("{YELLOW}!{YELLOW:#} {what}")
}

pub fn bad(what: impl Display) -> String {
    format!("{RED}✗{RED:#} {what}")
}

/// Lists the steps of a long command with their times, above a spinner.
pub struct Steps {
    started: Instant,
    spinner: ProgressBar,
}

impl Steps {
    pub fn begin() -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {elapsed}").unwrap_or_else(|_| ProgressStyle::default_spinner());
        let spinner = ProgressBar::new_spinner().with_style(style);
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(100));
        }
        Self { started: Instant::now(), spinner }
    }

    pub fn done(&self, step: &str) {
        self.aside(|| done(format_args!("{:5.2}s  {step}", self.started.elapsed().as_secs_f64())));
    }

    /// Takes the spinner out of the way of other output.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        self.spinner.suspend(print)
    }

    pub fn end(&self) {
        self.spinner.finish_and_clear();
    }
}

impl Drop for Steps {
    fn drop(&mut self) {
        self.end();
    }
}

/// Lines of cells, each column as wide as it needs.
pub fn columns<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [headings.map(String::from)].into_iter().chain(rows).map(Vec::from).collect();
    lay_out(&rows)
}

pub fn lay_out(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0) + 3;
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let padded =
            row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.chars().count()));
        padded.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
