//! A registry's mirror: where nodes look first for that registry's images.

use std::net::Ipv4Addr;
use std::str::FromStr;

use http::Uri;
use http::uri::Authority;

/// Written as `REGISTRY=URL`.
#[derive(Clone, Debug)]
pub struct Mirror {
    pub registry: String,
    pub url: String,
}

impl FromStr for Mirror {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (registry, url) =
            text.split_once('=').ok_or("write it as REGISTRY=URL, such as docker.io=https://mirror.example")?;
        // It becomes the name of a folder.
        let is_host = registry.parse::<Authority>().is_ok() && registry.starts_with(char::is_alphanumeric);
        if !is_host || registry.contains('@') {
            return Err("the registry must be a host, with or without a port, such as docker.io");
        }
        let is_web = |url: Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none();
        if !url.is_empty() && (!url.parse().is_ok_and(is_web) || url.contains(['@', '\'', '#'])) {
            return Err("the URL must start with http:// or https://, and have no password or query");
        }
        Ok(Self { registry: registry.into(), url: url.into() })
    }
}

/// containerd's `hosts.toml`. It turns to the registry itself for what the mirror lacks.
pub fn hosts_file(url: &str) -> String {
    format!("[host.'{url}']\ncapabilities = ['pull', 'resolve']\n")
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
