//! What a schema does to the objects of its kind.

use super::*;

#[tokio::test]
async fn unknown_fields_and_nulls_are_pruned_and_defaults_filled_in_on_writes_and_reads() {
    let text = json!({"type": "string"});
    let inner = with(anything(), json!({"type": "object", "x-kubernetes-embedded-resource": true}));
    let fields = json!({"plain": text, "free": anything(), "inner": inner, "none": with(text.clone(), json!({"nullable": true}))});
    let api = serving(object(fields.clone())).await;
    let inner = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {}, "any": 1});
    let sent = json!({"plain": null, "none": null, "typo": 1, "free": {"a": 1.0}, "inner": with(inner.clone(), json!({"metadata": {"b": 1}}))});
    let reply = api.post(WIDGETS, widget("a", sent)).await;
    assert_eq!(reply.json["spec"], json!({"none": null, "free": {"a": 1}, "inner": inner}));
    assert_eq!(reply.warnings().len(), 2);

    let mut events = api.watch(&format!("{WIDGETS}?watch=true&resourceVersion={}", version(&reply.json))).await;
    redefine(&api, json!([served("v1", object(json!({"plain": with(text, json!({"default": "new"}))})))])).await;
    assert_eq!(api.get(WIDGETS).await.json["items"][0]["spec"], json!({"plain": "new"}));
    assert_eq!(events.next().await, None, "the watch would go on with the old schema");
}

#[tokio::test]
async fn each_keyword_refuses_what_it_should_and_only_that() {
    let api = serving(anything()).await;
    let mut cases = vec![
        (json!({"type": "integer"}), json!(2), json!(2.5)),
        (json!({"x-kubernetes-int-or-string": true}), json!("5%"), json!(true)),
        (json!({"type": "string", "enum": ["a"]}), json!("a"), json!("b")),
        (json!({"type": "string", "maxLength": 1}), json!("é"), json!("ab")),
        (json!({"type": "string", "pattern": "^a"}), json!("ab"), json!("ba")),
        (json!({"type": "number", "minimum": 1, "exclusiveMinimum": true}), json!(1.5), json!(1)),
        (json!({"type": "number", "multipleOf": 0.1}), json!(0.3), json!(0.35)),
        (json!({"type": "array", "items": anything(), "x-kubernetes-list-type": "set"}), json!([1, 2]), json!([1, 1])),
        (with(anything(), json!({"maxProperties": 1})), json!({"a": 1}), json!({"a": 1, "b": 2})),
        (
            with(anything(), json!({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]})),
            json!({"a": 1}),
            json!({"a": 1, "b": 2}),
        ),
        (with(anything(), json!({"not": {"required": ["b"]}})), json!({"a": 1}), json!({"b": 2})),
    ];
    let formats = [
        ("date-time", "2025-01-31T12:00:00.5+01:00", "2025-02-31T12:00:00Z"),
        ("duration", "1h30m", "soon"),
        ("hostname", "a-b.example", "-a.example"),
        ("isbn", "0-8044-2957-X", "978-0306406158"),
        ("creditcard", "4111 1111 1111 1111", "4111 1111 1111 1112"),
        ("uuid4", "7c9e6679-7425-40de-944b-e07fc1f90ae7", "7c9e6679-7425-10de-944b-e07fc1f90ae7"),
    ];
    cases.extend(formats.map(|(name, good, bad)| (json!({"type": "string", "format": name}), good.into(), bad.into())));
    for (schema, good, bad) in cases {
        redefine(&api, json!([served("v1", schema.clone())])).await;
        let code = async |spec| api.post(&format!("{WIDGETS}?dryRun=All"), widget("a", spec)).await.code;
        assert_eq!((code(good).await, code(bad).await), (201, 422), "{schema}");
    }
}

#[tokio::test]
async fn a_rule_reports_where_and_how_it_says() {
    let rules = json!([
        {"rule": "self.max__dash__size >= 1", "messageExpression": "'%d is too few'.format([self.max__dash__size])", "fieldPath": ".max-size", "reason": "FieldValueForbidden"},
        {"rule": "oldSelf.hasValue() || self.wait < duration('1h')", "optionalOldSelf": true, "message": "start briefly"},
        {"rule": "self.wait >= oldSelf.wait", "message": "only longer"},
    ]);
    let fields = json!({"max-size": {"type": "integer"}, "wait": {"type": "string", "format": "duration"}});
    let api = serving(with(object(fields), json!({"x-kubernetes-validations": rules}))).await;
    let reply = api.post(WIDGETS, widget("a", json!({"max-size": 0, "wait": "2h"}))).await;
    assert_eq!(reply.invalid_fields(), ["spec.max-size", "spec"]);
    assert_eq!(reply.json["details"]["causes"][0]["message"], "Forbidden: 0 is too few");

    api.create(WIDGETS, widget("a", json!({"max-size": 1, "wait": "10m"}))).await;
    assert_eq!(api.merge(WIDGET, json!({"spec": {"wait": "2h"}})).await.code, 200);
    assert_eq!(api.merge(WIDGET, json!({"spec": {"wait": "90m"}})).await.invalid_fields(), ["spec"]);
}

#[tokio::test]
async fn a_stricter_schema_minds_only_what_an_update_changes() {
    let api = serving(anything()).await;
    api.create(WIDGETS, widget("a", json!([{"name": "old", "size": -1}]))).await;
    let size = json!({"type": "integer", "x-kubernetes-validations": [{"rule": "self > 0"}]});
    let item =
        with(object(json!({"name": {"type": "string", "maxLength": 1}, "size": size})), json!({"required": ["name"]}));
    let list = json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
    redefine(&api, json!([served("v1", list)])).await;
    let sizes = |new, old| json!({"spec": [{"name": "n", "size": new}, {"name": "old", "size": old}]});
    assert_eq!(api.merge(WIDGET, sizes(1, -1)).await.code, 200);
    assert_eq!(api.merge(WIDGET, sizes(1, -2)).await.invalid_fields(), ["spec[1].size"]);
}

#[tokio::test]
async fn a_rule_that_passed_the_estimate_is_still_stopped_when_it_runs_long() {
    let rule = json!([{"rule": "self.replace('a', self).size() > 0"}]);
    let api = serving(json!({"type": "string", "x-kubernetes-validations": rule})).await;
    let reply = api.post(WIDGETS, widget("a", "a".repeat(100_000).into())).await;
    assert!(reply.json["message"].as_str().unwrap().contains("call cost exceeds limit"), "{}", reply.json);
}

#[tokio::test]
async fn status_scale_columns_and_field_selectors_follow_the_definition() {
    let api = serving(anything()).await;
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size", "labelSelectorPath": ".status.pods"});
    let more = json!({"subresources": {"status": {}, "scale": scale}, "selectableFields": [{"jsonPath": ".spec.size"}],
        "additionalPrinterColumns": [{"name": "Size", "type": "integer", "jsonPath": ".spec.size"}]});
    redefine(&api, json!([with(served("v1", object(json!({"size": {"type": "integer", "default": 1}}))), more)])).await;
    let made = api.create(WIDGETS, with(widget("a", json!({})), json!({"status": {"size": 9}}))).await;
    assert_eq!(made.get("status"), None);
    let mut events = api.watch(&format!("{WIDGETS}?watch=true&fieldSelector=spec.size=3")).await;

    api.merge(&format!("{WIDGET}/status"), json!({"spec": {"size": 7}, "status": {"size": 2, "pods": "a=b"}})).await;
    let scale = api.merge(&format!("{WIDGET}/scale"), json!({"spec": {"replicas": 3}})).await.json;
    assert_eq!(scale["status"], json!({"replicas": 2, "selector": "a=b"}));
    let table = api.send("GET", WIDGET, &[("accept", "application/json;as=Table;g=meta.k8s.io;v=v1")], "").await.json;
    assert_eq!(table["rows"][0]["cells"], json!(["a", 3]));
    assert_eq!(table["rows"][0]["object"]["metadata"]["generation"], 2);

    api.delete(&format!("{WIDGETS}?fieldSelector=spec.size=1")).await;
    api.merge(WIDGET, json!({"spec": {"size": 4}})).await;
    assert_eq!([events.next_summary().await, events.next_summary().await], ["ADDED a", "DELETED a"]);
    assert_eq!(api.get(&format!("{WIDGETS}?fieldSelector=spec.size=4")).await.names(), ["a"]);
}

#[tokio::test]
async fn an_apply_merges_lists_and_maps_by_their_types() {
    let set = json!({"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"});
    let whole = with(anything(), json!({"type": "object", "x-kubernetes-map-type": "atomic"}));
    let api = serving(object(json!({"set": set, "free": anything(), "whole": whole}))).await;
    let send = async |manager, spec| apply(&api, WIDGET, manager, widget("a", spec)).await;
    send("one", json!({"set": ["a", "both"], "free": {"a": {"b": 1}}, "whole": {"a": 1}})).await;
    assert_eq!(send("two", json!({"whole": {"b": 1}})).await.json["details"]["causes"][0]["field"], ".spec.whole");
    assert_eq!(send("two", json!({"set": ["b", "b"]})).await.code, 400);
    send("two", json!({"set": ["both", "b"], "free": {"a": {"c": 2}}})).await;
    assert_eq!(send("one", json!({})).await.json["spec"], json!({"set": ["both", "b"], "free": {"a": {"c": 2}}}));
}

#[tokio::test]
async fn only_metadata_is_to_be_had_as_protobuf_and_there_is_no_strategic_patch() {
    let api = serving(anything()).await;
    api.create(WIDGETS, widget("a", json!({}))).await;
    let code = async |view: &str| {
        api.send("GET", WIDGET, &[("accept", &format!("{}{view}", protobuf::MEDIA_TYPE))], "").await.code
    };
    assert_eq!((code("").await, code(";as=PartialObjectMetadata;g=meta.k8s.io;v=v1").await), (406, 200));
    assert_eq!(api.patch("strategic-merge-patch+json", WIDGET, json!({})).await.code, 415);
}

#[tokio::test]
async fn alias_bombs_deep_nesting_and_defaults_that_multiply_get_a_400() {
    let item = object(json!({"text": {"type": "string", "default": "x".repeat(10_000)}}));
    let api = serving(object(json!({"free": anything(), "list": {"type": "array", "items": item}}))).await;
    let laughs: String = (1..30).map(|n| format!("k{n}: &a{n} [{}], ", format!("*a{}, ", n - 1).repeat(9))).collect();
    let nested = |depth| format!("{{free: {}{}}}", "[".repeat(depth), "]".repeat(depth));
    let long = format!("{{free: [&a {}, {}]}}", "x".repeat(500_000), "*a, ".repeat(5000));
    for spec in [
        format!("{{free: {{k0: &a0 ha, {laughs}}}}}"),
        long,
        nested(110),
        nested(100_000),
        json!({"list": vec![json!({}); 1000]}).to_string(),
    ] {
        let body = format!("{{apiVersion: example.com/v1, kind: Widget, metadata: {{name: a}}, spec: {spec}}}");
        let reply = api.send("POST", WIDGETS, &[("content-type", "application/yaml")], body).await;
        assert_eq!(reply.code, 400, "{spec:.60}");
    }
    let deep = (0..110).fold(json!(1), |inner, _| json!({"a": inner}));
    assert_eq!(api.post(WIDGETS, widget("a", json!({"free": deep}))).await.code, 400);
}
