//! `cells` and `show`: from a run to a cause, on a terminal.

use crate::bad_input::assert_refused;
use crate::colours::Colour::{Amber, Green};
use crate::colours::{RED, collect, lab};
use crate::fleet::{SHORT, assert_ends, collector, string};
use crate::harness::{Scratch, list, text};

#[test]
fn cells_come_worst_first_and_take_the_filters_of_the_api() {
    let scratch = lab();
    let first = collect(&scratch, &[("a", Green), ("b", Green), ("c", Amber)], "").1;
    collect(&scratch, &[("b", RED)], "");
    let server = scratch.serve();
    let names = |args: &str| {
        let found = scratch.json(&format!("cells{args}"));
        String::from_iter(list(&found["cells"]).iter().map(|it| string(&it["kernel"])))
    };
    assert_eq!([names(""), names(" --limit 1 --offset 1"), names(" --claimed")], ["bca", "c", ""]);
    assert_eq!(names(&format!(" --run {:.8}", string(&first["run"]["id"]))), "cab");
    assert_eq!(
        scratch.json("cells --outcome failed")["cells"],
        server.json("/api/v1/cells?outcome=failed")["cells"]
    );
    assert_ends(&scratch.run("cells --kernel b"), 0, "[broken]");
    assert_refused(&scratch, "cells --outcome faild", "`failed`");
    assert_refused(&scratch, &format!("show {}", string(&first["run"]["id"])), "cells --run");
}

#[test]
fn a_run_names_the_command_that_shows_its_worst_cell_as_check_prints_it() {
    let scratch = collector("lab", SHORT);
    let report = scratch.run("collect");
    let line =
        text(&report.stdout).lines().find_map(|it| it.split_once("congruence show ")).unwrap();
    let shown = scratch.run(&format!("show {}", line.1));
    ["FAIL  reduce_sum ", "cause (proven)  tail", "remedy", "worst"]
        .iter()
        .for_each(|it| assert_ends(&shown, 0, it));
    assert_eq!(scratch.json(&format!("show {}", line.1)), scratch.json("cells")["cells"][0]);
}

#[test]
fn a_changed_text_is_shown_with_its_diff_and_a_page_finds_a_change_far_along_a_line() {
    let scratch = Scratch::new();
    for (name, last) in [("old.cu", 31_337), ("new.cu", 42_424)] {
        scratch.write(
            name,
            format!("__global__ void k(float *y) {{ y[0] = {}{last}; }}", "y[1] + ".repeat(900)),
        );
    }
    let id = scratch.verdict("check-source old.cu new.cu --record").1["cells"][0]["id"].take();
    let (shown, page) = (
        scratch.run(&format!("show {}", string(&id))),
        scratch.serve().page(&format!("/cell/{}", string(&id))),
    );
    for number in ["31337", "42424"] {
        assert_ends(&shown, 0, number);
        assert!(page.contains(&format!("y[1] + {number}")));
    }
}
