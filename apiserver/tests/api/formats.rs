//! YAML, protobuf, tables and metadata alone.

use serde_json::json;
use skiff_schema::{builtin, protobuf, text};

use crate::client::*;

#[tokio::test(start_paused = true)]
async fn one_object_is_stored_as_the_same_bytes_whatever_it_came_as() {
    let object = with(deployment("web"), json!({"spec": {"replicas": 0, "paused": false}}));
    let mut stored = Vec::new();
    for (media_type, body) in [
        ("application/json", object.to_string().into_bytes()),
        ("application/yaml", text::to_yaml(&object).into_bytes()),
        (protobuf::MEDIA_TYPE, protobuf::encode(&object, &builtin("io.k8s.api.apps.v1.Deployment"))),
    ] {
        let reply = Api::start().await.send("POST", DEPLOYMENTS, &[("content-type", media_type)], body).await;
        assert_eq!((reply.code, &reply.json["spec"]["replicas"]), (201, &json!(0)));
        stored.push(reply.bytes);
    }
    assert!(stored.iter().all(|bytes| *bytes == stored[0]));
}

#[tokio::test]
async fn a_list_comes_in_the_first_format_that_can_be_given() {
    let api = Api::start().await;
    let stored = api.create(MAPS, with(named("a"), json!({"data": {"k": "v"}}))).await;
    let ask = async |accept| api.send("GET", MAPS, &[("accept", accept)], "").await;

    assert_eq!(text::from_yaml(&ask("text/html, application/yaml").await.bytes).unwrap().value["items"][0], stored);
    let schema = skiff_schema::Struct::list_of(&builtin("io.k8s.api.core.v1.ConfigMap"));
    assert_eq!(
        protobuf::decode(&ask(protobuf::MEDIA_TYPE).await.bytes, &schema).unwrap()["items"][0]["data"],
        stored["data"]
    );
    let partial = ask("application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").await.json;
    assert_eq!(
        partial["items"][0],
        json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": stored["metadata"]})
    );
    assert_eq!(ask("text/html").await.code, 406);
}

#[tokio::test]
async fn a_list_of_many_batches_is_the_same_in_every_format() {
    let (api, mut stored) = (Api::start().await, Vec::new());
    let schema = skiff_schema::Struct::list_of(&builtin("io.k8s.api.core.v1.ConfigMap"));
    for count in [0, 1, 12] {
        while stored.len() < count {
            let data = json!({"text": format!("two\n  lines {}\n\n", "x".repeat(30_000))});
            stored
                .push(api.create(MAPS, with(named(&format!("map-{:02}", stored.len())), json!({"data": data}))).await);
        }
        let ask = async |query, accept| api.send("GET", &format!("{MAPS}{query}"), &[("accept", accept)], "").await;
        let list = ask("", "application/json").await.json;
        assert_eq!(list["items"], json!(stored));
        assert_eq!(ask("?pretty=true", "application/json").await.json, list);
        assert_eq!(text::from_yaml(&ask("", "application/yaml").await.bytes).unwrap().value, list);
        let decoded = protobuf::decode(&ask("", protobuf::MEDIA_TYPE).await.bytes, &schema).unwrap();
        let table = ask("", "application/json;as=Table;g=meta.k8s.io;v=v1").await.json;
        for (index, object) in stored.iter().enumerate() {
            assert_eq!(decoded["items"][index]["data"], object["data"]);
            assert_eq!(table["rows"][index]["object"]["metadata"], object["metadata"]);
        }
    }
}

#[tokio::test]
async fn a_list_in_protobuf_that_is_too_long_to_keep_is_whole() {
    let (api, filler) = (Api::start().await, "x".repeat(1_000_000));
    for number in 0..70 {
        api.create(MAPS, with(named(&format!("{number:02}")), json!({"data": {"k": filler}}))).await;
    }
    let schema = skiff_schema::Struct::list_of(&builtin("io.k8s.api.core.v1.ConfigMap"));
    let list =
        protobuf::decode(&api.send("GET", MAPS, &[("accept", protobuf::MEDIA_TYPE)], "").await.bytes, &schema).unwrap();
    let names = list["items"].as_array().unwrap().iter().map(|item| item["metadata"]["name"].as_str().unwrap().parse());
    assert!(names.eq((0..70).map(Ok)));
}

#[tokio::test(start_paused = true)]
async fn a_pods_row_sums_up_its_containers() {
    let api = Api::start().await;
    api.create(PODS, pod("a")).await;
    let container = json!({"name": "main", "restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1, "finishedAt": "2025-01-01T11:59:50Z"}}});
    api.merge(&format!("{PODS}/a/status"), json!({"status": {"podIP": "10.0.0.2", "containerStatuses": [container]}}))
        .await;
    let table = api.send("GET", PODS, &[("accept", "application/json;as=Table;g=meta.k8s.io;v=v1")], "").await.json;
    let cells = json!(["a", "0/1", "CrashLoopBackOff", "3 (10s ago)", "0s", "10.0.0.2", "<none>", "<none>", "<none>"]);
    assert_eq!(table["rows"][0]["cells"], cells);
}

#[tokio::test]
async fn a_question_has_no_table() {
    let (api, path) = (Api::start().await, "/apis/authentication.k8s.io/v1/selfsubjectreviews");
    let ask = async |accept| api.send("POST", path, &[("accept", accept)], "{}").await.code;
    assert_eq!(ask("application/json;as=Table;v=v1;g=meta.k8s.io").await, 406);
    assert_eq!(ask("application/json;as=Table;v=v1;g=meta.k8s.io, application/json").await, 201);
}
