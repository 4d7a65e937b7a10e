//! Reads the objects in files of YAML or JSON.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use skiff_model::{Key, Kind};

use super::Namespace;
use super::kinds::Kinds;

pub struct Manifest {
    pub kind: Kind,
    pub key: Key,
    pub object: Value,
}

/// Reads everything before anything is sent, so that a mistake in the last document changes nothing.
pub fn read(paths: &[PathBuf], mut kinds: Kinds, namespace: &Namespace) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in paths {
        for file in files(path).with_context(|| format!("cannot read {}", path.display()))? {
            let objects = contents(&file).and_then(|bytes| objects(&bytes));
            for (number, object) in (1..).zip(objects.with_context(|| format!("cannot read {}", file.display()))?) {
                kinds.learn(&object);
                let manifest = identify(object, &kinds, namespace);
                manifests.push(manifest.with_context(|| format!("object {number} of {}", file.display()))?);
            }
        }
    }
    ensure!(
        !manifests.is_empty(),
        "there are no objects in {}",
        Vec::from_iter(paths.iter().map(|it| it.to_string_lossy())).join(", ")
    );
    Ok(manifests)
}

/// A folder stands for the manifests in it, by name.
fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = std::fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json"));
    files.sort();
    Ok(files)
}

fn contents(file: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match file.to_str() {
        Some("-") => std::io::stdin().read_to_end(&mut bytes)?,
        _ => std::fs::File::open(file)?.read_to_end(&mut bytes)?,
    };
    Ok(bytes)
}

fn objects(bytes: &[u8]) -> Result<Vec<Value>> {
    // JSON objects may follow one another with nothing between them, which YAML does not allow.
    let as_json: Result<Vec<Value>, _> = serde_json::Deserializer::from_slice(bytes).into_iter().collect();
    let documents = as_json.or_else(|_| skiff_schema::text::all_from_yaml(bytes))?;
    Ok(documents.into_iter().flat_map(unpack).collect())
}

/// A `List` stands for its items, and an empty document for nothing.
fn unpack(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items").filter(|_| is_list) {
        Some(Value::Array(items)) => std::mem::take(items).into_iter().flat_map(unpack).collect(),
        Some(Value::Null) => Vec::new(),
        _ => Vec::from_iter(Some(document).filter(|document| !document.is_null())),
    }
}

fn identify(object: Value, kinds: &Kinds, namespace: &Namespace) -> Result<Manifest> {
    let text = |pointer: &str| {
        let found = object.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
        found.with_context(|| format!("{} is missing, or is not text", pointer[1..].replace('/', ".")))
    };
    let kind = kinds.declared(text("/apiVersion")?, text("/kind")?)?;
    let namespace = match (text("/metadata/namespace").ok(), &namespace.namespace) {
        _ if !kind.namespaced => "",
        (Some(own), Some(asked)) if own != asked => bail!("it is in the namespace {own:?}, but -n says {asked:?}"),
        (own, _) => own.unwrap_or(namespace.or_default()),
    };
    Ok(Manifest { key: Key::new(namespace, text("/metadata/name")?), kind, object })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn files_as_people_save_them_give_the_same_objects() {
        let spellings = [
            "kind: A\n---\nkind: B\n",
            "\u{feff}# a comment\r\n---\r\nkind: A\r\n---\r\n# nothing\r\n---\r\n---\r\nkind: B\r\n---\r\n",
            r#"{"kind": "A"} {"kind": "B"}"#,
            "\u{feff}{\"kind\": \"List\", \"items\": [{\"kind\": \"A\"}, {\"kind\": \"B\"}]}",
        ];
        for text in spellings {
            assert_eq!(objects(text.as_bytes()).unwrap(), [json!({"kind": "A"}), json!({"kind": "B"})], "{text}");
        }
    }
}
