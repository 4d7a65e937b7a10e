use std::os::unix::fs::{PermissionsExt, symlink};

use super::edit::{add, parse, remove};
use super::*;

const THEIRS: &str = "\
# Work clusters.
apiVersion: v1
clusters:
  # Careful!
  - name: prod   # the real one
    cluster: {server: 'https://prod.example', x-custom: [1, 2]}

contexts:
- context:
    cluster: prod
    user: me
  name: prod
current-context: \"\"
kind: Config
users:
- name: me
  user:
    exec:
      args:
      - --flag
      command: login
# The end.
";

fn ours(authority: &str) -> serde_json::Map<String, serde_json::Value> {
    let client = Credentials { certificate: "certificate ".repeat(50), key: "key".into() };
    parse(&render("skiff-lab", "127.0.0.1:1".parse().unwrap(), authority, &client).unwrap()).unwrap()
}

#[test]
fn adding_and_removing_a_context_gives_back_the_same_bytes() {
    for theirs in [THEIRS.to_owned(), format!("\u{feff}---\n{THEIRS}---\n").replace('\n', "\r\n")] {
        let added = add(&theirs, &ours("ca")).unwrap();
        let config = parse(&added).unwrap();
        assert_eq!(config["current-context"], "skiff-lab");
        assert_eq!(config["users"][1], ours("ca")["users"][0]);
        assert_eq!(remove(&added, &ours("ca")).unwrap(), theirs);
    }
}

#[test]
fn a_file_with_nothing_in_it_becomes_a_whole_kubeconfig() {
    for theirs in ["", "# Nothing yet.\n", "---\n", "apiVersion: v1\nkind: Config\nclusters: null\nusers: []\n"] {
        assert_eq!(parse(&add(theirs, &ours("ca")).unwrap()).unwrap(), ours("ca"), "{theirs:?}");
    }
}

#[test]
fn a_file_in_json_keeps_its_data() {
    let theirs = serde_json::to_string_pretty(&parse(THEIRS).unwrap()).unwrap();
    let removed = remove(&add(&theirs, &ours("ca")).unwrap(), &ours("ca")).unwrap();
    assert_eq!(parse(&removed).unwrap(), parse(THEIRS).unwrap());
}

#[test]
fn a_second_up_keeps_the_namespace_that_the_user_chose() {
    let chosen =
        add(THEIRS, &ours("ca")).unwrap().replace("    user: skiff-lab", "    namespace: shop\n    user: skiff-lab");
    assert!(chosen.contains("shop"));
    assert_eq!(add(&chosen, &ours("ca")).unwrap(), chosen);
}

#[test]
fn a_context_that_another_cluster_took_over_is_not_removed() {
    let taken_over = add(&add(THEIRS, &ours("first")).unwrap(), &ours("second")).unwrap();
    assert!(taken_over.contains("# Careful!"));
    assert_eq!(remove(&taken_over, &ours("first")).unwrap(), taken_over);
}

#[test]
fn a_file_that_is_no_kubeconfig_is_refused() {
    for theirs in ["just text", "clusters: 3", "a: 1\n---\nb: 2\n", "a: [unclosed"] {
        assert!(add(theirs, &ours("ca")).is_err(), "{theirs:?}");
    }
}

#[test]
fn rewriting_keeps_a_link_and_the_mode() {
    let folder = tempfile::tempdir().unwrap();
    let (real, link) = (folder.path().join("real"), folder.path().join("link"));
    fs::write(&real, "old").unwrap();
    fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();

    rewrite(&link, |old| Ok(format!("{old} and new"))).unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(&real).unwrap(), "old and new");
    assert_eq!(real.metadata().unwrap().mode() & 0o777, 0o640);
}
