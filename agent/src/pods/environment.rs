//! A container's environment, and the `$(NAME)` references to it.

use std::collections::BTreeMap;

use skiff_model::service::Service;

use super::downward;
use super::history::Sandbox;
use super::objects::{Objects, Sort};
use crate::Machine;
use crate::pod::{Container, KeyReference, Origin, Pod};

/// Linux passes no longer string to a program. Variables that each repeat the last would otherwise fill the memory.
const MAX_EXPANSION_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// A value can refer to the variables before it. Of two with one name, the later counts.
    pub fn new(
        pod: &Pod,
        container: &Container,
        sandbox: &Sandbox,
        objects: &Objects,
        machine: &Machine,
    ) -> Result<Self, String> {
        let mut environment = Self(objects.services.iter().flat_map(|service| links(service)).collect());
        for all in &container.env_from {
            for (sort, reference) in [(Sort::ConfigMap, &all.config_map_ref), (Sort::Secret, &all.secret_ref)] {
                let Some(KeyReference { name, optional, .. }) = reference else { continue };
                let data = objects.data(sort, name, *optional)?.into_iter().flatten();
                environment.0.extend(data.map(|(key, value)| (format!("{}{key}", all.prefix), text(value))));
            }
        }
        for variable in &container.env {
            let value = match variable.value_from.as_deref() {
                Some(Origin { field_ref: Some(field), .. }) => {
                    Some(downward::field(pod, &field.field_path, Some(sandbox), machine))
                }
                Some(Origin { resource_field_ref: Some(asked), .. }) => {
                    Some(downward::resource(pod, Some(container), asked, machine)?)
                }
                Some(Origin { config_map_key_ref: Some(key), .. }) => value_of(Sort::ConfigMap, key, pod, objects)?,
                Some(Origin { secret_key_ref: Some(key), .. }) => value_of(Sort::Secret, key, pod, objects)?,
                _ => Some(environment.expand(&variable.value)),
            };
            environment.0.extend(value.map(|value| (variable.name.clone(), value)));
        }
        // The runtime would refuse it too, but might quote the value.
        match environment.0.iter().find(|(_, value)| value.contains('\0')) {
            Some((name, _)) => Err(format!("the variable {name} holds a NUL byte")),
            None => Ok(environment),
        }
    }

    /// Only the values that the spec spells out, which is all that the command of a probe can refer to.
    pub fn literal(container: &Container) -> Self {
        let spelled = container.env.iter().filter(|variable| variable.value_from.is_none());
        Self(spelled.map(|variable| (variable.name.clone(), variable.value.clone())).collect())
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Like [`Self::expand`], where a reference that leads nowhere is an error.
    pub fn expand_all(&self, text: &str) -> Result<String, String> {
        let references = text.split("$$").flat_map(|part| part.split("$(").skip(1));
        let mut names = references.filter_map(|rest| Some(rest.split_once(')')?.0));
        match names.find(|name| self.0.get(*name).is_none_or(String::is_empty)) {
            Some(name) => Err(format!("missing value for {name}")),
            None => Ok(self.expand(text)),
        }
    }

    /// Replaces each `$(NAME)` that is defined, and each `$$` with `$`. All else stays as it is.
    pub fn expand(&self, mut text: &str) -> String {
        let mut expanded = String::new();
        let mut may_close = true;
        while let Some((before, after)) = text.split_once('$').filter(|_| expanded.len() <= MAX_EXPANSION_BYTES) {
            expanded += before;
            let opened = after.strip_prefix('(').filter(|_| may_close);
            let reference = opened.and_then(|rest| rest.split_once(')'));
            may_close &= opened.is_none() || reference.is_some();
            match reference {
                Some((name, _)) if let Some(value) = self.0.get(name) => expanded += value,
                Some((name, _)) => expanded.extend(["$(", name, ")"]),
                None => expanded.push('$'),
            }
            text = reference.map_or(after.strip_prefix('$').unwrap_or(after), |(_, rest)| rest);
        }
        expanded + text
    }
}

/// The variables by which a container finds a Service without DNS.
fn links(service @ Service { metadata, spec, .. }: &Service) -> Vec<(String, String)> {
    let (Some(address), Some(first)) = (service.address(), spec.ports.first()) else { return vec![] };
    let mut links = vec![
        ("SERVICE_HOST".into(), address.to_string()),
        ("SERVICE_PORT".into(), first.port.to_string()),
        ("PORT".into(), format!("{}://{address}:{}", first.protocol, first.port)),
    ];
    for port in &spec.ports {
        let (number, protocol) = (port.port, port.protocol);
        links.extend((!port.name.is_empty()).then(|| (format!("SERVICE_PORT_{}", port.name), number.to_string())));
        links.extend([
            (format!("PORT_{number}_{protocol}"), format!("{protocol}://{address}:{number}")),
            (format!("PORT_{number}_{protocol}_PROTO"), protocol.to_string()),
            (format!("PORT_{number}_{protocol}_PORT"), number.to_string()),
            (format!("PORT_{number}_{protocol}_ADDR"), address.to_string()),
        ]);
    }
    let full_name = |name| format!("{}_{name}", metadata.name).to_uppercase().replace('-', "_");
    links.into_iter().map(|(name, value)| (full_name(name), value)).collect()
}

fn value_of(
    sort: Sort,
    KeyReference { name, key, optional }: &KeyReference,
    pod: &Pod,
    objects: &Objects,
) -> Result<Option<String>, String> {
    match objects.data(sort, name, *optional)?.and_then(|data| data.get(key)) {
        None if !optional => Err(format!("couldn't find key {key} in {sort:?} {}/{name}", pod.metadata.namespace)),
        value => Ok(value.map(|value| text(value))),
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn environment(variables: Value) -> Environment {
        let pod = json!({"metadata": {"name": "web", "labels": {"a/b": "$(A)"}}, "spec": {"containers": [{"env": variables}]}});
        let pod: Pod = serde_json::from_value(pod).unwrap();
        let sandbox = Sandbox { id: "s".into(), attempt: 0, is_ready: true, address: Some("10.0.0.2".into()) };
        let machine = Machine::simulated("node", "10.0.0.0/24".parse().unwrap());
        Environment::new(&pod, &pod.spec.containers[0], &sandbox, &Objects::default(), &machine).unwrap()
    }

    #[test]
    fn only_defined_references_and_doubled_dollars_change() {
        let environment = environment(json!([{"name": "A", "value": "1"}]));
        for (text, expanded) in [
            ("$(A)$(A)-$(B)", "11-$(B)"),
            ("$$(A) $$$(A) $$$$", "$(A) $1 $$"),
            ("$A ${A} $(echo $$) é$", "$A ${A} $(echo $$) é$"),
            ("$(A $$", "$(A $"),
        ] {
            assert_eq!(environment.expand(text), expanded);
        }
    }

    #[test]
    fn a_value_sees_earlier_variables_and_a_field_is_taken_as_it_is() {
        let from = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
        let environment = environment(json!([
            from("A", "metadata.name"),
            {"name": "B", "value": "$(A)@$(C)"},
            from("C", "status.podIP"),
            from("D", "metadata.labels['a/b']"),
        ]));
        assert_eq!(
            environment.variables().map(|(_, value)| value).collect::<Vec<_>>(),
            ["web", "web@$(C)", "10.0.0.2", "$(A)"]
        );
    }

    #[test]
    fn a_variable_that_doubles_again_and_again_stays_small() {
        let doubling = vec![json!({"name": "A", "value": "x$(A)$(A)"}); 100];
        assert!(environment(doubling.into()).expand("$(A)").len() < 4 * MAX_EXPANSION_BYTES);
    }
}
