//! However an object is spelled or encoded, it has one canonical form.

use serde_json::{Value, json};
use skiff_schema::{Extent, Shape, Struct, builtin, canonicalize, protobuf, text};

fn canonical(schema: &str, mut value: Value) -> Value {
    canonicalize(&mut value, &builtin(&format!("io.k8s.api.{schema}")), Extent::Whole).unwrap();
    value
}

#[test]
fn a_zero_is_kept_only_where_it_differs_from_not_set() {
    let spec = canonical("apps.v1.DeploymentSpec", json!({"replicas": 0, "minReadySeconds": 0, "paused": false}));
    assert_eq!((spec.get("replicas"), spec.get("minReadySeconds"), spec.get("paused")), (Some(&json!(0)), None, None));
}

#[test]
fn constant_defaults_are_filled_in_at_every_depth() {
    let spec = canonical("apps.v1.DeploymentSpec", json!({"template": {"spec": {"containers": [{"ports": [{}]}]}}}));
    assert_eq!(spec["replicas"], 1);
    assert_eq!(spec["template"]["spec"]["restartPolicy"], "Always");
    assert_eq!(spec["template"]["spec"]["containers"][0]["ports"], json!([{"containerPort": 0, "protocol": "TCP"}]));
}

#[test]
fn quantities_times_and_base64_are_respelled() {
    let limits = canonical("core.v1.ResourceRequirements", json!({"limits": {"cpu": 0.5, "memory": "1024Mi"}}));
    assert_eq!(limits, json!({"limits": {"cpu": "500m", "memory": "1Gi"}}));
    let lease = canonical("coordination.v1.LeaseSpec", json!({"renewTime": "2025-01-01T01:00:00.5+01:00"}));
    assert_eq!(lease["renewTime"], "2025-01-01T00:00:00.500000Z");
    assert_eq!(canonical("core.v1.Secret", json!({"data": {"a": "aGVs\r\nbG8=\n"}}))["data"]["a"], "aGVsbG8=");
}

#[test]
fn a_time_that_clients_could_not_read_back_is_refused() {
    let lease = builtin("io.k8s.api.coordination.v1.LeaseSpec");
    let is_taken = |time| canonicalize(&mut json!({"renewTime": time}), &lease, Extent::Whole).is_ok();
    let times = ["0000-01-01T00:00:00Z", "0000-01-01T00:00:00+01:00", "-000005-01-01T00:00:00Z"];
    assert_eq!(times.map(is_taken), [true, false, false]);
}

#[test]
fn unknown_fields_are_pruned_and_wrong_types_refused_by_path() {
    let pod = builtin("io.k8s.api.core.v1.Pod");
    let mut object = json!({"spec": {"containers": [{"imag": "a"}]}});
    assert_eq!(canonicalize(&mut object, &pod, Extent::Whole).unwrap(), ["spec.containers[0].imag"]);
    assert_eq!(object["spec"]["containers"][0].get("imag"), None);
    let error = canonicalize(&mut json!({"metadata": {"labels": {"a": 1}}}), &pod, Extent::Whole).unwrap_err();
    assert_eq!(error.to_string(), "metadata.labels[a]: expected a string, found 1");
}

#[test]
fn json_is_written_with_sorted_keys_and_read_with_its_duplicates_noted() {
    let document = text::from_json(br#"{"b": [{"x": 1, "x": 2}], "a": 0}"#).unwrap();
    assert_eq!(document.value.to_string(), r#"{"a":0,"b":[{"x":2}]}"#);
    assert_eq!(document.duplicates, ["b[0].x"]);
}

#[test]
fn yaml_as_people_save_it_reads_like_clean_yaml() {
    let clean = "mode: 0644\ntext: |\n  one\n  two\nquoted: \"no\"\n";
    for saved in
        [clean.into(), format!("\u{feff}{}", clean.replace('\n', "\r\n")), format!("# note\n---\n{clean}---\n")]
    {
        let value = text::from_yaml(saved.as_bytes()).unwrap().value;
        assert_eq!(value, json!({"mode": 420, "text": "one\ntwo\n", "quoted": "no"}), "{saved:?}");
    }
}

#[test]
fn strings_that_look_like_other_types_survive_yaml() {
    let value =
        json!(["yes", "no", "on", "y", "0644", "1e3", "null", "~", "", "a: b", " a", "a\nb\n", "1_000", "0x1f"]);
    assert_eq!(text::from_yaml(text::to_yaml(&value).as_bytes()).unwrap().value, value);
}

#[test]
fn protobuf_nests_what_json_writes_inline() {
    // Volume { 1: "a", 2: VolumeSource { 1: HostPath { 1: "/" } } }
    let body = b"k8s\0\x12\x0a\x0a\x01a\x12\x05\x0a\x03\x0a\x01/";
    let volume = protobuf::decode(body, &builtin("io.k8s.api.core.v1.Volume")).unwrap();
    assert_eq!(canonical("core.v1.Volume", volume), json!({"name": "a", "hostPath": {"path": "/", "type": ""}}));
}

#[test]
fn protobuf_wraps_a_list_that_is_in_a_map() {
    // UserInfo { 4: { 1: "k", 2: ExtraValue { 1: "a", 1: "b" } } }
    let body = b"k8s\0\x0a\0\x12\x0d\x22\x0b\x0a\x01k\x12\x06\x0a\x01a\x0a\x01b";
    let (schema, user) = (builtin("io.k8s.api.authentication.v1.UserInfo"), json!({"extra": {"k": ["a", "b"]}}));
    assert_eq!(protobuf::encode(&user, &schema), body);
    assert_eq!(protobuf::decode(body, &schema).unwrap()["extra"], user["extra"]);
}

const KINDS: [&str; 8] = [
    "core.v1.Pod",
    "core.v1.Node",
    "core.v1.Secret",
    "core.v1.Event",
    "events.v1.Event",
    "apps.v1.Deployment",
    "apps.v1.ControllerRevision",
    "batch.v1.Job",
];

fn any_object(schema: &Struct, random: &mut fastrand::Rng) -> Value {
    let chosen: Vec<_> = schema.fields.iter().filter(|_| random.bool()).collect();
    chosen.into_iter().map(|field| (&field.name, any(&field.shape, random))).collect()
}

fn any(shape: &Shape, random: &mut fastrand::Rng) -> Value {
    let choices = match shape {
        Shape::Struct(schema) => return any_object(schema, random),
        Shape::List(item) => return (0..random.u8(..3)).map(|_| any(item, random)).collect(),
        Shape::Map(value) => return (0..random.u8(..3)).map(|key| (key.to_string(), any(value, random))).collect(),
        Shape::String => [json!(""), json!("é".repeat(100))],
        Shape::Bool => [json!(false), json!(true)],
        Shape::Int32 => [json!(0), json!(random.i32(..))],
        Shape::Int64 => [json!(0), json!(random.i64(..))],
        Shape::Bytes => [json!(""), json!("/wA=")],
        Shape::Time | Shape::MicroTime => [json!("1970-01-01T00:00:00Z"), json!("2025-03-04T05:06:07.123456Z")],
        Shape::Quantity => [json!("0"), json!("1.5Gi")],
        Shape::IntOrString => [json!(random.i32(-1..2)), json!("25%")],
        Shape::Raw | Shape::FieldsV1 => [json!({}), json!({"f:a": {}})],
        Shape::Double | Shape::Any | Shape::Either(_) | Shape::Recursive(_) => unreachable!("only in definitions"),
    };
    random.choice(choices).unwrap()
}

#[test]
fn every_object_is_the_same_bytes_after_protobuf() {
    for (seed, kind) in (0..400).zip(KINDS.iter().cycle()) {
        let schema = builtin(&format!("io.k8s.api.{kind}"));
        let object = canonical(kind, any_object(&schema, &mut fastrand::Rng::with_seed(seed)));
        let back = protobuf::decode(&protobuf::encode(&object, &schema), &schema).unwrap();
        assert_eq!(canonical(kind, back).to_string(), object.to_string(), "seed {seed}");
    }
}

#[test]
fn protobuf_that_is_cut_short_is_refused() {
    let schema = builtin("io.k8s.api.core.v1.Pod");
    let body = protobuf::encode(&json!({"spec": {"hostname": "some-host"}}), &schema);
    let error = protobuf::decode(&body[..body.len() - 1], &schema).unwrap_err();
    assert_eq!(error.to_string(), "error decoding protobuf: a field runs past the end");
}
