use serde_json::{Value, json};

use super::*;
use crate::fixtures::{Draft, NOON, build, dependent, pod};

fn service(spec: Value) -> Option<Arc<Service>> {
    let usual = json!({"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]});
    Some(Draft::named("web").with(json!({"spec": usual})).with(json!({"spec": spec})).build())
}

fn at(pod: Draft, number: usize) -> Draft {
    pod.with(json!({"status": {"podIP": format!("10.0.{}.{}", number / 200, number % 200 + 1)}}))
}

fn decide(observed: &Observed) -> Plan {
    ServiceEndpoints::compare(observed, NOON)
}

/// The slices that a plan creates, as if it had been carried out.
fn created_slices(plan: &Plan) -> Vec<Arc<EndpointSlice>> {
    let slices = plan.creations().into_iter().filter(|object| object.get("addressType").is_some());
    build(slices.enumerate().map(|(number, slice)| Draft::named(&format!("slice-{number}")).with(slice.clone())))
}

#[test]
fn a_terminating_pod_still_serves_but_is_not_ready() {
    let pods = build([at(pod("a").ready(), 1), at(pod("b"), 2), at(pod("c").ready().deleting(), 3), pod("unplaced")]);
    let plan = decide(&Observed { service: service(json!({})), pods, ..Observed::default() });
    let states: Vec<_> =
        created_slices(&plan)[0].endpoints.iter().map(|one| (one.is_ready(), one.is_draining())).collect();
    assert_eq!(states, [(true, false), (false, false), (false, true)]);
    let subset = &plan.creations()[1]["subsets"][0];
    assert_eq!(
        json!([subset["addresses"][0]["ip"], subset["notReadyAddresses"].as_array().unwrap().len()]),
        json!(["10.0.0.2", 1])
    );
}

#[test]
fn pods_that_number_a_named_port_differently_get_a_slice_each() {
    let serving = |name, port: usize| {
        at(pod(name), port)
            .with(json!({"spec": {"containers": [{"ports": [{"name": "http", "containerPort": port}]}]}}))
    };
    let service = service(json!({"ports": [{"port": 80, "targetPort": "http"}]}));
    let plan = decide(&Observed { service, pods: build([serving("a", 81), serving("b", 82)]), ..Observed::default() });
    assert_eq!(created_slices(&plan).iter().map(|slice| slice.ports[0].port).collect::<Vec<_>>(), [Some(81), Some(82)]);
}

#[test]
fn one_pods_change_rewrites_one_slice() {
    let mut pods = build((0..250).map(|number| at(pod(&format!("pod-{number}")).ready(), number)));
    let slices =
        created_slices(&decide(&Observed { service: service(json!({})), pods: pods.clone(), ..Observed::default() }));
    assert_eq!(slices.iter().map(|slice| slice.endpoints.len()).collect::<Vec<_>>(), [100, 100, 50]);
    pods.remove(0);
    let plan = decide(&Observed { service: service(json!({})), pods, slices, classic: None });
    assert_eq!((plan.patches().len(), plan.deletions().len(), created_slices(&plan).len()), (1, 0, 0));
}

#[test]
fn the_endpoints_of_a_service_without_a_selector_are_mirrored_and_a_users_slice_is_left_alone() {
    let classic =
        Draft::named("web").with(json!({"subsets": [{"addresses": [{"ip": "1.2.3.4"}], "ports": [{"port": 5432}]}]}));
    let slices = build([dependent("own")]);
    let plan = decide(&Observed {
        service: service(json!({"selector": null})),
        classic: Some(classic.build()),
        slices,
        pods: vec![],
    });
    assert_eq!(created_slices(&plan)[0].endpoints[0].addresses, ["1.2.3.4"]);
    assert_eq!(plan.steps.len(), 1);
}

#[test]
fn only_our_own_endpoints_object_goes_with_its_service() {
    let deletions =
        |classic: Draft| decide(&Observed { classic: Some(classic.build()), ..Observed::default() }).deletions().len();
    assert_eq!(deletions(Draft::named("web").label("endpoints.kubernetes.io/managed-by", "endpoint-controller")), 1);
    assert_eq!(deletions(Draft::named("web")), 0);
}
