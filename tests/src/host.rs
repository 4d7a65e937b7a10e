//! A stand-in for a user's machine: a network with no uplink, and a scratch folder with `skiff` on its `PATH`.

use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::thread::move_into_link_name_space;
use serde_json::Value;
use tempfile::TempDir;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// The scratch folder is a tmpfs, which holds overlay layers even where /tmp cannot. The last line waits for the test.
const SET_UP: &str = r#"ip link set lo up; mount -t tmpfs -o mode=755 tmpfs "$1"; mount --make-rshared /
    mkdir "$1/bin"; touch "$1/bin/skiff"; mount --bind "$2" "$1/bin/skiff"; echo ready; exec cat"#;

/// Dropping it destroys its clusters.
pub struct Host {
    holder: Child,
    folder: TempDir,
}

impl Host {
    /// A host with no cluster yet.
    pub fn empty() -> Self {
        let folder = tempfile::Builder::new().prefix("skiff-test-").tempdir().unwrap();
        let skiff = std::env::current_exe().unwrap().parent().unwrap().with_file_name("skiff-under-test");
        let mut unshare = Command::new("unshare");
        unshare.args(["--net", "--mount", "sh", "-ec", SET_UP, "sh"]).arg(folder.path()).arg(skiff);
        let mut holder = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("unshare is installed");
        let ready = BufReader::new(holder.stdout.take().unwrap()).lines().next();
        assert!(ready.is_some(), "cannot make a test's namespaces: these tests need root and iproute2");
        Self { holder, folder }
    }

    /// With a control plane alone, which starts in a moment.
    pub fn with_control_plane() -> Self {
        Self::with_nodes(0)
    }

    /// With a cluster on containerd. Its nodes have `skiff.local/hello:1`, which holds all of busybox.
    pub fn with_nodes(nodes: usize) -> Self {
        let host = Self::empty();
        host.run(&format!("skiff up --offline --nodes {nodes}"));
        host
    }

    /// Runs the calling test again on a host, and gives true if it passed. In that run it gives false.
    pub fn has_rerun_this_test() -> bool {
        let is_outside = std::env::var_os("ON_HOST").is_none();
        if is_outside {
            assert!(Self::empty().run(&Self::this_test()).contains("1 passed"));
        }
        is_outside
    }

    /// The command that runs the calling test, and tells it that it is on a host.
    pub fn this_test() -> String {
        let (program, thread) = (std::env::current_exe().unwrap(), std::thread::current());
        format!("env ON_HOST=1 {} --exact {} --nocapture", program.display(), thread.name().unwrap())
    }

    /// Joins two hosts by a router, and by nothing else. They get 198.51.100.2 and 203.0.113.2.
    pub fn route_between(&self, ends: [&Self; 2]) {
        self.run("sysctl -qw net.ipv4.ip_forward=1");
        for (number, (end, network)) in ends.into_iter().zip(["198.51.100", "203.0.113"]).enumerate() {
            self.run(&format!(
                "ip link add to{number} type veth peer name lan netns {}
                ip address add {network}.1/24 dev to{number}; ip link set to{number} up",
                end.holder.id()
            ));
            end.run(&format!(
                "ip address add {network}.2/24 dev lan; ip link set lan up; ip route add default via {network}.1"
            ));
        }
    }

    /// Copies a file or folder of the repository into the folder in which scripts run.
    pub fn copy_in(&self, path: &str) {
        self.run(&format!("cp -r {}/../{path} .", env!("CARGO_MANIFEST_DIR")));
    }

    /// Runs a shell script that must succeed, and gives its output without the white space around it.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        match self.attempt(script) {
            Ok(output) => output,
            Err(error) => panic!("`{script}` failed:\n{error}"),
        }
    }

    /// Runs a script that must fail, and checks that it says `why`.
    #[track_caller]
    pub fn fails(&self, script: &str, why: &str) {
        match self.attempt(script) {
            Ok(output) => panic!("`{script}` should have failed, but printed:\n{output}"),
            Err(error) => assert!(error.contains(why), "`{script}` should have said {why:?}, but said:\n{error}"),
        }
    }

    /// Runs a script again and again, until its output is `wanted`.
    #[track_caller]
    pub fn until(&self, script: &str, wanted: &str) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let outcome = self.attempt(script);
            if outcome.as_deref() == Ok(wanted) {
                return;
            }
            assert!(Instant::now() < deadline, "`{script}` never printed {wanted:?}; its last outcome: {outcome:?}");
            std::thread::sleep(BETWEEN_LOOKS);
        }
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.run(script)).unwrap()
    }

    #[track_caller]
    pub fn apply(&self, manifest: &str) -> String {
        self.write("manifest.yaml", manifest);
        self.run("kubectl apply -f manifest.yaml")
    }

    /// The ID of a component's process, as `skiff status` gives it.
    pub fn pid(&self, component: &str, node: Option<&str>) -> Option<u64> {
        let status = self.json("skiff status -o json");
        let is_it = |process: &&Value| process["component"] == component && process["node"].as_str() == node;
        status["processes"].as_array()?.iter().find(is_it)?["pid"].as_u64()
    }

    /// Starts one program, which runs until the result is dropped.
    pub fn background(&self, command: &str) -> Background {
        Background(self.shell(&format!("exec {command}")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// Opens a socket, say, in this host's network.
    pub fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let network = std::fs::File::open(format!("/proc/{}/ns/net", self.holder.id())).unwrap();
        let enter = || move_into_link_name_space(network.as_fd(), None).map(|()| work());
        std::thread::scope(|scope| scope.spawn(enter).join().unwrap().unwrap())
    }

    /// Writes a file in the folder in which scripts run.
    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(file), content).unwrap();
    }

    /// How the test itself reaches a file in that folder.
    pub fn path(&self, file: &str) -> PathBuf {
        format!("/proc/{}/root{}/{file}", self.holder.id(), self.folder.path().display()).into()
    }

    /// A script's output, or all that it printed if it failed.
    pub fn attempt(&self, script: &str) -> Result<String, String> {
        let output = self.shell(script).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(text(&[output.stdout, output.stderr].concat()))
        }
    }

    fn shell(&self, script: &str) -> Command {
        let folder = self.folder.path();
        let path = format!("{}/bin:{}:/usr/sbin:/sbin", folder.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("nsenter");
        shell.args(["--net", "--mount", "--target", &self.holder.id().to_string()]);
        shell.args(["bash", "-e", "-o", "pipefail", "-c", &format!("cd; {script}")]).stdin(Stdio::null());
        shell.env_clear().env("HOME", folder).env("PATH", path);
        shell
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let clusters = "find . -name settings.json -path '*/clusters/*' -printf '%h\\n' | while read -r cluster; do";
        if std::thread::panicking() {
            let logs = self.attempt(&format!(r#"{clusters} tail -n 15 "$cluster"/logs/*; done"#));
            let objects = self.attempt("kubectl get pods,events -A -o wide --request-timeout 5s");
            [logs, objects].into_iter().for_each(|(Ok(text) | Err(text))| eprintln!("{text}"));
        }
        let destroy = r#"SKIFF_HOME=${cluster%/clusters/*} skiff destroy --name "${cluster##*/}" || touch undead"#;
        let outcome = self.attempt(&format!("{clusters} {destroy}; done || true; test ! -e undead"));
        let _ = self.holder.kill().and_then(|()| self.holder.wait());
        assert!(outcome.is_ok() || std::thread::panicking(), "cannot destroy a cluster: {outcome:?}");
    }
}

pub struct Background(Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
