//! skiff away from its source: from a package, as separate services, and inside a container.

use skiff_tests::Host;

/// Those that are named after the host's folder.
const REMOVE_CGROUPS: &str = r#"find /sys/fs/cgroup -depth -type d -path "*/${HOME##*/}*" -delete"#;

#[test]
fn the_package_runs_the_demo_and_has_its_manual_and_completions() {
    let host = Host::empty();
    ["scripts", "packaging", "examples", "docs", "README.md", "LICENSE", "Cargo.toml"]
        .into_iter()
        .for_each(|it| host.copy_in(it));
    // Nothing is built here, but the script would install Rust if it found none in this home.
    host.write("rustc", format!("#!/bin/sh\necho rustc {}\n", env!("CARGO_PKG_RUST_VERSION")));
    let package = host.run("install rustc bin; scripts/deb bin/skiff");
    host.run(&format!("dpkg-deb --extract {package} installed; rm -r examples; dpkg-deb --field {package} Depends | grep -q 'libc6.*containerd'"));
    host.run("PATH=$HOME/installed/usr/bin:$PATH; skiff up; skiff apply -f installed/usr/share/doc/skiff/examples/hello.yaml");
    host.until("skiff get deployment hello | grep -o 3/3", "3/3");

    assert!(host.run("zcat installed/usr/share/man/man1/skiff-node-partition.1.gz").contains("Its containers run on"));
    let complete = "COMP_WORDS=(skiff node pa); COMP_CWORD=2; _skiff skiff pa node; echo $COMPREPLY";
    assert_eq!(host.run(&format!(". installed/usr/share/bash-completion/completions/skiff; {complete}")), "partition");
}

#[test]
fn colour_is_for_a_terminal_that_wants_it() {
    let host = Host::empty();
    let is_coloured = |command: &str| host.run(&format!("{command} || true")).contains("\x1b[3");
    let on_terminal = "TERM=xterm script -qec 'skiff up --nodes 0; skiff restart nothing' /dev/null";
    assert!(is_coloured(on_terminal) && !is_coloured(&format!("NO_COLOR=1 {on_terminal}")));
    assert!(!host.run("TERM=xterm skiff up 2>&1; skiff doctor").contains(['\x1b', '\r']));
}

/// The commands are those of the unit files, and the paths the real ones, which only this host sees replaced.
#[test]
fn the_components_run_by_hand_against_the_machines_own_containerd() {
    let host = Host::empty();
    host.copy_in("packaging");
    host.write("hello.tar", skiff_tests::images::docker("hello:1", "by hand"));
    host.run(
        "for folder in etc var/lib; do mkdir -p own/$folder/{upper,work}
            mount -t overlay overlay -o lowerdir=/$folder,upperdir=own/$folder/upper,workdir=own/$folder/work /$folder; done
        mount -t tmpfs tmpfs /run; mkdir -p /var/lib/containerd /etc/cni/net.d own/containerd; mount --bind own/containerd /var/lib/containerd
        ip link add lan type veth peer far; ip address add 192.0.2.10/24 dev lan; ip link set lan up; ip link set far up; ip route add default via 192.0.2.1
        rm -rf /etc/cni/net.d/* /etc/skiff /var/lib/skiff; skiff prepare --address 192.0.2.10; cp /etc/skiff/10-skiff.conflist /etc/cni/net.d",
    );
    // With no registry in reach, the sandbox's image is one that sleeps.
    let cri = "sandbox_image = 'docker.io/library/hello:1'\nrestrict_oom_score_adj = true\ndisable_apparmor = true\ncni.bin_dir = '/usr/lib/cni'";
    host.write("containerd.toml", format!("version = 2\ndisabled_plugins = ['io.containerd.internal.v1.opt']\n[plugins.'io.containerd.grpc.v1.cri']\n{cri}"));
    host.write(
        "boot",
        r#"set -a; . /etc/skiff/environment; containerd --config containerd.toml &
        for unit in packaging/systemd/*; do
            sed -e ':a; /\\$/ { N; s/\\\n//; ba }' $unit | sed -n "s|^ExecStart[a-zA-Z]*=\(/usr/bin/\)\?||p" | sed "s|^skiff agent|& --cgroup-parent /${HOME##*/}|" | sh -e &
        done; wait"#,
    );
    let machine = host.background("unshare --pid --fork --kill-child --mount-proc bash boot >log 2>&1");
    host.until("ctr -n k8s.io images import hello.tar >/dev/null", "");
    host.run("install -D /etc/skiff/kubeconfig .kube/config");
    host.until("kubectl get nodes --no-headers | grep -cw Ready", "1");
    host.run("kubectl run web --image hello:1 -- /busybox sh -c 'echo served >index.html; /busybox httpd -f'; kubectl expose pod web --port 80");
    host.until("kubectl exec web -- /busybox timeout 3 /busybox wget -qO- web", "served");
    host.run("kubectl delete pod web --now");
    drop(machine);
    host.until(REMOVE_CGROUPS, "");
}

/// As in a CI service: the root is an overlay, there is no volume, and no init that reaps.
#[test]
fn a_cluster_runs_inside_a_privileged_container() {
    let host = Host::empty();
    host.write(
        "job",
        "export HOME=/root; skiff doctor; skiff up --nodes 2; kubectl create deployment web --image skiff.local/hello:1 --replicas 2
        kubectl rollout status deployment/web --timeout 90s; kubectl logs -l app=web; skiff node stop node-1; skiff destroy",
    );
    let output = host.run(
        "mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/lib; mkdir -p root/{upper,work,all}
        mount -t overlay overlay -o lowerdir=/,upperdir=root/upper,workdir=root/work root/all
        podman --cgroup-manager cgroupfs --runtime runc run --rm --privileged --network none --cgroup-parent /${HOME##*/} --ulimit nofile=1024:1024 --ulimit nproc=4096:4096 \
            -v $HOME/bin/skiff:/usr/local/bin/skiff -v $(realpath $(which kubectl)):/usr/local/bin/kubectl -v $HOME/job:/job \
            --rootfs $HOME/root/all bash -e /job 2>&1",
    );
    host.until(REMOVE_CGROUPS, "");
    assert!(output.contains("gets a copy of its image") && output.matches("Hello from web").count() == 2, "{output}");
}
