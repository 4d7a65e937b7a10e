//! A container's environment, and the `$(NAME)` references to it.

use std::collections::BTreeMap;

use crate::pod::{Container, Pod};

/// Linux passes no longer string to a program. Variables that each repeat the last would otherwise fill the memory.
const MAX_EXPANSION_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// A value can refer to the variables before it. Of two with one name, the later counts.
    pub fn new(pod: &Pod, container: &Container, pod_ip: &str, host_ip: &str) -> Self {
        let mut environment = Self::default();
        for variable in &container.env {
            let value = match variable.value_from["fieldRef"]["fieldPath"].as_str() {
                Some("status.podIP" | "status.podIPs") => pod_ip.into(),
                Some("status.hostIP" | "status.hostIPs") => host_ip.into(),
                Some(path) => field(pod, path).unwrap_or_default().into(),
                None => environment.expand(&variable.value),
            };
            environment.0.insert(variable.name.clone(), value);
        }
        environment
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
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

fn field<'a>(Pod { metadata, spec, .. }: &'a Pod, path: &str) -> Option<&'a str> {
    match path.strip_suffix("']").and_then(|path| path.split_once("['")).unwrap_or((path, "")) {
        ("metadata.name", _) => Some(&metadata.name),
        ("metadata.namespace", _) => Some(&metadata.namespace),
        ("metadata.uid", _) => Some(&metadata.uid),
        ("metadata.labels", key) => metadata.label(key),
        ("metadata.annotations", key) => metadata.annotation(key),
        ("spec.nodeName", _) => Some(&spec.node_name),
        ("spec.serviceAccountName", _) => Some(&spec.service_account_name),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn environment(variables: Value) -> Environment {
        let pod = json!({"metadata": {"name": "web", "labels": {"a/b": "$(A)"}}, "spec": {"containers": [{"env": variables}]}});
        let pod: Pod = serde_json::from_value(pod).unwrap();
        Environment::new(&pod, &pod.spec.containers[0], "10.0.0.2", "10.0.0.1")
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
