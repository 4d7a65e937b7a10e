//! Picks, from a pod's pull secrets, the credentials that are meant for an image's registry.

use std::cmp::Reverse;

use serde_json::Value;
use skiff_cri::api::AuthConfig;

use super::objects::{Objects, Sort};
use crate::pod::Pod;

const DOCKER_HUB: &str = "docker.io";

/// In the order in which to try them: the most specific first.
pub fn for_image(image: &str, pod: &Pod, objects: &Objects) -> Vec<AuthConfig> {
    let secrets =
        pod.spec.image_pull_secrets.iter().filter_map(|it| objects.data.get(&(Sort::Secret, it.name.clone())));
    let mut found = Vec::new();
    for secret in secrets {
        let read = |key| serde_json::from_slice::<Value>(secret.get(key)?).ok();
        let registries = read(".dockerconfigjson").map(|config| config["auths"].clone()).or_else(|| read(".dockercfg"));
        let entries = registries.iter().filter_map(Value::as_object).flatten();
        found
            .extend(entries.filter(|(scope, _)| covers(scope, image)).map(|(scope, entry)| (scope.len(), auth(entry))));
    }
    found.sort_by_key(|(length, _)| Reverse(*length));
    found.into_iter().map(|(_, auth)| auth).collect()
}

/// A scope is a host, in which `*` stands for one part, and perhaps the start of a path.
fn covers(scope: &str, image: &str) -> bool {
    let scope = scope.split_once("://").map_or(scope, |(_, rest)| rest).trim_end_matches('/');
    let (pattern, prefix) = scope.split_once('/').unwrap_or((scope, ""));
    let prefix = if ["v1", "v2"].contains(&prefix) { "" } else { prefix };
    let (host, path) = match image.split_once('/') {
        Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (host, path),
        _ => (DOCKER_HUB, image),
    };
    let [pattern, host] = [pattern, host].map(|name| if name == "index.docker.io" { DOCKER_HUB } else { name });
    let [pattern, host] = [pattern, host].map(|name| Vec::from_iter(name.split(['.', ':'])));
    let is_same_host =
        pattern.len() == host.len() && pattern.iter().zip(&host).all(|(it, part)| *it == "*" || it == part);
    is_same_host && path.starts_with(prefix)
}

fn auth(entry: &Value) -> AuthConfig {
    let text = |field: &str| entry[field].as_str().unwrap_or_default().to_owned();
    let (username, password, auth, identity_token) =
        (text("username"), text("password"), text("auth"), text("identitytoken"));
    AuthConfig { username, password, auth, identity_token, ..AuthConfig::default() }
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn credentials_go_only_to_the_registry_that_they_name() {
        for (scope, image, is_covered) in [
            ("https://index.docker.io/v1/", "team/web:1", true),
            ("https://index.docker.io/v1/", "shop.example/web", false),
            ("shop.example", "shop.example/web", true),
            ("shop.example", "shop.example:5000/web", false),
            ("shop.example", "shop.example.test/web", false),
            ("*.shop.example", "eu.shop.example/web", true),
            ("shop.example/team", "shop.example/other/web", false),
        ] {
            assert_eq!(covers(scope, image), is_covered, "{scope} {image}");
        }
    }
}
