//! What a cluster file and the options of `up` can set up.

use skiff_tests::{Host, images};

const FILE: &str = "
nodes:
  - name: web
    labels: {sort: real}
    folders:
      - {host: site, node: /skiff-test/site, readOnly: true}
      - {host: out, node: /opt/skiff-test-out}
  - {runtime: sim, count: 2, zone: far, taints: ['pretend:NoSchedule'], size: {cpu: 64}}
ports:
  - {host: 8001, port: 30080}
  - {host: 8002, to: web, port: 30080, address: 0.0.0.0}
images: [app.tar]
manifests: [objects]
";
const WEB: &str = "
{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}, spec: {
  containers: [{name: web, image: 'skiff.local/hello:1', command: [sh, -c, 'touch /site/new; echo written >/out/file; httpd -f -h /site'],
    volumeMounts: [{name: site, mountPath: /site}, {name: out, mountPath: /out}]}],
  volumes: [{name: site, hostPath: {path: /skiff-test/site}}, {name: out, hostPath: {path: /opt/skiff-test-out}}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, selector: {app: web}, ports: [{port: 80, nodePort: 30080}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {containers: [{name: app, image: 'app:1'}]}}
";
const CUSTOM: &str = "
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: boats.example.com}, spec: {group: example.com,
  scope: Cluster, names: {kind: Boat, plural: boats}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
---
{apiVersion: example.com/v1, kind: Boat, metadata: {name: dinghy}}
";

#[test]
fn a_file_gives_mixed_nodes_with_folders_ports_images_and_objects() {
    let host = Host::empty();
    host.run("mkdir -p lab/site lab/out lab/objects; echo from the host >lab/site/index.html");
    host.write("lab/lab.yaml", format!("\u{feff}{}", FILE.replace('\n', "\r\n")));
    host.write("lab/app.tar", images::docker("app:1", "loaded"));
    host.write("lab/objects/web.yaml", WEB);
    host.write("lab/objects/custom.yml", CUSTOM);
    host.run("skiff up -f lab/lab.yaml");

    assert_eq!(
        host.run("kubectl get boats -o name; kubectl get nodes -l sort=real -o name"),
        "boat.example.com/dinghy\nnode/web"
    );
    let far = r"kubectl get nodes -l topology.kubernetes.io/zone=far -o jsonpath='{..taints[*].key} {..capacity.cpu}'";
    assert_eq!(host.run(far), "pretend pretend 64 64");
    host.until("kubectl logs app; curl -s localhost:8001 127.0.0.2:8002", "loaded\nfrom the host\nfrom the host");
    assert_eq!(host.run("cat lab/out/file; ls lab/site"), "written\nindex.html");
    host.run("test ! -e /skiff-test; test ! -e /opt/skiff-test-out; ! curl -s 127.0.0.2:8001");

    let processes = "skiff status -o json | jq -c .processes";
    let before = host.run(processes);
    host.run("skiff up -f lab/lab.yaml");
    assert_eq!(host.run(processes), before);

    host.run("skiff down");
    let squatter = host.background("busybox httpd -f -p 8001");
    host.until("ss -Hltn | wc -l", "1");
    host.fails("skiff up", "ss -ltnp sport = 8001");
    host.fails("skiff doctor", "ss -ltnp sport = 8001");
    drop(squatter);
    host.fails("mv lab/site lab/moved; skiff up", "site, which is gone");
    host.run("ln -s moved lab/site; skiff up");
    host.until("curl -s localhost:8001", "from the host");
    assert_eq!(host.run("skiff destroy; cat lab/out/file"), "written");
}

#[test]
fn a_node_boots_again_whatever_has_changed_beside_the_place_of_a_shared_folder() {
    let host = Host::with_nodes(1);
    host.run("mkdir seed near near/a near/gone; touch seed/s near/b; ln -s $PWD/never near/c; skiff node add --folder seed:$PWD/near/seed");
    host.run("skiff node shell node-2 -- sh -c 'echo own >near/own'; skiff node stop node-2");
    host.run("rm -r near/*; ln -s b near/a; mkdir near/b; echo new >near/c; skiff node start node-2");
    let seen = "skiff node shell node-2 -- sh -c 'ls -F near; ls near/seed; cat near/c near/own' | xargs; ls near never 2>/dev/null | xargs || true";
    assert_eq!(host.run(seen), "a@ b/ c own seed/ s new own\nnear: a b c");
}

#[test]
fn a_file_with_a_bad_manifest_leaves_no_new_cluster_and_no_new_node() {
    let host = Host::empty();
    host.write("lab.yaml", "{nodes: [{count: 2}], manifests: [bad.yaml]}");
    host.fails("skiff up -f lab.yaml", "there is no manifest bad.yaml");
    host.write("bad.yaml", "kind: Nothing");
    host.fails("skiff up -f lab.yaml", "object 1 of bad.yaml");
    assert_eq!(host.run("skiff list -o json"), "[]");
    host.fails("skiff up --nodes 1; skiff up -f lab.yaml", "object 1 of bad.yaml");
    assert_eq!(
        host.run("kubectl get nodes -o name; ls .local/share/skiff/clusters/default/nodes"),
        "node/node-1\nnode-1"
    );
}

#[test]
fn a_loop_that_is_off_leaves_the_status_to_the_test_while_owners_are_still_collected() {
    let host = Host::empty();
    host.fails("skiff up --nodes 0 --loops-off replicasets", "the nearest is \"replicaset\"");
    host.run("skiff up --nodes 0 --loops-off replicaset,scheduler; kubectl create deployment web --image web");
    host.until("kubectl get replicasets -o name | wc -l", "1");
    host.run(r#"kubectl patch $(kubectl get rs -o name) --subresource status -p '{"status": {"replicas": 1, "readyReplicas": 1}}'"#);
    host.until("kubectl get deployment web -o jsonpath='{.status.readyReplicas}'", "1");
    assert_eq!((host.run("kubectl get pods -o name"), host.pid("scheduler", None)), (String::new(), None));
    host.run("kubectl delete deployment web");
    host.until("kubectl get replicasets -o name", "");

    host.fails("skiff up --loops-off nonsense", "no loop named");
    assert_eq!(host.run("skiff status | grep Off:"), "Off:      replicaset, scheduler");
    host.run("skiff up --loops-off ''; kubectl create deployment web --image web");
    host.until("kubectl get pods -o name | wc -l", "1");
}

#[test]
fn nodes_run_the_containerd_the_shim_and_the_runtime_that_were_chosen() {
    let host = Host::empty();
    for program in ["containerd", "containerd-shim-runc-v2"] {
        host.run(&format!("install -D $(which {program}) 'my build/{program}'"));
    }
    host.fails("skiff up --containerd nowhere/containerd", "there is no program");
    // Beside cgroup v1, crun refuses a v2 that has any controller. So it is shown a part that has none.
    let if_both = "cd /sys/fs/cgroup/unified 2>/dev/null || exit 0; part=${HOME##*/}/bare";
    host.run(&format!("{if_both}; mkdir -p $part; mount --bind $part ."));
    host.run("skiff up --nodes 1 --containerd 'my build/containerd' --oci-runtime crun");
    host.run("kubectl run web --image skiff.local/hello:1");
    host.until("kubectl logs web; kubectl exec web -- echo inside", "Hello from web\ninside");
    let programs =
        host.run("skiff node shell node-1 -- sh -c 'readlink /proc/[0-9]*/exe; true' | grep -c '/my build/'");
    assert_eq!(programs, "2");
    assert_eq!(
        host.run("skiff node shell node-1 -- crun --root /run/containerd/runc/k8s.io list | grep -c running"),
        "2"
    );
    host.run(&format!("skiff destroy; {if_both}; cd /; umount $OLDPWD; cd $OLDPWD; rmdir -p $part"));
}
