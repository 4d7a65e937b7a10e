//! The objects that every cluster has, written through the pipeline before the first request is answered.

use std::net::Ipv4Addr;

use futures::future::try_join_all;
use serde_json::{Value, json};
use skiff_model::endpoints::{SERVICE_LABEL, SKIP_MIRROR_LABEL};
use skiff_model::storage::{DEFAULT_CLASS, NODE_FOLDER, StorageClass};
use skiff_store::Key;

use super::Call;
use super::edit::Edit;
use crate::ApiServer;
use crate::access::{flow, rbac, standard_roles};
use crate::kinds::{SYSTEM_CLASSES, SYSTEM_NAMESPACES};
use crate::request::{Query, Target};
use crate::status::{Result, Status};

/// The group and plural of a kind, and a namespace and name.
type Place<'a> = ((&'a str, &'a str), &'a str, &'a str);

const API: Place = (("", "services"), "default", "kubernetes");
const API_ENDPOINTS: Place = (("", "endpoints"), "default", "kubernetes");
const API_SLICE: Place = (("discovery.k8s.io", "endpointslices"), "default", "kubernetes");
const DNS: Place = (("", "services"), "kube-system", "kube-dns");
const PRIORITY_CLASSES: (&str, &str) = ("scheduling.k8s.io", "priorityclasses");
const STORAGE_CLASS: Place = (("storage.k8s.io", "storageclasses"), "", "standard");

pub async fn bootstrap(server: &ApiServer) -> Result<()> {
    let namespaces = SYSTEM_NAMESPACES.map(|name| apply(server, (("", "namespaces"), "", name), json!({})));

    let priority = |(name, value)| apply(server, (PRIORITY_CLASSES, "", name), json!({"value": value}));
    let class = storage_class(server)?.map(|class| apply(server, STORAGE_CLASS, class));
    let standard = [(rbac::GROUP, standard_roles::all()), (flow::GROUP, flow::standard::all())].into_iter();
    let standard = standard
        .flat_map(|(group, all)| all.into_iter().map(move |(plural, name, it)| (((group, plural), "", name), it)));
    let standard =
        standard.filter(|(place, _)| !is_taken_over(server, *place)).map(|(place, it)| apply(server, place, it));
    try_join_all(namespaces.into_iter().chain(standard).chain(SYSTEM_CLASSES.map(priority)).chain(class)).await?;

    let insist = async |(place, object): (Place, Value)| match apply(server, place, object.clone()).await {
        // It cannot be mended in place: the block of addresses has changed, or a user's edit is in the way.
        Err(status) if status.is("Invalid") => {
            call(server, place)?.delete(&[]).await?;
            apply(server, place, object).await
        }
        outcome => outcome,
    };
    try_join_all(own_services(server).into_iter().chain(descriptions(server)).map(insist)).await.map(drop)
}

/// What other programs read to learn how this server is set up.
fn descriptions(server: &ApiServer) -> Vec<(Place<'static>, Value)> {
    const TERMS: &str = "extension-apiserver-authentication";
    let rule = json!({"verbs": ["get", "list", "watch"], "apiGroups": [""], "resources": ["configmaps"], "resourceNames": [TERMS]});
    let mut objects = vec![
        (
            (("networking.k8s.io", "servicecidrs"), "", "kubernetes"),
            json!({"spec": {"cidrs": [server.service_addresses]}}),
        ),
        (
            ((rbac::GROUP, "roles"), "kube-system", "extension-apiserver-authentication-reader"),
            json!({"rules": [rule]}),
        ),
    ];
    let terms = server.aggregator.proxy.as_ref().map(|proxy| json!({"data": proxy.terms}));
    objects.extend(terms.map(|terms| ((("", "configmaps"), "kube-system", TERMS), terms)));
    objects
}

/// Whether the user has set its `autoupdate` annotation to false, so as to keep their own edits.
fn is_taken_over(server: &ApiServer, ((group, plural), namespace, name): Place) -> bool {
    let object = server.look_up(&format!("{plural}.{group}"), namespace, name).unwrap_or_default();
    let keys = ["rbac.authorization.kubernetes.io/autoupdate", "apf.kubernetes.io/autoupdate-spec"];
    keys.iter().any(|key| object["metadata"]["annotations"][key] == "false")
}

/// `None` if a class has its name. The user may change that one at will, and may prefer another as the default.
fn storage_class(server: &ApiServer) -> Result<Option<Value>> {
    let classes = server.views::<StorageClass>("")?;
    let is_default = StorageClass::default_among(&classes).is_none();
    Ok(classes.iter().all(|class| class.metadata.name != STORAGE_CLASS.2).then(|| {
        json!({"metadata": {"annotations": {DEFAULT_CLASS: is_default.to_string()}},
            "provisioner": NODE_FOLDER, "volumeBindingMode": "WaitForFirstConsumer"})
    }))
}

/// Puts back the cluster's own Services, which `kubectl delete all --all` takes with the rest.
pub(super) async fn restore(server: &ApiServer, written: &Target) {
    let is_gone = |((_, plural), namespace, name): Place| {
        plural == written.kind.plural
            && server.store.get(&Key::new(&written.kind.collection, namespace, name)).is_none()
    };
    if [API, API_ENDPOINTS, API_SLICE, DNS].into_iter().any(is_gone) {
        for (place, object) in own_services(server).into_iter().filter(|(place, _)| is_gone(*place)) {
            if let Err(status) = apply(server, place, object).await {
                tracing::warn!("cannot put {} back: {status}", place.2);
            }
        }
    }
}

/// Whether the address is kept for another Service than `holder`.
pub(super) fn is_reserved(server: &ApiServer, address: &Value, holder: &Key) -> bool {
    own_addresses(server).any(|((_, namespace, name), own)| {
        *address == own.to_string() && (holder.namespace(), holder.name()) != (namespace, name)
    })
}

/// Only a cluster with a network has DNS.
fn own_addresses(server: &ApiServer) -> impl Iterator<Item = (Place<'static>, Ipv4Addr)> {
    let nth = |place, index| Some((place, server.service_addresses.hosts().nth(index)?));
    nth(API, 0).into_iter().chain(server.advertised.and(nth(DNS, 9)))
}

fn own_services(server: &ApiServer) -> Vec<(Place<'static>, Value)> {
    let service = |(place, address)| {
        let (labels, ports) = if place == API {
            let labels = json!({"component": "apiserver", "provider": "kubernetes"});
            (labels, json!([{"name": "https", "port": 443, "targetPort": 6443}]))
        } else {
            // The gateway answers at this address. Programs that take a resolver by name know it by this one.
            let ports = json!([{"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "dns-tcp", "port": 53}]);
            (json!({"k8s-app": "kube-dns"}), ports)
        };
        (place, json!({"metadata": {"labels": labels}, "spec": {"clusterIP": address, "ports": ports}}))
    };
    let mut objects: Vec<_> = own_addresses(server).map(service).collect();
    if let Some(advertised) = server.advertised {
        let (ip, ports) = (advertised.ip(), json!([{"name": "https", "port": advertised.port()}]));
        let subset = json!({"addresses": [{"ip": ip}], "ports": ports});
        let endpoints = json!({"metadata": {"labels": {SKIP_MIRROR_LABEL: "true"}}, "subsets": [subset]});
        let slice = json!({"metadata": {"labels": {SERVICE_LABEL: "kubernetes"}}, "addressType": "IPv4", "ports": ports,
            "endpoints": [{"addresses": [ip], "conditions": {"ready": true}}]});
        objects.extend([(API_ENDPOINTS, endpoints), (API_SLICE, slice)]);
    }
    objects
}

/// An apply keeps what users have added, and writes nothing if all is in place.
async fn apply(server: &ApiServer, place: Place<'_>, mut object: Value) -> Result<()> {
    let mut call = call(server, place)?;
    let kind = &call.target.kind;
    (object["apiVersion"], object["kind"]) = (kind.api_version.as_str().into(), kind.name.as_str().into());
    object["metadata"]["labels"]["app.kubernetes.io/managed-by"] = "skiff".into();
    call.write(|_| Ok((Edit::Apply(object.clone()), Vec::new()))).await.map(drop)
}

fn call<'a>(server: &'a ApiServer, ((group, plural), namespace, name): Place) -> Result<Call<'a>> {
    let kind = server.kinds.snapshot().find(group, "v1", plural).cloned().ok_or_else(Status::no_such_path)?;
    let namespace = kind.namespaced.then(|| namespace.into());
    let target = Target { namespace, kind, name: Some(name.into()), subresource: None };
    Ok(Call { query: Query::parse(Some("fieldManager=skiff-apiserver&force=true"))?, ..Call::new(server, target) })
}
