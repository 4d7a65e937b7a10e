//! The two images that every node has, made from the machine's busybox so that nothing is downloaded.

use std::io::Write;
use std::process::Command;

use anyhow::Result;
use serde_json::json;
use tar::{Builder, EntryType};

use super::archive::{append, header};
use crate::{machine, sha256};

/// Holds a pod's namespaces open, and adopts the orphans of containers that share their processes.
pub const SANDBOX_IMAGE: &str = "skiff.local/pause:1";
/// A shell that waits for one child reaps all the others. The path keeps it from using a `sleep` of its own.
const SANDBOX_SCRIPT: &str = "while :; do /bin/sleep 2147483647; done";
/// Greets on port 8080 and in its log. It has all of busybox's commands too.
const DEMO_IMAGE: &str = "skiff.local/hello:1";
const DEMO_SCRIPT: &str = r#"trap 'exit 0' TERM
echo "Hello from $(hostname)" | tee /www/index.html
httpd -f -p 8080 -h /www & wait"#;

/// Writes one Docker archive that holds both images, and gives their names.
pub fn write(target: impl Write) -> Result<Vec<String>> {
    let layer = busybox_layer()?;
    let rootfs = json!({ "type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))] });
    let images = [(SANDBOX_IMAGE, vec!["sh", "-c", SANDBOX_SCRIPT]), (DEMO_IMAGE, vec!["sh", "-c", DEMO_SCRIPT])];

    let mut archive = Builder::new(target);
    let mut manifest = vec![];
    append(&mut archive, "layer.tar", &layer)?;
    for (number, (name, command)) in images.iter().enumerate() {
        let run = json!({ "Cmd": command, "Env": ["PATH=/bin"] });
        let config = json!({ "architecture": skiff_cri::ARCHITECTURE, "os": "linux", "config": run, "rootfs": rootfs });
        let file = format!("{number}.json");
        append(&mut archive, &file, config.to_string().as_bytes())?;
        manifest.push(json!({ "Config": file, "RepoTags": [name], "Layers": ["layer.tar"] }));
    }
    append(&mut archive, "manifest.json", &serde_json::to_vec(&manifest)?)?;
    archive.finish()?;
    Ok(images.map(|(name, _)| name.into()).into())
}

fn busybox_layer() -> Result<Vec<u8>> {
    let busybox = machine::busybox()?;
    let mut layer = Builder::new(vec![]);
    for (folder, mode) in [("bin", 0o755), ("tmp", 0o1777), ("www", 0o1777)] {
        layer.append_data(&mut header(EntryType::Directory, mode, 0), folder, [].as_slice())?;
    }
    append(&mut layer, "bin/busybox", &std::fs::read(&busybox)?)?;
    let commands = Command::new(&busybox).arg("--list").output()?.stdout;
    for command in String::from_utf8_lossy(&commands).lines().filter(|&command| command != "busybox") {
        layer.append_link(&mut header(EntryType::Symlink, 0o777, 0), format!("bin/{command}"), "busybox")?;
    }
    Ok(layer.into_inner()?)
}
