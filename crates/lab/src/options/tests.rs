use super::*;

fn up(before: Option<&Settings>, options: UpOptions) -> Result<Settings> {
    options.settings(&"lab".parse().unwrap(), before)
}

fn nodes(count: u16) -> UpOptions {
    UpOptions { nodes: Some(count), ..Default::default() }
}

fn from_file(before: Option<&Settings>, text: &str) -> Result<Settings, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("lab.yaml"), text).unwrap();
    let options = UpOptions { file: Some(folder.path().join("lab.yaml")), ..Default::default() };
    options.with_file().and_then(|options| up(before, options)).map_err(|error| format!("{error:#}"))
}

fn roster(settings: &Settings) -> Vec<String> {
    settings.nodes.iter().map(|node| format!("{} {} {}", node.name, node.runtime, node.number)).collect()
}

#[test]
fn a_bare_up_changes_nothing_but_ends_every_fault() {
    let first = up(None, UpOptions { runtime: Some(Runtime::Sim), offline: true, ..nodes(5) }).unwrap();
    let mut broken = first.clone();
    broken.nodes[1].state = State::Off;
    assert_eq!(up(Some(&broken), UpOptions::default()).unwrap(), first);
}

#[test]
fn a_cluster_can_gain_nodes_but_not_lose_them_and_fills_its_gaps_first() {
    let mut settings = up(None, nodes(3)).unwrap();
    assert!(up(Some(&settings), nodes(1)).unwrap_err().to_string().contains("skiff node rm --name lab"));
    settings.nodes.remove(0);
    let grown = up(Some(&settings), nodes(4)).unwrap();
    assert_eq!(roster(&grown)[2..], ["node-1 containerd 1", "node-4 containerd 4"]);
}

#[test]
fn the_runtime_is_settled_by_the_first_node() {
    let simulated = || UpOptions { runtime: Some(Runtime::Sim), ..nodes(1) };
    assert!(up(Some(&up(None, nodes(0)).unwrap()), simulated()).is_ok());
    assert!(up(Some(&up(None, nodes(1)).unwrap()), simulated()).is_err());
}

#[test]
fn a_file_names_its_nodes_by_their_place_in_it_and_numbers_each_sort_apart() {
    let text = "nodes: [{runtime: sim, count: 2}, {name: db}, {name: web, count: 2}, {}]";
    let settings = from_file(None, text).unwrap();
    let expected = [
        "node-1 sim 1",
        "node-2 sim 2",
        "db containerd 1",
        "web-1 containerd 2",
        "web-2 containerd 3",
        "node-3 containerd 4",
    ];
    assert_eq!(roster(&settings), expected);
    assert_eq!(
        roster(&from_file(None, "nodes: [{name: node-1}, {}]").unwrap()),
        roster(&from_file(None, "nodes: 2").unwrap())
    );
    assert_eq!(from_file(Some(&settings), text).unwrap(), settings);
    assert!(from_file(Some(&settings), "nodes: [{name: db, zone: east}]").unwrap_err().contains("node rm db"));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "nodes:\n- zone: east\n  labels: {rack: 7, spot: true, v: 1.10}\n  size: {cpu: 0.5}\noffline: true\n";
    let expected = from_file(None, clean).unwrap();
    assert_eq!(Vec::from_iter(expected.nodes[0].traits.labels.values()), ["7", "true", "east", "1.10"]);
    assert_eq!(expected.nodes[0].traits.size.get("cpu").milli(), 500);
    let json = r#"{"nodes": [{"zone": "east", "labels": {"rack": "7", "spot": "true", "v": "1.10"}, "size": {"cpu": "500m"}}],
	"offline": true}"#;
    let untidy = format!("\u{feff}# mine\n---\n---\n{clean}---\n# nothing\n").replace('\n', "\r\n");
    for text in [json, &format!("\u{feff}{json}"), &untidy] {
        assert_eq!(from_file(None, text).unwrap(), expected, "{text}");
    }
    assert_eq!(from_file(None, "# nothing yet\n").unwrap(), up(None, UpOptions::default()).unwrap());
}

#[test]
fn a_mistake_in_a_file_is_named_with_its_line_and_what_may_have_been_meant() {
    let mistakes = [
        ("offline: true\nnodse: []", "line 2", "the nearest is \"nodes\""),
        ("nodes:\n- count: 1\n  lables: {}", "line 3", "the nearest is \"labels\""),
        ("nodeLoss:\n  notice: 5", "line 2", "the nearest is \"noticeSeconds\""),
        ("nodeLoss:\n\n  noticeSeconds: 1", "line 3", "at least 5"),
        ("nodes:\n- runtime: simulated", "line 2", "the nearest is \"sim\""),
        ("nodes:\n- size:\n    cpu: 1\n    mem: 1Gi", "line 4", "the nearest is \"memory\""),
        ("nodes:\n- size:\n    cpu: lots", "line 3", "such as 2"),
        ("nodes:\n- zone: a\n  taints:\n  - a=b:NoSchedule\n  - a=b", "line 5", "KEY=VALUE:EFFECT"),
        ("nodes:\n- labels:\n    a: fine\n    b: not fine", "line 4", "not fine"),
        ("nodes:\n- count: 1\n  name: ../up", "line 3", "lowercase"),
        ("nodes:\n- folders:\n  - host: .\n    node: /var", "line 4", "does not need"),
        ("mirrors:\n  docker.io: mirror.example", "line 2", "must start with http"),
        ("offline: true\nnodes: many", "line 2", "a number of nodes"),
        ("nodes:\n- count: -1", "line 2", "whole number"),
        ("nodes:\n- labels:\n    kubernetes.io/hostname: x", "line 3", "itself"),
        ("ports:\n- host: 70000\n  port: 80", "line 2", ""),
    ];
    for (text, line, hint) in mistakes {
        let error = from_file(None, text).unwrap_err();
        assert!(error.contains(line) && error.contains(hint), "{text}\n{error}");
    }
    assert!(from_file(None, "offline: true\n---\noffline: false").unwrap_err().contains("2 clusters"));
    assert!(from_file(None, "ports: [{host: 1, port: 1, to: ingres}]").unwrap_err().contains("nearest is ingress"));
    assert!(from_file(None, "nodes: [{count: 60000, runtime: sim}]").unwrap_err().contains("at most"));
}
