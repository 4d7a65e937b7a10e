//! ValidatingAdmissionPolicy: rules in CEL, which a binding puts into force with its parameters and actions.

use serde::Deserialize;
use serde_json::{Value, json};
use skiff_model::{LabelSelector, Meta};
use skiff_store::{Key, Selection};

use super::Attempt;
use super::attempt::View;
use super::condition::{Formula, Named, Scene};
use super::matching::Reach;
use crate::kinds::{Kind, text};
use crate::pipeline::convert;
use crate::status::Status;

const LONGEST_MESSAGE: usize = 5 << 10;

#[derive(Deserialize)]
pub struct Policy {
    spec: PolicySpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PolicySpec {
    param_kind: Option<Value>,
    match_constraints: Reach,
    match_conditions: Vec<Named>,
    variables: Vec<Named>,
    validations: Vec<Validation>,
    audit_annotations: Vec<Named>,
    failure_policy: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Validation {
    expression: Formula,
    message: Option<String>,
    message_expression: Option<Formula>,
    reason: Option<String>,
}

#[derive(Deserialize)]
pub struct Binding {
    metadata: Meta,
    spec: BindingSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BindingSpec {
    policy_name: String,
    param_ref: Option<ParamRef>,
    match_resources: Reach,
    validation_actions: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ParamRef {
    name: Option<String>,
    namespace: Option<String>,
    selector: LabelSelector,
    parameter_not_found_action: String,
}

/// Why a policy objects.
struct Finding<'a> {
    message: String,
    reason: &'a str,
    /// Which of its validations.
    index: usize,
}

impl Policy {
    /// Questions such as a TokenReview are not stored, and are none of a policy's business.
    pub fn may_concern(&self, kind: &Kind) -> bool {
        kind.rules.answer.is_none() && self.spec.match_constraints.may_concern(kind)
    }
}

/// Every binding has its say, so that a refusal hides no warning.
pub async fn validate(attempt: &Attempt<'_>) -> Result<(), Status> {
    let (admission, store) = (&attempt.server.admission, &attempt.server.store);
    let (policies, bindings) = (admission.policies.read(store), admission.bindings.read(store));
    let (mut denial, mut audited) = (None, Vec::new());
    for Binding { metadata: Meta { name: binding, .. }, spec } in bindings.all().map(AsRef::as_ref).collect::<Vec<_>>()
    {
        let name = &spec.policy_name;
        let policy = policies.get(&Key::new("validatingadmissionpolicies.admissionregistration.k8s.io", "", name));
        let Some(Policy { spec: policy }) = policy.filter(|it| it.may_concern(&attempt.target.kind)).map(AsRef::as_ref)
        else {
            continue;
        };
        let kind = policy.match_constraints.version_for(attempt).filter(|_| spec.match_resources.leaves_in(attempt));
        let Some(kind) = kind else { continue };

        let who = format!("ValidatingAdmissionPolicy '{name}' with binding '{binding}'");
        let (findings, actions) = match parameters(attempt, policy, spec).await {
            Ok(all) => (policy.judge(&attempt.view(&kind).await?, name, &all), &spec.validation_actions),
            Err(why) => (policy.failure(format!("failed to configure binding: {why}"), 0), &vec!["Deny".into()]),
        };
        for Finding { message, reason, index } in findings {
            for action in actions {
                match action.as_str() {
                    "Warn" => attempt.warn(format!("Validation failed for {who}: {message}")),
                    "Audit" => audited.push(json!({"message": message, "policy": name, "binding": binding,
                        "expressionIndex": index, "validationActions": actions})),
                    _ => {
                        _ = denial
                            .get_or_insert_with(|| deny(attempt, reason, format!("{who} denied request: {message}")))
                    }
                }
            }
        }
    }
    if !audited.is_empty() {
        attempt.annotate("validation.policy.admission.k8s.io/validation_failure".into(), json!(audited).to_string());
    }
    denial.map_or(Ok(()), Err)
}

/// The policy is evaluated once for each.
async fn parameters(attempt: &Attempt<'_>, policy: &PolicySpec, binding: &BindingSpec) -> Result<Vec<Value>, String> {
    let Some((wanted, reference)) = policy.param_kind.as_ref().zip(binding.param_ref.as_ref()) else {
        return Ok(vec![Value::Null]);
    };
    let (store, kinds) = (&attempt.server.store, attempt.server.kinds.snapshot());
    let (api_version, name) = (text(&wanted["apiVersion"]), text(&wanted["kind"]));
    let kind = kinds.all().find(|kind| kind.api_version == api_version && kind.name == name);
    let kind =
        kind.ok_or_else(|| format!("failed to find resource referenced by paramKind: '{api_version}, Kind={name}'"))?;
    let namespace = match (kind.namespaced, reference.namespace.as_ref().or(attempt.target.namespace.as_ref())) {
        (true, None) => Err("cannot use namespaced paramRef in policy binding that matches cluster-scoped resources"),
        (false, _) if reference.namespace.is_some() => {
            Err("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")
        }
        (is_needed, namespace) => Ok(namespace.filter(|_| is_needed).cloned()),
    }?;
    let mut found = match &reference.name {
        Some(name) => Vec::from_iter(store.get(&Key::new(&kind.collection, &namespace.unwrap_or_default(), name))),
        None => {
            let (collection, labels) = (kind.collection.clone(), reference.selector.clone());
            let selection = Selection { collection, namespace, labels, fields: Vec::new() };
            store.list(&selection, None, None).map_err(|error| error.to_string())?.objects
        }
    };
    if found.is_empty() && reference.parameter_not_found_action == "Deny" {
        return Err("no params found for policy binding with `Deny` parameterNotFoundAction".into());
    }
    convert(attempt.server, kind, &mut found).await.map_err(|status| status.to_string())?;
    Ok(found.iter().map(|object| kind.load(object)).collect())
}

impl PolicySpec {
    fn judge(&self, view: &View, name: &str, parameters: &[Value]) -> Vec<Finding<'_>> {
        let Attempt { server, target, .. } = view.attempt;
        let namespace =
            target.namespace.as_ref().and_then(|it| server.look_up("namespaces", "", it)).unwrap_or_default();
        let mut findings = Vec::new();
        for params in parameters {
            let mut scene = Scene::of(view);
            scene.set("namespaceObject", &namespace);
            scene.set("params", params);
            match scene.meets(&self.match_conditions) {
                Ok(true) => scene.define(&self.variables),
                outcome => {
                    findings.extend(outcome.err().into_iter().flat_map(|why| self.failure(why, 0)));
                    continue;
                }
            }
            for (index, validation) in self.validations.iter().enumerate() {
                let reason = validation.reason.as_deref().unwrap_or("Invalid");
                match scene.holds(&validation.expression) {
                    Ok(true) => {}
                    Ok(false) => findings.push(Finding { message: validation.explain(&mut scene), reason, index }),
                    Err(why) => findings.extend(self.failure(why, index)),
                }
            }
            for Named { name: key, expression } in &self.audit_annotations {
                match scene.value(expression) {
                    Ok(Value::String(note)) if !note.is_empty() => view.attempt.annotate(format!("{name}/{key}"), note),
                    Ok(_) => {}
                    Err(why) => findings.extend(self.failure(why, 0)),
                }
            }
        }
        findings
    }

    /// What becomes of an error.
    fn failure(&self, message: String, index: usize) -> Vec<Finding<'_>> {
        Vec::from_iter((self.failure_policy != "Ignore").then_some(Finding { message, reason: "Invalid", index }))
    }
}

impl Validation {
    fn explain(&self, scene: &mut Scene) -> String {
        let computed = self.message_expression.as_ref().and_then(|formula| scene.value(formula).ok());
        let is_fit =
            |message: &&str| !message.is_empty() && !message.contains('\n') && message.len() <= LONGEST_MESSAGE;
        let message = computed.as_ref().map(|message| text(message).trim()).filter(is_fit).or(self.message.as_deref());
        message.map_or_else(|| format!("failed expression: {}", self.expression.source.trim()), |it| it.trim().into())
    }
}

fn deny(attempt: &Attempt, reason: &str, message: String) -> Status {
    let code = match reason {
        "Forbidden" => 403,
        "RequestEntityTooLarge" => 413,
        _ => 422,
    };
    attempt
        .forbidden(&message)
        .with("code", code)
        .with("reason", reason)
        .detail("causes", json!([{"message": message}]))
}
