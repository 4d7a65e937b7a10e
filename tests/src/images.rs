//! Image archives laid out as the usual tools save them. Each image prints one word, and then stays.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skiff_cri::ARCHITECTURE;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

/// From `podman save`, and from `docker save` before version 25.
pub fn docker(name: &str, word: &str) -> Vec<u8> {
    let layer = layer();
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["1/layer.tar"]}]);
    tar([("config.json", bytes(config(&layer, word))), ("1/layer.tar", layer), ("manifest.json", bytes(manifest))])
}

/// From `podman save --format oci-archive`, which puts the whole name where others put the tag.
pub fn podman_oci(name: &str, word: &str) -> Vec<u8> {
    let mut layout = Layout::default();
    let image = layout.image(word);
    layout.finish(image, json!({"org.opencontainers.image.ref.name": name}))
}

/// From `docker save` and buildx today: an index with an attestation, and with a platform whose blobs are left out.
pub fn docker_oci(name: &str, word: &str) -> Vec<u8> {
    let mut layout = Layout::default();
    let statement = layout.blob("application/vnd.in-toto+json", bytes(json!({"_type": "statement"})));
    let config = json!({"architecture": "unknown", "os": "unknown", "rootfs": {"type": "layers", "diff_ids": [statement["digest"]]}});
    let attestation = layout.manifest(config, statement);
    let absent = json!({"mediaType": MANIFEST, "digest": digest(b"absent"), "size": 6});
    let manifests =
        [(layout.image(word), "linux", ARCHITECTURE), (absent, "linux", "s390x"), (attestation, "unknown", "unknown")]
            .map(|(mut manifest, os, architecture)| {
                manifest["platform"] = json!({"os": os, "architecture": architecture});
                manifest
            });
    let index = layout.blob(INDEX, bytes(json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests})));
    let tag = name.rsplit(':').next();
    layout.finish(index, json!({"io.containerd.image.name": name, "org.opencontainers.image.ref.name": tag}))
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(vec![], Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[derive(Default)]
struct Layout(Vec<(String, Vec<u8>)>);

impl Layout {
    fn image(&mut self, word: &str) -> Value {
        let layer = layer();
        let packed = self.blob(LAYER, gzip(&layer));
        self.manifest(config(&layer, word), packed)
    }

    fn manifest(&mut self, config: Value, layer: Value) -> Value {
        let config = self.blob(CONFIG, bytes(config));
        self.blob(
            MANIFEST,
            bytes(json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]})),
        )
    }

    /// Stores a blob, and gives its descriptor.
    fn blob(&mut self, media_type: &str, content: Vec<u8>) -> Value {
        let digest = digest(&content);
        let descriptor = json!({"mediaType": media_type, "digest": digest, "size": content.len()});
        self.0.push((format!("blobs/{}", digest.replace(':', "/")), content));
        descriptor
    }

    fn finish(mut self, mut image: Value, annotations: Value) -> Vec<u8> {
        image["annotations"] = annotations;
        self.0.push(("index.json".into(), bytes(json!({"schemaVersion": 2, "manifests": [image]}))));
        self.0.push(("oci-layout".into(), bytes(json!({"imageLayoutVersion": "1.0.0"}))));
        tar(self.0)
    }
}

fn layer() -> Vec<u8> {
    tar([("busybox", std::fs::read("/bin/busybox").expect("busybox-static is installed"))])
}

fn config(layer: &[u8], word: &str) -> Value {
    let script = format!("trap exit TERM; echo {word}; /busybox sleep 3600 & wait");
    json!({
        "architecture": ARCHITECTURE,
        "os": "linux",
        "config": {"Cmd": ["/busybox", "sh", "-c", script]},
        "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
    })
}

fn tar(files: impl IntoIterator<Item = (impl AsRef<str>, Vec<u8>)>) -> Vec<u8> {
    let mut archive = tar::Builder::new(vec![]);
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o755);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name.as_ref(), content.as_slice()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn digest(content: &[u8]) -> String {
    Sha256::digest(content).iter().fold("sha256:".into(), |text, byte| format!("{text}{byte:02x}"))
}

fn bytes(value: Value) -> Vec<u8> {
    value.to_string().into_bytes()
}
