//! Draws stories for a terminal: a tree, with the time since its root down the left side.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use jiff::tz::TimeZone;
use skiff_control::trace::{Call, Deed, Outcome, Pass, Record};
use skiff_model::Timestamp;

use crate::story::{Branch, Sequel, Story};
use crate::{count, plain};

const LOOP: Style = AnsiColor::Cyan.on_default().bold();
const FAINT: Style = Style::new().dimmed();
const HELD: Style = AnsiColor::Yellow.on_default();
const FAILED: Style = AnsiColor::Red.on_default();
const CALL: Style = AnsiColor::Magenta.on_default();

/// Without `shows_idle`, passes that found nothing to do are only counted.
pub fn draw(story: &Story, shows_idle: bool) -> String {
    let mut pen = Pen { out: String::new(), start: None, shows_idle, idle: 0 };
    match story {
        Story::Passes(branches) => {
            pen.worth_showing(branches).into_iter().for_each(|branch| pen.branch(branch, "", ""));
            if pen.idle > 0 && !pen.out.is_empty() {
                pen.line(None, "", format!("{FAINT}and {} with nothing to do{FAINT:#}", count(pen.idle, "pass")));
            }
        }
        Story::Aside(entry) => match &entry.record {
            Record::Call(call) => {
                let subject =
                    call.subject.as_ref().map_or(String::new(), |it| plain(&format!("{it}: {}: ", call.step)));
                pen.line(Some(call.started), "", subject + &call_line(call));
            }
            Record::Hold { time, hold, .. } => {
                pen.line(Some(*time), "", notice(format!("{} is {hold} in {}", entry.loop_name(), entry.component)));
            }
            Record::Gap { r#loop } => {
                pen.line(None, "", notice(format!("{loop} was too quick: some passes are missing")))
            }
            Record::Pass(_) => {}
        },
    }
    pen.out
}

struct Pen {
    out: String,
    start: Option<Timestamp>,
    shows_idle: bool,
    idle: usize,
}

impl Pen {
    fn worth_showing<'a>(&mut self, branches: &'a [Branch]) -> Vec<&'a Branch> {
        let is_shown = |Branch { pass, .. }: &&Branch| self.shows_idle || pass.step_count > 0 || pass.error.is_some();
        let shown: Vec<_> = branches.iter().filter(is_shown).collect();
        self.idle += branches.len() - shown.len();
        shown
    }

    /// `first` leads the branch's own line, and `rest` those below it.
    fn branch(&mut self, Branch { pass, sequels, .. }: &Branch, first: &str, rest: &str) {
        self.line(Some(pass.started), first, headline(pass));
        let (findings, hidden) = (findings(pass), pass.step_count - pass.steps.len());
        if !findings.is_empty() {
            self.line(None, &format!("{rest}{}", if pass.steps.is_empty() { "  " } else { "│ " }), findings);
        }
        for (number, (deed, sequel)) in pass.steps.iter().zip(sequels).enumerate() {
            let [first, rest] = fork(rest, number + 1 == pass.step_count);
            self.step(deed, sequel, &first, &rest);
        }
        if hidden > 0 {
            self.line(None, &fork(rest, true)[0], format!("and {}", count(hidden, "more step")));
        }
    }

    fn step(&mut self, deed: &Deed, Sequel { call, woken }: &Sequel, first: &str, rest: &str) {
        let mut text = format!("{}{FAINT}: {}{FAINT:#}", plain(&deed.what), plain(&deed.reason));
        if let Some((from, to)) = deed.span.filter(|_| deed.object.is_some()) {
            _ = write!(text, "  {}", duration(from, to));
        }
        self.line(deed.span.map(|(from, _)| from), first, text + &failure(&deed.error));
        let woken = self.worth_showing(woken);
        if let Some(call) = call {
            self.line(Some(call.started), &fork(rest, woken.is_empty())[0], call_line(call));
        }
        for (number, branch) in woken.iter().enumerate() {
            let [first, rest] = fork(rest, number + 1 == woken.len());
            self.branch(branch, &first, &rest);
        }
    }

    fn line(&mut self, time: Option<Timestamp>, lead: &str, text: String) {
        let time = match (time, self.start) {
            (Some(time), Some(start)) => format!("+{}", duration(start, time)),
            (Some(time), None) => self.start.insert(time).to_zoned(TimeZone::system()).strftime("%T%.3f").to_string(),
            (None, _) => String::new(),
        };
        _ = writeln!(self.out, "{FAINT}{time:>12}  {lead}{FAINT:#}{text}");
    }
}

pub(crate) fn fork(lead: &str, is_last: bool) -> [String; 2] {
    if is_last { ["└─ ", "   "] } else { ["├─ ", "│  "] }.map(|mark| format!("{lead}{mark}"))
}

fn headline(pass: &Pass) -> String {
    let node = pass.node.as_ref().map_or(String::new(), |node| format!(" on {node}"));
    let cause = match &pass.cause.object {
        object if object.is_some() && *object == pass.subject => format!("it {}", pass.cause.what),
        _ => pass.cause.to_string(),
    };
    let namespace = pass.subject.as_ref().map(|it| &*it.namespace).filter(|it| !matches!(*it, "" | "default"));
    let about = pass.about() + &namespace.map_or(String::new(), |namespace| format!(" in {namespace}"));
    let ending = match pass.outcome {
        Outcome::Held => format!("  {HELD}[held]{HELD:#}"),
        _ if pass.steps.iter().all(|step| step.error.is_none()) => failure(&pass.error),
        _ => String::new(),
    };
    let [name, about, cause] = [&format!("{}{node}", pass.r#loop), &about, &cause].map(|text| plain(text));
    format!("{LOOP}{name}{LOOP:#} looks at {about}, as {cause}{ending}")
}

fn findings(pass: &Pass) -> String {
    let seen: Vec<_> = pass.observed.iter().map(|seen| count(seen.count, &seen.kind)).collect();
    let parts = [
        (!seen.is_empty()).then(|| format!("sees {}", seen.join(", "))),
        pass.measure.as_ref().map(|it| format!("{}: desired {}, actual {}", it.what, it.desired, it.actual)),
        (pass.step_count == 0 && pass.error.is_none()).then(|| "nothing to do".into()),
    ];
    plain(&Vec::from_iter(parts.into_iter().flatten()).join("; "))
}

fn notice(text: String) -> String {
    format!("{HELD}{}{HELD:#}", plain(&text))
}

fn call_line(call: &Call) -> String {
    format!("{CALL}{}{CALL:#}  {}{}", plain(&call.name), duration(call.started, call.ended), failure(&call.error))
}

fn failure(error: &Option<String>) -> String {
    error.as_ref().map_or(String::new(), |error| format!("  {FAILED}✗ {}{FAILED:#}", plain(error)))
}

fn duration(from: Timestamp, to: Timestamp) -> String {
    match from.duration_until(to).as_secs_f64().max(0.0) {
        seconds @ ..1.0 => format!("{:.1}ms", seconds * 1000.0),
        seconds => format!("{seconds:.2}s"),
    }
}
