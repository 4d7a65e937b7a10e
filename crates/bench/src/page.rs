//! Writes results into a Markdown page. Rows that were not measured this time stay as they were.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::plot;
use crate::report::Results;

const START: &str = "<!-- skiff-bench writes from here -->\n";
const END: &str = "<!-- to here -->";

/// The figures and the plots are kept in a folder that is named after the page.
pub fn update(page: &Path, fresh: &Results) -> Result<()> {
    let (text, folder) = (fs::read_to_string(page)?, page.with_extension(""));
    let (before, rest) = text.split_once(START).with_context(|| format!("it has no line {START}"))?;
    let (_, after) = rest.split_once(END).with_context(|| format!("it has no line {END}"))?;

    let (kept, mut results) = (folder.join("results.jsonl"), Results::default());
    if kept.try_exists()? {
        results.0 = serde_json::Deserializer::from_slice(&fs::read(&kept)?).into_iter().collect::<Result<_, _>>()?;
    }
    results.0.extend(&fresh.0);
    fs::create_dir_all(&folder)?;
    fs::write(kept, results.0.iter().map(|row| format!("{}\n", serde_json::json!(row))).collect::<String>())?;
    fs::write(folder.join("factors.svg"), plot::factors(&results))?;
    Ok(fs::write(page, [before, START, "\n", &results.table(), "\n", END, after].concat())?)
}
