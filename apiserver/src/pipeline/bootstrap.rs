//! The objects that every cluster has, written through the pipeline before the first request is answered.

use futures::future::try_join_all;
use serde_json::{Value, json};
use skiff_model::endpoints::{SERVICE_LABEL, SKIP_MIRROR_LABEL};

use super::Call;
use super::edit::Edit;
use crate::ApiServer;
use crate::access::{rbac, standard_roles};
use crate::kinds::SYSTEM_NAMESPACES;
use crate::request::{Query, Target};
use crate::status::{Result, Status};

pub async fn bootstrap(server: &ApiServer, advertised: Option<std::net::SocketAddrV4>) -> Result<()> {
    let namespaces = SYSTEM_NAMESPACES.map(|name| apply(server, ("", "namespaces"), name, json!({})));
    let roles = standard_roles::all().into_iter();
    let roles = roles.map(|(name, rules)| apply(server, (rbac::GROUP, "clusterroles"), name, json!({"rules": rules})));
    try_join_all(namespaces.into_iter().chain(roles)).await?;

    // Its address cannot be changed in place, as it must be if the block has changed.
    let address = json!(server.service_addresses.hosts().next());
    if server.look_up("services", "default", "kubernetes").is_some_and(|old| old["spec"]["clusterIP"] != address) {
        call(server, ("", "services"), "kubernetes")?.delete(&[]).await?;
    }
    let port = json!({"name": "https", "port": 443, "targetPort": 6443});
    let service = json!({
        "metadata": {"labels": {"component": "apiserver", "provider": "kubernetes"}},
        "spec": {"clusterIP": address, "ports": [port]},
    });
    let mut writes = vec![apply(server, ("", "services"), "kubernetes", service)];
    if let Some(advertised) = advertised {
        let ports = json!([{"name": "https", "port": advertised.port()}]);
        let endpoints = json!({"metadata": {"labels": {SKIP_MIRROR_LABEL: "true"}}, "subsets": [{"addresses": [{"ip": advertised.ip()}], "ports": ports}]});
        let slice = json!({"metadata": {"labels": {SERVICE_LABEL: "kubernetes"}}, "addressType": "IPv4", "ports": ports,
            "endpoints": [{"addresses": [advertised.ip()], "conditions": {"ready": true}}]});
        // The gateway answers at this address. Programs that take a resolver by name know it by this one.
        let ports = json!([{"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "dns-tcp", "port": 53}]);
        let dns = json!({"metadata": {"labels": {"k8s-app": "kube-dns"}}, "spec": {"clusterIP": server.service_addresses.hosts().nth(9), "ports": ports}});
        writes.push(apply(server, ("", "services"), "kube-dns", dns));
        writes.push(apply(server, ("", "endpoints"), "kubernetes", endpoints));
        writes.push(apply(server, ("discovery.k8s.io", "endpointslices"), "kubernetes", slice));
    }
    try_join_all(writes).await.map(drop)
}

/// An apply keeps what users have added, and writes nothing if all is in place.
async fn apply(server: &ApiServer, resource: (&str, &str), name: &str, mut object: Value) -> Result<()> {
    let mut call = call(server, resource, name)?;
    let kind = &call.target.kind;
    (object["apiVersion"], object["kind"]) = (kind.api_version.as_str().into(), kind.name.as_str().into());
    object["metadata"]["labels"]["app.kubernetes.io/managed-by"] = "skiff".into();
    call.write(Edit::Apply(object), Vec::new()).await.map(drop)
}

fn call<'a>(server: &'a ApiServer, (group, plural): (&str, &str), name: &str) -> Result<Call<'a>> {
    let kind = server.kinds.snapshot().find(group, "v1", plural).cloned().ok_or_else(Status::no_such_path)?;
    let target = Target {
        namespace: kind.namespaced.then(|| if name == "kube-dns" { "kube-system" } else { "default" }.into()),
        kind,
        name: Some(name.into()),
        subresource: None,
    };
    Ok(Call { query: Query::parse(Some("fieldManager=skiff-apiserver&force=true"))?, ..Call::new(server, target) })
}
