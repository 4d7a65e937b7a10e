//! Reads Docker and OCI image archives, and settles the names that their images go by.
//!
//! Tools disagree on where an OCI archive names its images, and containerd stores such a name as it finds it, even
//! one that CRI would never look up. So each archive is copied with the full name in containerd's own annotation.

use std::io::{BufRead, BufReader, BufWriter, Read, Write};

use anyhow::{Context, Result, ensure};
use flate2::bufread::MultiGzDecoder;
use serde::Deserialize;
use serde_json::Value;
use tar::{Archive, Builder, EntryType, Header};

use crate::problem;

const CONTAINERD_NAME: &str = "io.containerd.image.name";
/// A whole name from podman and buildah, and only the tag from Docker, buildx and skopeo.
const OCI_NAME: &str = "org.opencontainers.image.ref.name";
const MAX_INDEX_BYTES: u64 = 16 << 20;

/// Copies an archive, gzipped or not, as a plain tar. Gives its images' full names. An image that has only a tag
/// is named `stem:tag`.
pub fn copy(source: impl Read, stem: &str, target: impl Write) -> Result<Vec<String>> {
    let mut source = BufReader::new(source);
    let is_gzip = source.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let source: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(source)) } else { Box::new(source) };
    let mut target = Builder::new(BufWriter::new(target));
    let not_an_image = |why: String| problem(why, "make the archive with `docker save NAME:TAG -o FILE`, or the like");

    let (index, manifest) = copy_layers(source, &mut target).map_err(|error| {
        // What tar says of a file that is no archive quotes the file's raw bytes.
        let cause: String = error.to_string().chars().filter(|it| (' '..='~').contains(it)).take(100).collect();
        not_an_image(format!("it is not a whole tar archive, plain or gzipped ({cause})"))
    })?;
    let mut names = match (index, manifest) {
        (Some(index), _) => {
            let mut index = serde_json::from_slice(&index).context("its index.json is malformed")?;
            let names = name_images(&mut index, stem)?;
            append(&mut target, "index.json", &serde_json::to_vec(&index)?)?;
            names
        }
        (None, Some(manifest)) => {
            append(&mut target, "manifest.json", &manifest)?;
            let images: Vec<DockerImage> =
                serde_json::from_slice(&manifest).context("its manifest.json is malformed")?;
            images
                .iter()
                .flat_map(|image| image.tags.iter().flatten())
                .map(|tag| in_full(tag))
                .collect::<Result<_>>()?
        }
        (None, None) => return Err(not_an_image("it has neither an index.json nor a manifest.json".into())),
    };
    if names.is_empty() {
        return Err(not_an_image("its image has no name".into()));
    }
    target.into_inner()?.flush()?;
    names.sort();
    names.dedup();
    Ok(names)
}

#[derive(Deserialize)]
struct DockerImage {
    #[serde(rename = "RepoTags")]
    tags: Option<Vec<String>>,
}

type Held = Option<Vec<u8>>;

/// Copies all but the OCI index and the Docker manifest, and gives those two.
fn copy_layers(source: impl Read, target: &mut Builder<impl Write>) -> std::io::Result<(Held, Held)> {
    let (mut index, mut manifest) = (None, None);
    for entry in Archive::new(source).entries()? {
        let mut entry = entry?;
        let (path, mut header) = (entry.path()?.into_owned(), entry.header().clone());
        let held = match path.strip_prefix(".").unwrap_or(&path).to_str() {
            Some("index.json") => Some(&mut index),
            Some("manifest.json") => Some(&mut manifest),
            _ => None,
        };
        if let Some(held) = held {
            entry.take(MAX_INDEX_BYTES).read_to_end(held.insert(vec![]))?;
        } else if let Some(link) = entry.link_name()? {
            target.append_link(&mut header, path, link)?;
        } else if header.entry_type().is_file() {
            header.set_size(entry.size());
            target.append_data(&mut header, path, &mut entry)?;
        }
    }
    Ok((index, manifest))
}

fn name_images(index: &mut Value, stem: &str) -> Result<Vec<String>> {
    let images = index.get_mut("manifests").and_then(Value::as_array_mut).into_iter().flatten();
    let mut names = vec![];
    for annotations in images.filter_map(|image| image.get_mut("annotations")?.as_object_mut()) {
        let annotation = |key| annotations.get(key).and_then(Value::as_str);
        let name = match (annotation(CONTAINERD_NAME), annotation(OCI_NAME)) {
            (Some(name), _) => in_full(name)?,
            (None, Some(name)) if name.contains(['/', ':']) => in_full(name)?,
            (None, Some(tag)) => in_full(&format!("{}:{tag}", stem.to_lowercase()))?,
            (None, None) => continue,
        };
        annotations.insert(CONTAINERD_NAME.into(), name.as_str().into());
        names.push(name);
    }
    Ok(names)
}

/// A name with the registry and tag that it implies: `web` is `docker.io/library/web:latest`.
pub fn in_full(name: &str) -> Result<String> {
    let allowed = |character: char| character.is_ascii_alphanumeric() || "._-/:@".contains(character);
    ensure!(name.starts_with(char::is_alphanumeric) && name.chars().all(allowed), "{name:?} is not an image's name");
    let is_registry = |part: &str| part.contains(['.', ':']) || part == "localhost";
    let (registry, path) = name.split_once('/').filter(|(first, _)| is_registry(first)).unwrap_or(("docker.io", name));
    let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
    let tag = if path.contains(':') { "" } else { ":latest" };
    Ok(format!("{registry}/{library}{path}{tag}"))
}

/// The short form of a full name, as people write it in a pod.
pub fn familiar(name: &str) -> &str {
    name.strip_prefix("docker.io/library/").or(name.strip_prefix("docker.io/")).unwrap_or(name)
}

pub fn append(archive: &mut Builder<impl Write>, path: &str, content: &[u8]) -> std::io::Result<()> {
    archive.append_data(&mut header(EntryType::Regular, 0o755, content.len()), path, content)
}

pub fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn names(file: &str, content: Value) -> Result<Vec<String>> {
        let mut archive = Builder::new(vec![]);
        append(&mut archive, file, content.to_string().as_bytes())?;
        copy(archive.into_inner()?.as_slice(), "File", std::io::sink())
    }

    fn oci(annotations: Value) -> Vec<String> {
        names("./index.json", json!({ "manifests": [{ "annotations": annotations }] })).unwrap()
    }

    #[test]
    fn each_tool_has_its_own_way_to_name_an_image() {
        assert_eq!(oci(json!({ CONTAINERD_NAME: "team/web:1", OCI_NAME: "1" })), ["docker.io/team/web:1"]);
        assert_eq!(oci(json!({ OCI_NAME: "localhost/web:1" })), ["localhost/web:1"]);
        assert_eq!(oci(json!({ OCI_NAME: "web:1" })), ["docker.io/library/web:1"]);
        assert_eq!(oci(json!({ OCI_NAME: "1" })), ["docker.io/library/file:1"]);
        assert_eq!(
            names("manifest.json", json!([{ "RepoTags": ["host:5000/web"] }])).unwrap(),
            ["host:5000/web:latest"]
        );
    }

    #[test]
    fn an_image_saved_by_its_id_is_refused_for_having_no_name() {
        for (file, content) in
            [("manifest.json", json!([{ "RepoTags": null }])), ("index.json", json!({ "manifests": null }))]
        {
            assert!(names(file, content).unwrap_err().to_string().contains("has no name"));
        }
    }

    #[test]
    fn what_is_no_archive_is_refused_with_the_remedy() {
        let error = copy([0xfe; 2000].as_slice(), "file", std::io::sink()).unwrap_err();
        assert!(error.to_string().contains("docker save"), "{error}");
    }
}
