//! A plot of how many times better skiff is in each row, with the spread and the target.

use crate::report::Results;
use crate::rows::{Row, Target};

const LEFT: f64 = 400.0;
const DECADE: f64 = 150.0;
const LINE: usize = 16;
const LEAST: f64 = 0.5;
const MOST: f64 = 300.0;

pub fn factors(results: &Results) -> String {
    let x = |factor: f64| (LEFT + DECADE * (factor.clamp(LEAST, MOST) / LEAST).log10()).round();
    let (mut marks, mut y, mut section) = (String::new(), 2 * LINE, "");
    for (row, outcome) in results.0.iter().filter(|(row, _)| row.is_shown()) {
        let (title, target) = row.describe();
        let least = match target {
            Target::Better(least) | Target::BetterOrNear(least, ..) | Target::BetterOrByCpu(least, _) => least,
            Target::InProportion(_) => 1.0,
            _ => continue,
        };
        let Some([worst, median, best]) = outcome.factors(*row) else { continue };
        if section != Row::section(*row) {
            (section, y) = (row.section(), y + LINE * 3 / 2);
            marks += &format!("<text x='10' y='{y}' font-weight='bold'>{section}</text>\n");
        }
        y += LINE;
        let (middle, colour) = (y - 4, if median >= least { "#1a7f37" } else { "#bc4c00" });
        marks += &format!(
            "<text x='20' y='{y}'>{title}</text><path d='M{} {}v12' stroke='#000'/>\
             <path d='M{} {middle}H{}' stroke='{colour}' stroke-width='2'/>\
             <circle cx='{}' cy='{middle}' r='4' fill='{colour}'/>\n",
            x(least),
            middle - 6,
            x(worst),
            x(best),
            x(median)
        );
    }
    let (width, height) = (x(MOST) + 30.0, y + LINE);
    let rule = |factor: f64| {
        let x = x(factor);
        format!(
            "<path d='M{x} 42V{height}' stroke='#ddd'/><text x='{x}' y='38' text-anchor='middle'>{factor}x</text>\n"
        )
    };
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' \
         font-size='12'>\n<rect width='100%' height='100%' fill='#fff'/>\n<text x='10' y='18'>How many times better \
         skiff is. The dot is the median, its line the range, and the black tick the target.</text>\n{}{marks}</svg>\n",
        [1.0, 3.0, 10.0, 30.0, 100.0, MOST].map(rule).concat()
    )
}
