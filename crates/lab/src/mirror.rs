//! A registry's mirror: where nodes look first for that registry's images.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::Path;
use std::str::FromStr;

use anyhow::Result;
use http::Uri;
use http::uri::Authority;

/// Written as `REGISTRY=URL`.
#[derive(Clone, Debug)]
pub struct Mirror {
    pub registry: String,
    pub url: String,
}

impl FromStr for Mirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let halves =
            text.split_once('=').ok_or("write it as REGISTRY=URL, such as docker.io=https://mirror.example")?;
        Ok(Self { registry: registry(halves.0)?, url: url(halves.1)? })
    }
}

/// It becomes the name of a folder.
pub fn registry(text: &str) -> Result<String, String> {
    let is_host = text.parse::<Authority>().is_ok() && text.starts_with(char::is_alphanumeric) && !text.contains('@');
    is_host.then(|| text.into()).ok_or("the registry must be a host, with or without a port, such as docker.io".into())
}

pub fn url(text: &str) -> Result<String, String> {
    let is_web = |url: Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none();
    let is_good = text.is_empty() || (text.parse().is_ok_and(is_web) && !text.contains(['@', '\'', '#']));
    is_good
        .then(|| text.into())
        .ok_or("the URL must start with http:// or https://, and have no password or query".into())
}

/// Writes each `hosts.toml` in a node's folder of registries, but for those that are linked to the host's own.
/// containerd reads them at each pull, and asks the cache, then the mirror, and then the registry itself.
pub fn write_hosts(folder: &Path, mirrors: &BTreeMap<String, String>, through_cache: bool) -> Result<()> {
    let cache =
        through_cache.then(|| format!("[host.'http://{}']\ncapabilities = ['pull']\n", crate::image_cache::ADDRESS));
    let registries = mirrors.iter().map(|(registry, url)| (&**registry, Some(url))).chain([("_default", None)]);
    for (folder, url) in registries.map(|(name, url)| (folder.join(name), url)).filter(|it| !it.0.is_symlink()) {
        let mirror = url.map(|url| format!("[host.'{url}']\ncapabilities = ['pull', 'resolve']\n"));
        _ = std::fs::create_dir(&folder);
        // containerd 1.6 takes a file without a host for a mistake.
        match [cache.clone(), mirror].into_iter().flatten().collect::<String>() {
            text if text.is_empty() => _ = std::fs::remove_file(folder.join("hosts.toml")),
            text => skiff_pki::write_private(&folder.join("hosts.toml"), &text)?,
        }
    }
    Ok(())
}

/// The port, if the mirror is on this machine's loopback.
pub fn local_port(url: &str) -> Option<u16> {
    let url: Uri = url.parse().ok()?;
    let is_local = url.host() == Some("localhost") || url.host()?.parse() == Ok(Ipv4Addr::LOCALHOST);
    is_local.then(|| url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_can_name_neither_another_folder_nor_more_settings() {
        assert!("far.example:5000=http://localhost:5000/v2/far".parse::<Mirror>().is_ok());
        for bad in ["docker.io", "..=http://a", "a/b=http://a", "a=mirror.example", "a=http://a/']", "a=http://me:pw@a"]
        {
            assert!(bad.parse::<Mirror>().is_err(), "{bad}");
        }
    }
}
