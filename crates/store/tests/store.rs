//! The store's promises: compare-and-swap, durability, pages at one revision, and watches that miss nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use skiff_store::{
    Encoded, Error, EventKind, FieldTest, Key, Notice, Object, Revision, Selection, Start, Store, Watch,
};

fn key(name: &str) -> Key {
    Key::new("pods", "default", name)
}

fn pod(name: &str, colour: &str) -> Encoded {
    let metadata = json!({"name": name, "namespace": "default", "labels": {"colour": colour}});
    Encoded::of(&json!({"metadata": metadata, "spec": {"nodeName": colour}, "status": {"phase": colour}}))
}

fn pods() -> Selection {
    Selection { collection: "pods".into(), ..Selection::default() }
}

async fn set(store: &Store, name: &str, colour: &str) -> Arc<Object> {
    let expected = store.get(&key(name)).map(|object| object.revision);
    store.put(key(name), expected, pod(name, colour)).await.unwrap()
}

fn revisions(objects: &[Arc<Object>]) -> BTreeMap<Key, Revision> {
    objects.iter().map(|object| (object.key.clone(), object.revision)).collect()
}

#[tokio::test]
async fn an_object_shows_its_revision() {
    let object = set(&Store::volatile(), "a", "red").await;
    let shown: Value = object.decode().unwrap();
    assert_eq!(shown["metadata"]["resourceVersion"], "2");
}

#[tokio::test]
async fn the_parts_of_an_object_are_found_again_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let managers = json!([{"fieldsV1": {"f:metadata": {"f:name": {}}}}]);
    for (name, uid) in [("last", json!({})), ("not-last", json!({"uid": "é\""}))] {
        let mut pod = json!({"a": {"metadata": {"name": 1}}, "metadata": uid, "spec": {"nodeName": "n"}});
        (pod["metadata"]["name"], pod["metadata"]["managedFields"]) = (name.into(), managers.clone());
        let written = Store::open(folder.path()).unwrap().put(key(name), None, Encoded::of(&pod)).await.unwrap();

        let object = Store::open(folder.path()).unwrap().get(&key(name)).unwrap();
        let parse = |json: Vec<u8>| serde_json::from_slice::<Value>(&json).unwrap();
        pod["metadata"]["resourceVersion"] = written.revision.to_string().into();
        assert_eq!([parse(object.json()), parse(object.metadata_json())], [pod.clone(), pod["metadata"].clone()]);
        pod["metadata"]["managedFields"] = json!([]);
        assert_eq!(parse(object.lean_json()), pod);
    }
}

#[test]
fn a_folder_that_has_lost_its_objects_is_not_opened_empty() {
    let folder = tempfile::tempdir().unwrap();
    drop(Store::open(folder.path()).unwrap());
    std::fs::write(folder.path().join("objects.redb"), "").unwrap();
    assert!(matches!(Store::open(folder.path()), Err(Error::Failed(_))));
}

#[tokio::test]
async fn of_many_writers_with_one_expectation_one_wins() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let expected = Some(set(&store, "a", "red").await.revision);
    let mut writers = tokio::task::JoinSet::new();
    for _ in 0..50 {
        let store = store.clone();
        writers.spawn(async move { store.put(key("a"), expected, pod("a", "blue")).await });
    }
    let outcomes = writers.join_all().await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert_eq!(outcomes.iter().filter(|outcome| matches!(outcome, Err(Error::Conflict))).count(), 49);
}

#[tokio::test]
async fn a_reopened_store_has_its_objects_and_reuses_no_revision() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let kept = set(&store, "kept", "red").await;
    let gone = set(&store, "gone", "red").await;
    let removal = store.remove(key("gone"), gone.revision).await.unwrap().revision;
    drop(store);

    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.get(&key("kept")).unwrap().json(), kept.json());
    assert!(store.get(&key("gone")).is_none());
    assert!(matches!(store.watch(pods(), Start::After(kept.revision)), Err(Error::HistoryGone { .. })));
    assert_eq!(set(&store, "new", "red").await.revision, Revision(removal.0 + 1));
}

#[test]
fn a_folder_in_use_or_of_another_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    assert!(matches!(Store::open(folder.path()), Err(Error::InUse(_))));
    drop(store);
    std::fs::write(folder.path().join("format"), "99\n").unwrap();
    assert!(matches!(Store::open(folder.path()), Err(Error::Format { found, .. }) if found == "99"));
}

#[tokio::test(start_paused = true)]
async fn old_history_is_gone_but_only_for_the_kind_that_changed() {
    let store = Store::volatile();
    set(&store, "a", "red").await;
    tokio::time::advance(Duration::from_secs(301)).await;
    set(&store, "a", "blue").await;
    assert!(matches!(store.watch(pods(), Start::After(Revision::FIRST)), Err(Error::HistoryGone { .. })));
    let nodes = Selection { collection: "nodes".into(), ..Selection::default() };
    assert!(store.watch(nodes, Start::After(Revision::FIRST)).is_ok());
}

#[tokio::test]
async fn a_slow_watcher_is_dropped_and_can_catch_up() {
    let store = Store::volatile();
    let mut watch = store.watch(pods(), Start::Now).unwrap();
    for _ in 0..17_000 {
        set(&store, "a", "red").await;
    }
    assert!(watch.next().await.is_none());
    let mut again = store.watch(pods(), Start::After(Revision::FIRST)).unwrap();
    assert_eq!(std::iter::from_fn(|| again.try_next()).count(), 17_000);
}

#[tokio::test]
async fn a_bookmark_comes_after_the_changes_it_covers() {
    let store = Store::volatile();
    let mut watch = store.watch(pods(), Start::Now).unwrap();
    let written = set(&store, "a", "red").await.revision;
    watch.bookmarker().request();
    assert!(matches!(watch.try_next(), Some(Notice::Event(_))));
    assert!(matches!(watch.try_next(), Some(Notice::Bookmark(revision)) if revision == written));
}

/// Each way to select the red pods, and one that selects all.
fn selections() -> Vec<(Selection, Option<&'static str>)> {
    let field = |pointer: &str| FieldTest { pointer: pointer.into(), unset: "", value: "red".into(), equal: true };
    vec![
        (pods(), None),
        (Selection { namespace: Some("default".into()), labels: "colour=red".parse().unwrap(), ..pods() }, Some("red")),
        (Selection { labels: "colour notin (blue)".parse().unwrap(), ..pods() }, Some("red")),
        (Selection { fields: vec![field("/spec/nodeName")], ..pods() }, Some("red")),
        (Selection { fields: vec![field("/status/phase")], ..pods() }, Some("red")),
    ]
}

async fn churn(store: &Store, random: &mut fastrand::Rng, writes: usize) {
    for _ in 0..writes {
        let name = format!("pod-{}", random.u8(..20));
        match store.get(&key(&name)).filter(|_| random.u8(..4) == 0) {
            Some(object) => store.remove(key(&name), object.revision).await.unwrap(),
            None => set(store, &name, if random.bool() { "red" } else { "blue" }).await,
        };
    }
}

fn truth(store: &Store, colour: Option<&str>) -> BTreeMap<Key, Revision> {
    let all = (0..20).filter_map(|number| store.get(&key(&format!("pod-{number}"))));
    revisions(&all.filter(|object| colour.is_none() || object.label("colour") == colour).collect::<Vec<_>>())
}

#[tokio::test]
async fn pages_show_one_revision_whatever_is_written_between_them() {
    for seed in 0..20 {
        for (selection, colour) in selections() {
            let (store, mut random) = (Store::volatile(), fastrand::Rng::with_seed(seed));
            churn(&store, &mut random, 40).await;
            let expected = truth(&store, colour);
            let (mut listed, mut position) = (Vec::new(), None);
            loop {
                let page = store.list(&selection, position.as_ref(), Some(3)).unwrap();
                listed.extend(page.objects);
                position = page.next;
                let Some(position) = &position else { break };
                assert_eq!(position.remaining, colour.is_none().then(|| expected.len() - listed.len()));
                churn(&store, &mut random, 5).await;
            }
            assert!(listed.is_sorted_by(|a, b| a.key < b.key), "seed {seed}");
            assert_eq!(revisions(&listed), expected, "seed {seed}");
        }
    }
}

fn follow(watch: &mut Watch, mut seen: BTreeMap<Key, Revision>) -> BTreeMap<Key, Revision> {
    while let Some(notice) = watch.try_next() {
        let Notice::Event(event) = notice else { continue };
        let before = match event.kind {
            EventKind::Deleted => seen.remove(&event.object.key),
            _ => seen.insert(event.object.key.clone(), event.object.revision),
        };
        assert_eq!(before.is_none(), event.kind == EventKind::Added);
        assert!(before < Some(event.object.revision));
    }
    seen
}

#[tokio::test]
async fn a_watcher_ends_up_with_the_present_state_wherever_it_starts() {
    for seed in 0..20 {
        for (selection, colour) in selections() {
            let (store, mut random) = (Store::volatile(), fastrand::Rng::with_seed(seed));
            churn(&store, &mut random, 30).await;
            let (listed, revision) = (truth(&store, colour), store.revision());
            churn(&store, &mut random, 30).await;
            let mut resumed = store.watch(selection.clone(), Start::After(revision)).unwrap();
            let mut fresh = store.watch(selection, Start::WithState).unwrap();
            churn(&store, &mut random, 30).await;
            assert_eq!(follow(&mut resumed, listed), truth(&store, colour), "seed {seed}");
            assert_eq!(follow(&mut fresh, BTreeMap::new()), truth(&store, colour), "seed {seed}");
        }
    }
}
