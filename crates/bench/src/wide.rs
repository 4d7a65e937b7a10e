//! Large inputs through each interface, and the same at a tenth of the size.

use std::fmt;
use std::time::Instant;

use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skiff_control::api::Api;
use skiff_model::Kind;

use crate::client::{milliseconds, until, until_exists_is};
use crate::cluster::Cluster;
use crate::extensions;
use crate::scheduling::{self, AT_ONCE, create_all};
use crate::writes::Encoding;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Case {
    ConfigMap(Interface),
    Definition,
    Explain,
    RoleBindings,
    Reviews,
    Templates,
    Endpoints,
    Namespaces,
    NamespaceList(Interface),
    Log(Interface),
    CopyIn,
    CopyOut,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Interface {
    Api(Encoding),
    Kubectl,
    Skiff,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Size {
    Tenth,
    Full,
}

/// Times cases of one size, in one namespace.
pub struct Trial<'a> {
    pub cluster: &'a Cluster,
    pub api: Api,
    pub namespace: &'a str,
    pub size: Size,
    pub milliseconds: Vec<(Case, f64)>,
}

impl Trial<'_> {
    pub async fn control_plane(&mut self) -> Result<()> {
        // kubectl reads discovery once.
        self.cluster.run("kubectl api-resources")?;
        self.config_map().await?;
        self.definition().await?;
        self.role_bindings().await?;
        scheduling::add_nodes(&self.api).await?;
        self.templates().await?;
        self.endpoints().await?;
        self.namespaces().await
    }

    async fn config_map(&mut self) -> Result<()> {
        let data: Value =
            (0..self.scaled(1000)).map(|n| (format!("file-{n}"), format!("{n} = \"on\"\n").repeat(90))).collect();
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "large"}, "data": data});
        let (api, path) = (self.api.clone(), Kind::CONFIG_MAP.collection_path(self.namespace));
        for encoding in [Encoding::Json, Encoding::Protobuf].repeat(3) {
            let (body, media_type, own) = (encoding.encode(&map), encoding.media_type(), format!("{path}/large"));
            let calls = async {
                let head = |method, path| http::Request::builder().method(method).uri(path).header(ACCEPT, media_type);
                api.send(head(Method::POST, &path).header(CONTENT_TYPE, media_type), body).await?;
                api.send(head(Method::GET, &own), Bytes::new()).await?;
                Ok(api.send(head(Method::DELETE, &own), Bytes::new()).await.map(drop)?)
            };
            self.time(Case::ConfigMap(Interface::Api(encoding)), calls).await?;
        }
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, map.to_string())?;
        self.time_commands(Case::ConfigMap, |interface| {
            let make = if interface == Interface::Kubectl { "apply --server-side" } else { "apply" };
            let file = file.path().display();
            format!("run {make} -f {file}; run get configmap large -o yaml; run delete configmap large")
        })
    }

    async fn definition(&mut self) -> Result<()> {
        let (api, namespace, mut definition) = (self.api.clone(), self.namespace, extensions::definition(0));
        let field =
            |n| (format!("field{n}"), json!({"type": "string", "description": "What this one is for. ".repeat(9)}));
        let spec = &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        for part in 0..self.scaled(100) {
            let fields: Value = (0..20).map(field).collect();
            spec["properties"][format!("part{part}")] = json!({"type": "object", "properties": fields});
        }
        let define_and_use = async {
            api.write(Method::POST, extensions::DEFINITIONS, &definition).await?;
            extensions::use_first(&api, namespace, 0).await
        };
        self.time(Case::Definition, define_and_use).await?;
        // Kubernetes publishes the schema a little later.
        let explain = "kubectl explain database0s.spec.part0";
        until(async || Ok(self.cluster.run(explain).is_ok())).await?;
        self.time_script(Case::Explain, explain).map(drop)
    }

    async fn role_bindings(&mut self) -> Result<()> {
        const GROUP: &str = "rbac.authorization.k8s.io";
        let (api, namespace, count) = (self.api.clone(), self.namespace, self.scaled(5000));
        let binding = |n| {
            json!({"metadata": {"name": format!("team-{n}")}, "subjects": [{"kind": "User", "name": format!("user-{n}")}],
                "roleRef": {"apiGroup": GROUP, "kind": "ClusterRole", "name": "view"}})
        };
        let path = format!("/apis/{GROUP}/v1/namespaces/{namespace}/rolebindings");
        self.time(Case::RoleBindings, create_all(&api, &path, (0..count).map(binding))).await?;
        let review = |n| {
            let action = json!({"namespace": namespace, "verb": "get", "resource": "pods"});
            json!({"spec": {"user": format!("user-{n}"), "resourceAttributes": action}})
        };
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        self.time(Case::Reviews, create_all(&api, path, (0..count).map(review))).await
    }

    async fn templates(&mut self) -> Result<()> {
        let (api, count) = (self.api.clone(), self.scaled(1000));
        let bound = scheduling::all_bound(&api, self.namespace, count).await?;
        let deployment = |n| {
            let mut deployment = scheduling::deployment(&format!("shop{n}"), 1);
            let web = &mut deployment["spec"]["template"]["spec"]["containers"][0];
            web["resources"]["requests"]["memory"] = format!("{}Ki", 100_000 + n).into();
            deployment
        };
        let path = Kind::DEPLOYMENT.collection_path(self.namespace);
        let made = create_all(&api, &path, (0..count).map(deployment));
        self.time(Case::Templates, async { futures::try_join!(made, bound).map(drop) }).await
    }

    async fn endpoints(&mut self) -> Result<()> {
        let (api, namespace, count) = (self.api.clone(), self.namespace, self.scaled(5000));
        let path = Kind::POD.collection_path(namespace);
        let add_pod = async |n: usize| {
            let (node, ip) = (format!("node-{}", n % scheduling::NODES), format!("10.99.{}.{}", n / 250, n % 250 + 1));
            let pod = json!({"metadata": {"name": format!("web-{n}"), "labels": {"app": "web"}},
                "spec": {"nodeName": node, "containers": [{"name": "web", "image": "web"}]}});
            let status =
                json!({"podIP": ip, "podIPs": [{"ip": ip}], "conditions": [{"type": "Ready", "status": "True"}]});
            api.write(Method::POST, &path, &pod).await?;
            api.write(Method::PATCH, &format!("{path}/web-{n}/status"), &json!({"status": status})).await.map(drop)
        };
        stream::iter(0..count).map(add_pod).buffer_unordered(AT_ONCE).try_collect::<()>().await?;

        let service =
            json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}});
        let slices = Kind::ENDPOINT_SLICE.collection_path(namespace);
        let all_listed = async {
            api.write(Method::POST, &Kind::SERVICE.collection_path(namespace), &service).await?;
            until(async || {
                let list = api.send(http::Request::get(&slices), Bytes::new()).await?;
                Ok(memchr::memmem::find_iter(list.body(), br#""targetRef""#).count() >= count)
            })
            .await
        };
        self.time(Case::Endpoints, all_listed).await
    }

    async fn namespaces(&mut self) -> Result<()> {
        let (api, count) = (self.api.clone(), self.scaled(10_000));
        let (path, namespace) =
            (Kind::NAMESPACE.collection_path(""), |n| json!({"metadata": {"name": format!("team-{n}")}}));
        let last_account = format!("{path}/team-{}/serviceaccounts/default", count - 1);
        let usable = async {
            create_all(&api, &path, (0..count).map(namespace)).await?;
            until_exists_is(true, &api, &last_account).await
        };
        self.time(Case::Namespaces, usable).await?;
        self.time_commands(Case::NamespaceList, |_| "run get namespaces".into())
    }

    pub fn scaled(&self, full: usize) -> usize {
        if self.size == Size::Full { full } else { full / 10 }
    }

    async fn time(&mut self, case: Case, work: impl Future<Output = Result<()>>) -> Result<()> {
        let start = Instant::now();
        work.await?;
        self.milliseconds.push((case, milliseconds(start.elapsed())));
        Ok(())
    }

    /// Returns what it printed.
    pub fn time_script(&mut self, case: Case, script: &str) -> Result<String> {
        let start = Instant::now();
        let printed = self.cluster.run(script)?;
        self.milliseconds.push((case, milliseconds(start.elapsed())));
        Ok(printed)
    }

    /// With kubectl, and on skiff with its own program too. The script calls either as `run`.
    pub fn time_commands(&mut self, case: fn(Interface) -> Case, script: impl Fn(Interface) -> String) -> Result<()> {
        let own = self.cluster.is_skiff().then_some((r#""$SKIFF""#, Interface::Skiff));
        for (program, interface) in [("kubectl", Interface::Kubectl)].into_iter().chain(own) {
            let function = format!(r#"run() {{ {program} "$@" -n {}; }}"#, self.namespace);
            self.time_script(case(interface), &format!("{function}; {}", script(interface)))?;
        }
        Ok(())
    }
}

impl Case {
    pub const FIRST: Case = Case::ConfigMap(Interface::Api(Encoding::Json));
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Case::ConfigMap(by) => write!(f, "a 1 MB ConfigMap made, read and deleted, {by}"),
            Case::Definition => f.write_str("a 500 KB CRD from nothing to its first object"),
            Case::Explain => f.write_str("kubectl explain for it"),
            Case::RoleBindings => f.write_str("5,000 role bindings made"),
            Case::Reviews => f.write_str("an access review for each"),
            Case::Templates => f.write_str("1,000 different Deployments to bound pods"),
            Case::Endpoints => f.write_str("a new Service to its 5,000 endpoints"),
            Case::Namespaces => f.write_str("10,000 namespaces made and usable"),
            Case::NamespaceList(by) => write!(f, "a table of them, {by}"),
            Case::Log(by) => write!(f, "a 100 MB log, {by}"),
            Case::CopyIn => f.write_str("kubectl cp of 1 GB into a pod"),
            Case::CopyOut => f.write_str("the same out of it"),
        }
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Interface::Api(encoding) => write!(f, "in {encoding}"),
            Interface::Kubectl => f.write_str("with kubectl"),
            Interface::Skiff => f.write_str("with skiff"),
        }
    }
}
