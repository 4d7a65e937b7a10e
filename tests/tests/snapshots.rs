//! Going back to a snapshot.

use skiff_tests::Host;

const DATABASE: &str = "
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: db}, spec: {
  containers: [{name: db, image: 'skiff.local/hello:1', volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /scratch}]}],
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: tmp, emptyDir: {}}]}}
";

#[test]
fn a_restore_brings_back_objects_volumes_and_nodes_and_drops_what_came_later() {
    let host = Host::with_nodes(1);
    host.apply(DATABASE);
    host.run("kubectl wait pod/db --for condition=Ready --timeout 90s; kubectl create configmap early");
    host.run("kubectl exec db -- sh -c 'echo old >/data/f; echo too >/scratch/f; chown 7:8 /data/f; chmod 640 /data/f; ln -s /etc /data/link'");
    host.run("skiff snapshot save lesson");
    host.fails("skiff snapshot save lesson", "--force");
    assert_eq!(host.run("kubectl exec db -- cat /data/f; kubectl get pod db -o jsonpath='{..restartCount}'"), "old\n0");

    for _ in 0..2 {
        host.run("kubectl delete pod/db pvc/data configmap/early; kubectl run late --image skiff.local/hello:1; skiff node add");
        let seen = host.run("kubectl create configmap late -o jsonpath='{.metadata.resourceVersion}'");
        host.run("skiff snapshot restore lesson");

        let names = "kubectl get nodes,pods,configmaps -o name | xargs";
        assert_eq!(host.run(names), "node/node-1 pod/db configmap/early configmap/kube-root-ca.crt");
        let files = "kubectl exec db -- sh -c 'cat /data/f /scratch/f; stat -c %u:%g:%a /data/f; readlink /data/link'";
        host.until(files, "old\ntoo\n7:8:640\n/etc");
        let watch = format!(
            "kubectl get --raw '/api/v1/configmaps?watch=1&timeoutSeconds=5&resourceVersion={seen}' | jq .object.code"
        );
        assert_eq!(host.run(&watch), "410");
    }
    host.fails("skiff snapshot restore leson", "the nearest is lesson");
    host.fails("skiff snapshot save ../out", "letters, digits");
    assert_eq!(
        host.run("skiff snapshot save; skiff snapshot rm lesson; skiff snapshot list | cut -d ' ' -f 1"),
        "NAME\ndefault"
    );
}

#[test]
fn a_save_or_a_restore_that_is_killed_leaves_a_cluster_that_works() {
    let host = Host::with_nodes(1);
    host.run("kubectl run web --image skiff.local/hello:1; kubectl wait pod/web --for condition=Ready --timeout 90s");
    host.run("skiff snapshot save; kubectl create configmap late");
    host.write("cp", "#!/bin/sh\nkill -9 $PPID\n");
    host.run("install -D cp deadly/cp; ! PATH=$HOME/deadly:$PATH skiff snapshot save other");
    assert_eq!(host.run("kubectl exec web -- echo awake; skiff snapshot list | wc -l"), "awake\n2");

    host.run("! PATH=$HOME/deadly:$PATH skiff snapshot restore; kubectl get configmap late");

    // This one lives until the nodes' disks are gone.
    host.write("deadly/cp", "#!/bin/sh\ncase $* in */store) exec /bin/cp \"$@\"; esac; kill -9 $PPID\n");
    host.run("! PATH=$HOME/deadly:$PATH skiff snapshot restore");
    host.fails("skiff snapshot rm default", "finishes it");
    host.run("skiff up --nodes 2");
    host.until("kubectl exec web -- echo awake; kubectl get configmap late --ignore-not-found", "awake");
}

#[test]
fn a_damaged_snapshot_changes_nothing_and_a_damaged_store_can_be_restored() {
    let host = Host::with_control_plane();
    let spoil = |store: &str| host.run(&format!("echo junk >.local/share/skiff/clusters/default/{store}/objects.redb"));
    host.run("kubectl create configmap kept; skiff snapshot save good; skiff snapshot save bad");
    spoil("snapshots/bad/store");
    host.fails("skiff snapshot restore bad", "cannot read the snapshot");
    host.run("kubectl get configmap kept; skiff down");
    spoil("store");
    host.run("skiff snapshot restore good; kubectl get configmap kept");
}
