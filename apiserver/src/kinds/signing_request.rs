//! CertificateSigningRequest: one user asks for a certificate, a second approves, and a signer writes it in.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use skiff_model::{Timestamp, names};
use skiff_pki::{SigningRequest, is_certificate_chain};

use super::json::{fill, holds, items, items_mut};
use super::{Check, Column, Context, Kind, Rules, Selectable, Subresource, remove, spell, text};
use crate::access::{self, Action};
use crate::output::table::duration;

const GROUP: &str = "certificates.k8s.io";

pub fn kind() -> Kind {
    let asked_for =
        |request: &Value, _| request["spec"]["expirationSeconds"].as_i64().map_or("<none>".into(), duration).into();
    Kind {
        namespaced: false,
        short_names: vec!["csr".into()],
        subresources: vec![Subresource::Approval, Subresource::Status],
        columns: vec![
            Column::name(),
            Column::age(),
            Column::field("SignerName", "/spec/signerName", "<none>"),
            Column::field("Requestor", "/spec/username", ""),
            Column::computed("RequestedDuration", asked_for),
            Column::computed("Condition", progress),
        ],
        selectable: Selectable::metadata_and([Selectable::new("spec.signerName")]),
        rules: Rules {
            name: crate::validation::path_segment,
            prepare: |new, old| _ = old.map(|old| new["spec"] = old["spec"].clone()),
            admit: name_requester,
            validate,
            permit,
            prepare_status,
            validate_status,
            ..Rules::PLAIN
        },
        ..Kind::builtin(GROUP, "CertificateSigningRequest", "certificatesigningrequests")
    }
}

fn progress(request: &Value, _: Timestamp) -> Value {
    let decision = ["Denied", "Approved"].into_iter().find(|it| holds(request, it)).unwrap_or("Pending");
    let more = [holds(request, "Failed").then_some("Failed"), request["status"].get("certificate").map(|_| "Issued")];
    [decision].into_iter().chain(more.into_iter().flatten()).collect::<Vec<_>>().join(",").into()
}

fn name_requester(context: &Context, request: &mut Value) -> Result<(), String> {
    let mut user = json!(context.user);
    for field in ["username", "uid", "groups", "extra"] {
        remove(&mut request["spec"], field);
        remove(&mut user, field).into_iter().for_each(|value| request["spec"][field] = value);
    }
    Ok(())
}

fn validate(request: &Check, _: Option<&Value>) {
    let spec = request.at("spec");
    if let Err(why) = SigningRequest::parse(&bytes(&spec.value["request"])) {
        spec.at("request").invalid(why);
    }
    for (index, usage) in spec.at("usages").required().items().enumerate() {
        usage.required().one_of(&USAGES.split(", ").collect::<Vec<_>>());
        if items(&spec.value["usages"])[..index].contains(usage.value) {
            usage.duplicate();
        }
    }
    let signer = spec.at("signerName");
    match signer.required().text().split_once('/') {
        Some(("kubernetes.io", "legacy-unknown")) => {
            signer.invalid("the legacy signerName is not allowed via this API version")
        }
        Some((domain, path))
            if domain.contains('.') && [domain, path].iter().all(|it| names::dns_subdomain(it).is_empty()) => {}
        _ if signer.text().is_empty() => {}
        _ => signer.invalid("must be a fully qualified domain and path of the form 'example.com/signer-name'"),
    }
    if spec.value["expirationSeconds"].as_i64().is_some_and(|seconds| seconds < 600) {
        spec.at("expirationSeconds").invalid("may not specify a duration less than 600 seconds (10 minutes)");
    }
}

const USAGES: &str = "any, cert sign, client auth, code signing, content commitment, crl sign, data encipherment, \
    decipher only, digital signature, email protection, encipher only, ipsec end system, ipsec tunnel, ipsec user, \
    key agreement, key encipherment, microsoft sgc, netscape sgc, ocsp signing, s/mime, server auth, signing, timestamping";

/// Approving and signing each take a right on the signer, beside that on the subresource.
fn permit(context: &Context, request: &Value, old: Option<&Value>) -> Result<(), String> {
    let signer = text(&request["spec"]["signerName"]);
    let verb = match context.subresource {
        Some(Subresource::Approval) => "approve",
        Some(_) if old.is_some_and(|old| old["status"] != request["status"]) => "sign",
        _ => {
            let parsed = SigningRequest::parse(&bytes(&request["spec"]["request"]));
            let is_for_master = parsed.is_ok_and(|it| it.identity.groups.iter().any(|group| group == "system:masters"));
            let is_refused = is_for_master && signer == "kubernetes.io/kube-apiserver-client";
            return if is_refused {
                Err(format!("use of {signer} signer with system:masters group is not allowed"))
            } else {
                Ok(())
            };
        }
    };
    let whole_domain = format!("{}/*", signer.split('/').next().unwrap_or_default());
    let right = |name| Action { verb, group: GROUP, resource: "signers", name, ..Action::default() };
    match context
        .user
        .is_none_or(|user| [signer, &whole_domain].into_iter().any(|it| access::allows(context, user, &right(it))))
    {
        true => Ok(()),
        false => Err(format!("user not permitted to {verb} requests with signerName {signer:?}")),
    }
}

/// A decision can be written only through `approval`, and a certificate only through `status`.
fn prepare_status(request: &mut Value, old: &Value, through: Subresource, now: Timestamp) {
    let is_decision = |condition: &&Value| condition["type"] == "Approved" || condition["type"] == "Denied";
    let asked = items(&request["status"]["conditions"]);
    let [new_decisions, old_decisions] =
        [asked, items(&old["status"]["conditions"])].map(|all| Vec::from_iter(all.iter().filter(is_decision).cloned()));
    let mut conditions = asked.to_vec();
    if through == Subresource::Approval {
        request["status"] = old["status"].clone();
    } else if new_decisions != old_decisions {
        conditions = old_decisions.into_iter().chain(conditions.into_iter().filter(|it| !is_decision(&it))).collect();
    }
    remove(&mut request["status"], "conditions");
    if !conditions.is_empty() {
        request["status"]["conditions"] = conditions.into();
    }
    for condition in items_mut(&mut request["status"], "conditions") {
        for time in ["lastUpdateTime", "lastTransitionTime"] {
            condition.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            fill(condition, time, spell(now));
        }
    }
}

fn validate_status(request: &Check, old: &Value) {
    let (status, old) = (request.at("status"), &old["status"]);
    let (conditions, certificate) = (status.at("conditions"), status.at("certificate"));
    conditions.unique_by("type");
    let has = |all: &Value, kind: &str| items(all).iter().any(|condition| condition["type"] == kind);
    for condition in conditions.items() {
        let is_final = ["Approved", "Denied", "Failed"].contains(&condition.at("type").required().text());
        condition.at("status").required().one_of(if is_final { &["True"][..] } else { &["False", "True", "Unknown"] });
    }
    if has(conditions.value, "Approved") && has(conditions.value, "Denied") {
        conditions.invalid("Approved and Denied conditions are mutually exclusive");
    }
    for kind in ["Approved", "Denied", "Failed"]
        .into_iter()
        .filter(|it| has(&old["conditions"], it) && !has(conditions.value, it))
    {
        conditions.forbidden(format!("updates may not remove a condition of type {kind:?}"));
    }
    if old.get("certificate").is_some_and(|old| old != certificate.value) {
        certificate.forbidden("updates may not modify existing certificate content");
    } else if certificate.is_set() && !is_certificate_chain(&bytes(certificate.value)) {
        certificate
            .showing(&"<certificate data>".into())
            .invalid("must contain only CERTIFICATE PEM blocks, and at least one");
    }
}

fn bytes(field: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text(field)).unwrap_or_default()
}
