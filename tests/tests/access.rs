//! What an administrator does to give somebody access, and to see what they did with it.

use serde_json::Value;
use skiff_tests::Host;

const REQUEST: &str = r#"openssl req -new -newkey rsa:2048 -nodes -keyout ann.key -subj /CN=ann/O=dev/O=ops -out ann.csr
kubectl create -f - <<END
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: ann}
spec: {request: $(base64 -w0 ann.csr), signerName: kubernetes.io/kube-apiserver-client, usages: [client auth]}
END"#;

const POLICY: &str = "\u{feff}# Saved on Windows.\r\napiVersion: audit.k8s.io/v1\r\nkind: Policy\r\nomitStages: [RequestReceived]\r\nrules:\r
- {level: Metadata, users: [admin], resources: [{resources: [secrets]}]}\r
- {level: RequestResponse, users: [admin], verbs: [create], resources: [{resources: [configmaps]}]}\r\n";

const AUDITED_RULE: &str = r#"apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: rule}
spec:
  matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}
  validations: [{expression: "false", message: never}]
  auditAnnotations: [{key: name, valueExpression: "'it is ' + object.metadata.name"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: noted}
spec: {policyName: rule, validationActions: [Audit]}"#;

#[test]
fn an_approved_request_gives_a_certificate_with_all_its_groups_and_aggregated_roles_grow() {
    let host = Host::with_control_plane();
    host.run(REQUEST);
    host.run("kubectl certificate approve ann");
    host.until("kubectl get csr ann --no-headers | awk '{print $NF}'", "Approved,Issued");
    host.run(
        "kubectl get csr ann -o jsonpath={.status.certificate} | base64 -d > ann.crt
        kubectl config set-credentials ann --client-certificate ann.crt --client-key ann.key",
    );
    let groups = host.run("kubectl --user ann auth whoami -o jsonpath={.status.userInfo.groups}");
    assert_eq!(groups, r#"["dev","ops","system:authenticated"]"#);

    host.fails("kubectl --user ann get pods", r#"User "ann" cannot list resource "pods""#);
    host.run("kubectl create rolebinding ops --clusterrole edit --group ops");
    host.until("kubectl --user ann auth can-i list pods", "yes");
    host.fails("kubectl --user ann auth can-i get podtemplates", "no");
    host.run(
        "kubectl create clusterrole more --verb get --resource podtemplates
        kubectl label clusterrole more rbac.authorization.k8s.io/aggregate-to-view=true",
    );
    host.until("kubectl --as ann --as-group ops auth can-i get podtemplates", "yes");
}

#[test]
fn the_audit_log_holds_what_the_policy_asks_for_and_no_more() {
    let host = Host::empty();
    host.write("bad.yaml", POLICY.replace("Metadata", "Some"));
    host.fails("skiff up --offline --nodes 0 --audit-policy bad.yaml", "rules[0].level: unknown variant `Some`");
    host.write("policy.yaml", POLICY);
    host.run(
        "skiff up --offline --nodes 0 --audit-policy policy.yaml
        kubectl create secret generic key --from-literal a=hidden
        kubectl create configmap plain --from-literal a=shown
        kubectl get pods,configmaps
        ! kubectl --as ann get secrets",
    );
    let log = host.run("cat $(find . -name audit.log -perm 600)");
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let column = |pointer| Value::from_iter(events.iter().map(|event| event.pointer(pointer).cloned()));
    assert_eq!(column("/objectRef/name").to_string(), r#"["key","plain",null]"#);
    assert_eq!(column("/responseStatus/code").to_string(), "[201,201,403]");
    assert_eq!(column("/impersonatedUser/username").to_string(), r#"[null,null,"ann"]"#);
    for object in ["/requestObject/data/a", "/responseObject/data/a"] {
        assert_eq!(column(object).to_string(), r#"[null,"shown",null]"#);
    }
}

#[test]
fn policies_and_pod_security_leave_notes_in_the_audit_log() {
    let host = Host::empty();
    host.write("policy.yaml", POLICY.replace("secrets", "pods"));
    host.write("rule.yaml", AUDITED_RULE);
    host.run(
        "skiff up --offline --nodes 0 --audit-policy policy.yaml
        kubectl create -f rule.yaml
        kubectl label namespace default pod-security.kubernetes.io/audit=baseline
        kubectl run web --image web --privileged",
    );
    let event: Value = serde_json::from_str(&host.run("cat $(find . -name audit.log)")).unwrap();
    let note = |key: &str| event["annotations"][key].as_str().unwrap_or_default();
    assert_eq!(event["responseStatus"]["code"], 201);
    assert_eq!(note("rule/name"), "it is web");
    let failures: Value = serde_json::from_str(note("validation.policy.admission.k8s.io/validation_failure")).unwrap();
    assert_eq!([&failures[0]["binding"], &failures[0]["message"]], ["noted", "never"]);
    let violations = note("pod-security.kubernetes.io/audit-violations");
    assert!(violations.starts_with(r#"would violate PodSecurity "baseline:latest": privileged"#), "{violations}");
}

#[test]
fn a_refusal_that_comes_before_the_body_leaves_the_connection_usable() {
    let host = Host::with_control_plane();
    let server = host.run("kubectl config view -o jsonpath='{..server}'");
    // The body is sent only after the answer has come.
    host.write(
        "talk",
        r"exec 3<>answers; printf 'POST /api HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n'; read -r _ <&3
        printf '{}GET /api HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n'",
    );
    let connect = format!("openssl s_client -quiet -connect {}", server.trim_start_matches("https://"));
    let script = format!("mkfifo answers; sh talk | {connect} 2>/dev/null | tee -p answers | grep -c 'HTTP/1.1 401'");
    assert_eq!(host.run(&script), "2");
}

#[test]
fn a_secret_gets_a_token_once_its_account_is_there_and_each_ends_with_what_it_is_bound_to() {
    let host = Host::with_control_plane();
    let secret = "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
        metadata: {name: key, annotations: {kubernetes.io/service-account.name: robot}}}";
    let namespace = "kubectl get secret key -o jsonpath={.data.namespace} | base64 -d";
    host.apply(&format!("---\n{secret}"));
    host.run("kubectl create serviceaccount robot");
    host.until(namespace, "default");
    host.run(
        "kubectl config set-credentials robot --token $(kubectl get secret key -o jsonpath={.data.token} | base64 -d)",
    );
    let who = "kubectl --user robot auth whoami -o jsonpath={.status.userInfo.username}";
    assert_eq!(host.run(who), "system:serviceaccount:default:robot");
    host.run("kubectl delete secret key");
    host.fails(who, "Unauthorized");

    host.apply(&format!("---\n{secret}"));
    host.until(namespace, "default");
    host.run("kubectl delete serviceaccount robot");
    host.until("kubectl get secrets -o name", "");
}

#[test]
fn a_refusal_that_overtakes_the_requests_body_still_reaches_the_client() {
    let host = Host::with_control_plane();
    let server = host.json("skiff status -o json")["server"].clone();
    let post =
        format!("curl -sk --http2 -d body -o /dev/null -w '%{{http_code}} %{{exitcode}}\\n' {server}/api/v1/nodes");
    assert_eq!(host.run(&format!("seq 200 | xargs -P 8 -I @ {post} | sort -u")), "401 0");
}
