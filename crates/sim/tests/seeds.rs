//! A quick batch of seeds, and the checks of the simulator itself.

use skiff_sim::workloads::Workloads;
use skiff_sim::{Bug, Conditions, batch, trial};

#[test]
fn the_loops_keep_every_rule_and_reach_every_goal() {
    if let Err(failure) = batch(&Workloads, Conditions::default(), 0..24) {
        panic!("{failure}\n  help: cargo run --release -p skiff-sim -- --replay {}", failure.seed);
    }
}

#[test]
fn each_planted_bug_is_caught_and_its_seed_replays_it() {
    for (bug, symptom) in [
        (Bug::NoReadYourWrites, "pods"),
        (Bug::SilenceMeansNo, "pods"),
        (Bug::TrustTheCache, "was deleted, and its owner lives"),
    ] {
        let conditions = Conditions { bug: Some(bug), ..Conditions::default() };
        let failure = batch(&Workloads, conditions, 0..100).expect_err("the bug shows");
        assert!(failure.problem.contains(symptom), "{bug:?}: {failure}");
        assert_eq!(trial(&Workloads, conditions, failure.seed), Err(failure));
    }
}

#[test]
fn a_seed_repeats_its_whole_history() {
    let history = |seed| trial(&Workloads, Conditions::default(), seed).unwrap().history;
    assert!(history(1) == history(1) && history(1) != history(2));
}
