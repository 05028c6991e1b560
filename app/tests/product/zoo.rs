//! The specimens, in memory and as files.

use std::collections::BTreeSet;

use congruence_schema::CauseName;

use crate::harness::{Scratch, list};

#[test]
fn every_cause_has_a_specimen_that_is_recovered_on_any_seed() {
    for seed in 0..3 {
        let zoo = Scratch::new().json(&format!("zoo --seed {seed}"));
        let first = list(&zoo["specimens"]).iter().map(|specimen| {
            assert_eq!(
                specimen["cell"]["causes"][0]["cause"], specimen["planted"],
                "{}",
                specimen["name"]
            );
            specimen["planted"].as_str().unwrap().parse().unwrap()
        });
        assert_eq!(Vec::from_iter(first.collect::<BTreeSet<CauseName>>()), CauseName::ALL);
    }
}

#[test]
fn a_saved_specimen_gives_the_same_diagnosis_through_check_and_its_report() {
    let scratch = Scratch::new();
    for specimen in list(&scratch.json("zoo --output zoo")["specimens"]) {
        let (name, args) =
            (specimen["name"].as_str().unwrap(), specimen["check"].as_str().unwrap());
        let mut check = scratch.command(&format!("check {args} --report page.html"));
        let output = check.current_dir(scratch.path("zoo").join(name)).output().unwrap();
        let first = &specimen["cell"]["causes"][0];
        let told = format!(
            "{}: {}",
            first["cause"].as_str().unwrap(),
            first["evidence"].as_str().unwrap()
        );
        assert!(crate::harness::text(&output.stdout).contains(&told), "{name}");
        let page =
            std::fs::read_to_string(scratch.path("zoo").join(name).join("page.html")).unwrap();
        assert!(
            page.contains("Error map") && page.contains(first["cause"].as_str().unwrap()),
            "{name}"
        );
    }
}
