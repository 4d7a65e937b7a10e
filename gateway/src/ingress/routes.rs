//! Where a request goes, by its host and path, and which Secret has the certificate for a host.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use skiff_model::Key;

use super::view::{Backend, BackendPort, Ingress, PathType};

#[derive(Default)]
pub struct Routes {
    /// By the host as a rule has it. The most specific path comes first.
    paths: HashMap<String, Vec<(String, PathType, Target)>>,
    /// The default backends, by the hosts of their Ingresses. The oldest is also that of every other host.
    defaults: HashMap<String, Target>,
    secrets: HashMap<String, Key>,
}

#[derive(Clone)]
pub struct Target {
    pub service: Key,
    pub port: BackendPort,
}

impl Routes {
    /// Where Ingresses disagree, the oldest wins, so that a newcomer cannot take over a host.
    pub fn new(mut ingresses: Vec<Arc<Ingress>>) -> Routes {
        ingresses.sort_by_key(|ingress| ingress.metadata.creation_timestamp);
        let mut routes = Routes::default();
        ingresses.iter().for_each(|ingress| routes.add(ingress));
        routes.paths.values_mut().for_each(|paths| paths.sort_by_key(|(path, kind, _)| (Reverse(path.len()), *kind)));
        routes
    }

    pub fn target(&self, host: &str, path: &str) -> Option<&Target> {
        let covers = |(own, kind, _): &&(String, PathType, _)| match kind {
            PathType::Exact => path == own,
            PathType::Prefix => {
                path.strip_prefix(own.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            }
        };
        let ruled = patterns(host).find_map(|pattern| self.paths.get(&pattern)?.iter().find(covers));
        ruled.map(|(.., target)| target).or_else(|| patterns(host).find_map(|pattern| self.defaults.get(&pattern)))
    }

    pub fn secret(&self, host: &str) -> Option<&Key> {
        patterns(host).find_map(|pattern| self.secrets.get(&pattern))
    }

    fn add(&mut self, Ingress { metadata, spec, .. }: &Ingress) {
        let target = |backend: &Backend| {
            backend
                .service
                .clone()
                .map(|service| Target { service: Key::new(&metadata.namespace, &service.name), port: service.port })
        };
        for rule in &spec.rules {
            for entry in &rule.http.paths {
                let path =
                    if entry.path_type == PathType::Exact { &entry.path } else { entry.path.trim_end_matches('/') };
                let route = target(&entry.backend).map(|target| (path.to_owned(), entry.path_type, target));
                self.paths.entry(rule.host.clone()).or_default().extend(route);
            }
        }
        if let Some(default) = spec.default_backend.as_ref().and_then(target) {
            for host in spec.rules.iter().map(|rule| rule.host.clone()).chain([String::new()]) {
                self.defaults.entry(host).or_insert(default.clone());
            }
        }
        for tls in spec.tls.iter().filter(|tls| !tls.secret_name.is_empty()) {
            let of_rules = spec.rules.iter().map(|rule| &rule.host).filter(|_| tls.hosts.is_empty());
            for host in tls.hosts.iter().chain(of_rules) {
                self.secrets.entry(host.clone()).or_insert(Key::new(&metadata.namespace, &tls.secret_name));
            }
        }
    }
}

/// The ways in which a rule can name a host, the most exact first. A wildcard stands for one label.
fn patterns(host: &str) -> impl Iterator<Item = String> {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let wildcard = host.split_once('.').map(|(_, parent)| format!("*.{parent}"));
    [host].into_iter().chain(wildcard).chain([String::new()])
}
