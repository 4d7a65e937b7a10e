//! Follows the guides as a reader would: each `sh` block in turn, in a copy of the examples.

use skiff_tests::Host;

fn blocks(guide: &str, language: &str) -> Vec<String> {
    let opening = format!("```{language}\n");
    guide.split(&opening).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

/// A line that starts with `#>` is what the commands before it in its block must have printed, among other things.
/// A `…` in it stands for any text.
fn follow(guide: &str) {
    let host = Host::empty();
    host.copy_in("examples");
    host.write("sudo", "#!/bin/sh\nexec env \"$@\"\n");
    // Stands for `cargo run -p flock -- ARGUMENTS`.
    host.write("cargo", format!("#!/bin/sh\nshift 4\nexec {} \"$@\"\n", env!("CARGO_BIN_EXE_flock-under-test")));
    host.run("install sudo cargo bin");
    let blocks = blocks(guide, "sh");
    assert!(!blocks.is_empty());
    for block in blocks {
        let printed = host.run(&format!("exec 2>&1; {block}"));
        println!("{block}{printed}\n");
        let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
        for expected in block.lines().filter_map(|line| line.strip_prefix("#>")) {
            let (output, expected) = (words(&printed), words(expected));
            let rest = expected.split('…').try_fold(&*output, |rest, part| Some(rest.split_once(part)?.1));
            assert!(rest.is_some(), "{block}printed no {expected:?} in:\n{printed}");
        }
    }
    assert_eq!(host.run("skiff list -o json"), "[]");
}

#[test]
fn the_lab_guide_works_to_its_end() {
    follow(include_str!("../../docs/lab-guide.md"));
}

#[test]
fn the_testing_guide_works_to_its_end() {
    let guide = include_str!("../../docs/testing.md");
    follow(guide);

    let dense = |code: &str| code.replace(char::is_whitespace, "");
    let example = &blocks(guide, "rust")[0];
    let body = example.split_once("Result<()> {").unwrap().1;
    assert!(dense(include_str!("testkit.rs")).contains(&dense(body)), "the guide's Rust is not the test that runs");
}

#[test]
fn the_course_works_to_its_end() {
    follow(include_str!("../../docs/course.md"));
    assert!(include_str!("../../examples/flock/src/solution.rs").lines().count() < 60);
}
