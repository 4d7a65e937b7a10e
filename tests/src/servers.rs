//! Runs the tests' own HTTPS servers, which take a folder of certificates and listen on port 8443.

use std::path::Path;

use serde_json::{Value, json};
use skiff_pki::Authority;

use crate::Host;

impl Host {
    /// A new authority in `folder`, and a certificate from it for `name`.
    pub fn issue(&self, folder: &str, name: &str) -> Authority {
        let folder = self.path(folder);
        std::fs::create_dir(&folder).unwrap();
        let authority = Authority::open(&folder).unwrap();
        authority.issue_server("server", [name]).unwrap().save(&folder, "server").unwrap();
        authority
    }

    /// Makes a pod and a Service called `name`. The pod borrows `program`, and the libraries it needs, from the host.
    pub fn serve_in_pod(&self, name: &str, program: &str, folder: &str) {
        let folder = self.run(&format!("realpath {folder}"));
        let mut lent = vec![(program, "/server"), (&*folder, "/pki")];
        lent.extend(["/lib", "/lib64"].into_iter().filter(|folder| Path::new(folder).exists()).map(|it| (it, it)));
        let volumes = lent.iter().map(|(path, place)| json!({"name": place[1..], "hostPath": {"path": path}}));
        let mounts = lent.iter().map(|(_, place)| json!({"name": place[1..], "mountPath": place, "readOnly": true}));
        let main = json!({"name": "main", "image": "skiff.local/hello:1", "command": ["/server", "/pki"],
            "volumeMounts": mounts.collect::<Value>()});
        let spec = json!({"containers": [main], "volumes": volumes.collect::<Value>()});
        let metadata = json!({"name": name, "labels": {"app": name}});
        self.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).to_string());
        self.run(&format!("kubectl expose pod {name} --port 443 --target-port 8443"));
    }
}
