use serde_json::{Value, json};

use super::*;
use crate::client::*;

const WHO: &str = "ValidatingAdmissionPolicy 'rule' with binding 'rule'";

async fn post_policy(api: &Api, spec: Value) -> Reply {
    let spec = with(json!({"matchConstraints": {"resourceRules": rule(&["CREATE"], &["deployments"])}}), spec);
    api.post(&format!("{REGISTRATION}/validatingadmissionpolicies"), with(named("rule"), json!({"spec": spec}))).await
}

async fn bind(api: &Api, spec: Value) -> Reply {
    let spec = with(json!({"policyName": "rule", "validationActions": ["Deny"]}), spec);
    let binding = with(named("rule"), json!({"spec": spec}));
    api.post(&format!("{REGISTRATION}/validatingadmissionpolicybindings"), binding).await
}

async fn under(policy: Value, binding: Value) -> Api {
    let api = Api::start().await;
    for reply in [post_policy(&api, policy).await, bind(&api, binding).await] {
        assert_eq!(reply.code, 201, "{}", reply.json);
    }
    api
}

fn replicas(count: u32) -> Value {
    with(deployment("web"), json!({"spec": {"replicas": count}}))
}

#[tokio::test]
async fn a_policy_judges_by_its_parameters_and_variables_and_explains_itself() {
    let policy = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "variables": [{"name": "most", "expression": "quantity(params.data.most)"},
            {"name": "broken", "expression": "params.nothing"},
            {"name": "fits", "expression": "object.spec.replicas <= variables.most.asInteger()"}],
        "validations": [{"expression": "variables.fits", "reason": "Forbidden",
            "messageExpression": "'at most ' + params.data.most + ' in ' + namespaceObject.metadata.name"}],
    });
    let api = under(policy, json!({"paramRef": {"name": "limits", "parameterNotFoundAction": "Deny"}})).await;
    assert!(refusal(&api.post(DEPLOYMENTS, replicas(1)).await).1.contains("no params found"));

    api.create(MAPS, with(named("limits"), json!({"data": {"most": "3"}}))).await;
    let why = format!(r#"deployments.apps "web" is forbidden: {WHO} denied request: at most 3 in default"#);
    assert_eq!(refusal(&api.post(DEPLOYMENTS, replicas(4)).await), (403, &*why));
    api.create(DEPLOYMENTS, replicas(3)).await;
}

#[tokio::test]
async fn a_binding_may_only_warn() {
    let api = under(json!({"validations": [{"expression": "false"}]}), json!({"validationActions": ["Warn"]})).await;
    let reply = api.post(DEPLOYMENTS, replicas(1)).await;
    assert_eq!(
        (reply.code, warnings(&reply)),
        (201, vec![format!("Validation failed for {WHO}: failed expression: false")])
    );
}

#[tokio::test]
async fn an_error_refuses_unless_the_policy_ignores_it_or_does_not_apply() {
    let unmet =
        json!([{"name": "a", "expression": "object.nothing == 1"}, {"name": "b", "expression": "request.dryRun"}]);
    for (more, code) in
        [(json!({}), 422), (json!({"failurePolicy": "Ignore"}), 201), (json!({"matchConditions": unmet}), 201)]
    {
        let api = under(with(json!({"validations": [{"expression": "object.nothing == 1"}]}), more), json!({})).await;
        assert_eq!(api.post(DEPLOYMENTS, replicas(1)).await.code, code);
    }
}

#[tokio::test]
async fn an_expression_can_ask_what_a_user_may_do() {
    let validations = [
        "authorizer.requestResource.check('delete').allowed()",
        "authorizer.serviceAccount('default', 'a').path('/version').check('get').allowed()",
        "authorizer.serviceAccount('default', 'a').group('').resource('secrets').check('get').allowed()",
    ];
    let validations =
        validations.iter().zip(["1", "2", "3"]).map(|(it, name)| json!({"expression": it, "message": name}));
    let api =
        under(json!({"validations": validations.collect::<Value>()}), json!({"validationActions": ["Warn"]})).await;
    assert_eq!(warnings(&api.post(DEPLOYMENTS, replicas(1)).await), [format!("Validation failed for {WHO}: 3")]);
}

#[tokio::test]
async fn nobody_may_pick_parameters_that_they_cannot_read() {
    let api = Api::start().await;
    let rules = json!([{"apiGroups": ["admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["*"]}]);
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    api.create(&format!("{rbac}/clusterroles"), with(named("a"), json!({"rules": rules}))).await;
    let grant = json!({"roleRef": {"kind": "ClusterRole", "name": "a"}, "subjects": [{"kind": "User", "name": "ann"}]});
    api.create(&format!("{rbac}/clusterrolebindings"), with(named("a"), grant)).await;

    let ann = api.as_user("ann", &[]);
    let policy = json!({"paramKind": {"apiVersion": "v1", "kind": "Secret"}, "validations": [{"expression": "true"}]});
    let binding = json!({"paramRef": {"name": "key", "parameterNotFoundAction": "Allow"}});
    assert_eq!([post_policy(&ann, policy).await.code, bind(&ann, binding).await.code], [403, 403]);
    assert_eq!(bind(&ann, json!({})).await.code, 201);
}

#[tokio::test]
async fn an_expression_that_does_not_compile_is_refused_with_its_path() {
    let policy = json!({
        "variables": [{"name": "early", "expression": "variables.late"}, {"name": "late", "expression": "1"}],
        "validations": [{"expression": "variables.late", "messageExpression": "'a' +"}],
    });
    let fields =
        ["spec.variables[0].expression", "spec.validations[0].expression", "spec.validations[0].messageExpression"];
    assert_eq!(post_policy(&Api::start().await, policy).await.invalid_fields(), fields);
}

#[tokio::test]
async fn a_bare_field_is_no_test() {
    let policy = json!({"validations": [{"expression": "object.spec.paused"}, {"expression": "!object.spec.paused"}]});
    assert_eq!(post_policy(&Api::start().await, policy).await.invalid_fields(), ["spec.validations[0].expression"]);
}
