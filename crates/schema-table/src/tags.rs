//! Protobuf field numbers, read from the Rust that k8s-pb has generated.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use skiff_schema::table::Table;

/// By folded name: a field's number, and the folded name of its type.
type Message = BTreeMap<String, (u32, String)>;

pub fn add(table: &mut Table, k8s_pb: &Path) -> Result<()> {
    for (name, row) in table {
        let (package, short) = name.trim_start_matches("io.k8s.").rsplit_once('.').context("a type has no package")?;
        let file = k8s_pb.join("src").join(package.replace('.', "/").replace('-', "_")).join("mod.rs");
        let messages = parse(&fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?);
        let in_json: Vec<_> = row.fields.keys().map(|field| fold(field)).collect();
        for (field, row) in &mut row.fields {
            match find(&messages, &fold(short), &fold(field), &in_json) {
                Some(tags) => row.facts.tags = tags,
                // These two travel in the envelope around the message.
                None if field == "apiVersion" || field == "kind" => {}
                None => anyhow::bail!("k8s-pb has no field {name}.{field}"),
            }
        }
    }
    Ok(())
}

/// Looks in the message, and then in those of its fields that JSON doesn't name, which are written inline there.
fn find(messages: &BTreeMap<String, Message>, message: &str, field: &str, in_json: &[String]) -> Option<Vec<u32>> {
    let fields = messages.get(message)?;
    fields.get(field).map(|(tag, _)| vec![*tag]).or_else(|| {
        let mut inline = fields.iter().filter(|(name, _)| !in_json.contains(name));
        inline.find_map(|(_, (tag, inner))| Some([vec![*tag], find(messages, inner, field, in_json)?].concat()))
    })
}

fn parse(source: &str) -> BTreeMap<String, Message> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("///")).collect();
    let message = |text: &str| {
        let (name, body) = text.split_once('{')?;
        Some((fold(name), body.split_once('}')?.0.split("#[prost(").filter_map(parse_field).collect()))
    };
    code.split("pub struct ").skip(1).filter_map(message).collect()
}

/// Reads `message, optional, tag = "2")] pub volume_source: ::core::option::Option<VolumeSource>,`.
fn parse_field(text: &str) -> Option<(String, (u32, String))> {
    let (tag, rest) = text.split_once("tag = \"")?.1.split_once('"')?;
    let (name, rust_type) = rest.split_once("pub ")?.1.split_once(':')?;
    let innermost = rust_type.rsplit([':', '<']).next()?;
    Some((fold(name.trim_start_matches("r#")), (tag.parse().ok()?, fold(innermost))))
}

fn fold(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}
