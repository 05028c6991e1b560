//! What broke: the gate, the wall and the webhook say the same.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::audit::assert_both_verifiers_pass;
use crate::colours::Colour::{self, Amber, Green, Red};
use crate::colours::{NAMES, RED, collect, configure, lab};
use crate::fleet::{assert_ends, string};
use crate::harness::{NO_ADAPTER, Scratch, Server, json_of, list, says};
use crate::news::news;
use crate::planted::Planted;
use crate::receiver::Receiver;

const GATE: &str = " --fail-on regression";
const WAIVE: &str = "waive --owner ops --reason known --expires 30d";

fn kernels(changes: &Value) -> BTreeSet<&'static str> {
    let is_named = |name: &&str| {
        list(changes).iter().any(|it| string(&it["subject"]).ends_with(&format!("({name})")))
    };
    NAMES.into_iter().filter(is_named).collect()
}

/// A kernel is broken while it is worse than it has ever been allowed to be.
#[derive(Default)]
struct Model {
    /// Each kernel's last colour, and the worst that it may have.
    kernels: BTreeMap<&'static str, (Colour, Colour)>,
    messages: Vec<(&'static str, BTreeSet<&'static str>)>,
}

impl Model {
    fn run(&mut self, run: &[(&'static str, Colour)], is_gated: bool) {
        let allowed_when_new = if self.kernels.is_empty() && !is_gated { RED } else { Amber };
        let mut events = ["regression", "new_failure", "recovery"].map(|it| (it, BTreeSet::new()));
        for &(name, colour) in run {
            let past = self.kernels.get(name).copied();
            let allowed = past.map_or(allowed_when_new, |it| it.1);
            let event = match past {
                None => (colour == RED).then_some(1),
                Some((last, _)) if colour > last => Some(0),
                Some((last, _)) => (colour < last && colour <= allowed).then_some(2),
            };
            event.into_iter().for_each(|at| _ = events[at].1.insert(name));
            self.kernels.insert(name, (colour, allowed.min(colour)));
        }
        self.messages.extend(events.into_iter().filter(|it| !it.1.is_empty()));
    }

    fn those(&self, is: impl Fn(Colour, Colour) -> bool) -> BTreeSet<&'static str> {
        self.kernels.iter().filter(|(_, it)| is(it.0, it.1)).map(|it| *it.0).collect()
    }
}

#[test]
fn over_random_histories_the_gate_the_banner_and_the_webhook_agree_with_a_model() {
    for seed in 1..=4_u64 {
        let mut state = seed;
        let mut below = |count: u64| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            ((state >> 33) % count) as usize
        };
        let (scratch, mut model) = (lab(), Model::default());
        let receiver = Receiver::new(|nth, _| if nth % 5 == 1 { "503 " } else { "200 " });
        let server = Server::start(
            &mut scratch.command(&format!("serve --listen 127.0.0.1:0 --webhook {}", receiver.url)),
        );
        for nth in 0..10 {
            let (chosen, is_gated) = (1 + below(7), below(2) == 0);
            let names = NAMES.into_iter().enumerate().filter(|(at, _)| chosen >> at & 1 == 1);
            let run = Vec::from_iter(names.map(|(_, name)| (name, [Green, Amber, RED][below(3)])));
            let (code, said) = collect(&scratch, &run, if is_gated { GATE } else { "" });
            model.run(&run, is_gated);

            let (broken, place) =
                (model.those(|is, allowed| is > allowed), format!("seed {seed}, run {nth}"));
            let due =
                BTreeSet::from_iter(run.iter().map(|it| it.0).filter(|it| broken.contains(it)));
            assert_eq!(
                (code, kernels(&said["broken"])),
                (i32::from(is_gated && !due.is_empty()), due),
                "{place}"
            );
            let (banner, red) = (news(&server), model.those(|is, _| is == RED));
            let due = match (broken.len(), red.len()) {
                (0, 0) if banner.contains("First results") => "First results".to_owned(),
                (0, 0) => "Nothing broke".to_owned(),
                (0, red) => format!("{red} failing"),
                (broken, _) => format!("▼ {broken} broke"),
            };
            assert!(
                banner.contains(&due) && banner.contains('▼') != broken.is_empty(),
                "{place}: {banner}"
            );
        }
        for due in model.messages {
            let message = receiver.next();
            assert_eq!(
                (string(&message["event"]), kernels(&message["changes"])),
                due,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_failure_that_grows_is_a_regression_and_is_no_longer_waived() {
    for (worse, is_worse) in [(Red(2, 2), false), (Red(2_048, 1), true), (Red(1, 1_000), true)] {
        let (waived, gated) = (lab(), lab());
        [&waived, &gated].iter().for_each(|it| drop(collect(it, &[("a", RED)], "")));
        waived.json(&format!("{WAIVE} --kernel a"));
        let (code, run) = collect(&waived, &[("a", worse)], " --fail-on fail");
        assert_eq!(
            (code == 1, run["waivers"][0]["state"] == "exceeded"),
            (is_worse, is_worse),
            "{worse:?}"
        );
        assert_eq!(collect(&gated, &[("a", worse)], GATE).0 == 1, is_worse, "{worse:?}");
    }
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "it needs a backend that is absent")]
fn no_gate_passes_a_kernel_of_the_config_that_was_skipped_or_whose_oracle_was() {
    let scratch = lab();
    scratch.write("m.metal", "kernel void on_mac() {}");
    let on_mac = "[[kernel]]\nname = 'on_mac'\nop = 'neg'\nmetal = 'm.metal'\nargs = ['x', 'out']\ngrid = [1]\nblock = [1]";
    let gate = |args: &str| {
        scratch
            .command(&format!("collect --fail-on {args}"))
            .envs(NAMES.map(|it| (it, "0 0")))
            .output()
            .unwrap()
    };
    configure(&scratch, on_mac);
    ["fail", "regression"].iter().for_each(|it| assert_ends(&gate(it), 1, "(on_mac)"));
    assert_ends(&gate("fail --backend cpu"), 0, "3 bit-identical");
    configure(&scratch, &format!("oracle = 'on_mac'\n{on_mac}"));
    assert_ends(&gate("fail --backend cpu"), 1, "The oracle on_mac cannot run");
}

#[test]
fn no_gate_passes_a_kernel_none_of_whose_checks_could_have_failed() {
    let scratch = lab();
    let config = std::fs::read_to_string(scratch.path("congruence.toml")).unwrap();
    scratch.write("congruence.toml", config.replace("ulp:4", "abs:1000"));
    let (code, run) = collect(&scratch, &[("a", RED)], " --fail-on fail");
    assert_eq!((code, string(&run["cells"][0]["outcome"])), (1, "inconclusive"));
    scratch.json(&format!("{WAIVE} --kernel a"));
    assert_eq!(collect(&scratch, &[("a", RED)], " --fail-on fail").0, 0);
}

#[test]
fn what_is_measured_last_is_current_whatever_a_clock_said_before() {
    let scratch = lab();
    let green = Planted::of(&collect(&lab(), &[("a", Green), ("b", Green)], "").1);
    green.hours_ago(-400 * 24).into_ledger(&scratch);
    let junit =
        |scratch: &Scratch| String::from_utf8(scratch.run("export --format junit").stdout).unwrap();
    assert!(junit(&scratch).contains(r#"failures="0" errors="0" skipped="2""#));

    for (colour, outcome, code) in [(RED, "failed", 1), (RED, "failed", 1), (Green, "identical", 0)]
    {
        assert_eq!(collect(&scratch, &[("a", colour)], GATE).0, code);
        assert_eq!(scratch.json("cells --kernel a")["cells"][0]["outcome"], outcome);
    }
    // A kernel that can no longer run says so under another key.
    scratch.write("x.npy", "no tensor");
    let config = std::fs::read_to_string(scratch.path("congruence.toml")).unwrap();
    scratch.write("congruence.toml", config.replace("name = 'b'", "name = 'b'\nfiles = ['x.npy']"));
    assert_ends(
        &scratch.run("collect --kernel b --fail-on regression"),
        1,
        "clock is wrong, or was",
    );
    assert_eq!(scratch.json("cells --kernel b")["cells"][0]["outcome"], "error");
    assert!(news(&scratch.serve()).contains("▼ 1 broke"));

    assert_both_verifiers_pass(&scratch);
}

#[test]
fn a_runs_audit_has_its_waivers_and_a_stale_pass_is_no_pass() {
    let scratch = lab();
    Planted::of(&collect(&lab(), &[("b", Green)], "").1).hours_ago(30 * 24).into_ledger(&scratch);
    collect(&scratch, &[("a", RED)], "");
    scratch.json(&format!("{WAIVE} --kernel a"));
    let run = collect(&scratch, &[("a", RED), ("c", Green)], "").1;
    let audit = scratch.json(&format!("export --run {}", string(&run["run"]["id"])));
    assert_eq!(audit["waivers"][0]["key"], run["cells"][0]["key"]);
    let junit = scratch.run("export --format junit");
    assert_ends(&junit, 0, r#"tests="3" failures="0" errors="0" skipped="2""#);
    assert_ends(&junit, 0, "It is stale");
}

#[test]
fn the_default_run_gives_a_users_kernel_special_values() {
    let scratch = Scratch::new();
    for (value, code) in [("x[i] > 0 ? x[i] : 0", 1), ("x[i] < 0 ? 0 : x[i]", 0)] {
        scratch.library(&format!(
            "void relu(float *x, float *y, int n) {{ for (int i = 0; i < n; i++) y[i] = {value}; }}"
        ));
        for shapes in ["", "shapes = [2048]", "shapes = [8]\ntolerance = 'exact'"] {
            scratch.config(&format!("[[kernel]]\nname = 'relu'\nop = 'relu'\nlibrary = 'kernels.so'\nargs = ['x', 'out', 'i32:n']\n{shapes}"));
            let (found, run) = scratch.verdict("collect --fail-on open");
            assert_eq!(
                (found, says(&run["cells"], "nan_dropped")),
                (code, code == 1),
                "{value} {shapes}"
            );
        }
    }
    // Every pattern of NaN comes at night.
    let config = std::fs::read_to_string(scratch.path("congruence.toml")).unwrap();
    assert!(scratch.cells("").iter().all(|it| it["outcome"] == "identical"));
    scratch.write("congruence.toml", config.replace("shapes = [8]", ""));
    assert_ends(
        &scratch.run("collect --profile nightly --suite special --fail-on open"),
        0,
        "1 bit-identical, 1 within",
    );
    // Whoever lists the suite answers for the bits of its NaNs too.
    scratch.write("congruence.toml", config.replace("shapes = [8]", "suites = ['special']"));
    assert_ends(&scratch.run("collect --fail-on fail"), 1, "nan_payload");
}

#[test]
fn no_other_seed_small_step_or_second_shard_launders_a_break() {
    let exits = |runs: &[(Colour, &str)]| {
        let scratch = lab();
        collect(&scratch, &[("a", runs[0].0)], runs[0].1);
        let gated = |&(colour, more): &(Colour, &str)| {
            collect(&scratch, &[("a", colour)], &format!("{GATE}{more}")).0
        };
        Vec::from_iter(runs[1..].iter().map(gated))
    };
    assert_eq!(exits(&[(Green, ""), (Amber, ""), (Amber, " --seed 1"), (Amber, "")]), [1, 1, 1]);
    assert_eq!(exits(&[(Green, ""), (Amber, " --seed 1"), (Amber, "")]), [0, 1]);
    assert_eq!(exits(&[(RED, ""), (RED, " --seed 1"), (Red(2_048, 1), " --seed 2")]), [0, 1]);
    assert_eq!(exits(&[(Red(16, 1), ""), (Red(32, 1), ""), (Red(64, 1), "")]), [0, 1]);

    let (scratch, shard) = (lab(), " --shard 0/1 --group always");
    let run = |b| {
        configure(&scratch, "");
        scratch.write(
            "congruence.toml",
            std::fs::read_to_string(scratch.path("congruence.toml")).unwrap().replace("4096", b),
        );
        collect(&scratch, &[("a", RED)], shard).1
    };
    assert_eq!([run("4096"), run("2048")].map(|it| list(&it["broken"]).len()), [0, 1]);
}

#[test]
fn a_waiver_for_one_crash_does_not_cover_another_or_a_second_fault() {
    let scratch = lab();
    for (first, second) in [
        ("abort();", "void absent(void); absent();"),
        ("y[n] = 1;", "for (int i = 0; i < 900; i++) y[n + i] = 1;"),
    ] {
        let build = |fault| {
            scratch.library(&format!(
            "#include <stdlib.h>\nvoid a(float *x, float *y, int n) {{ for (int i = 0; i < n; i++) y[i] = -x[i]; {fault} }}"
        ))
        };
        build(first);
        collect(&scratch, &[("a", Green)], "");
        scratch.json(&format!("{WAIVE} --kernel a"));
        assert_eq!(collect(&scratch, &[("a", Green)], " --fail-on fail").0, 0);
        build(second);
        assert_eq!(collect(&scratch, &[("a", Green)], " --fail-on fail").0, 1, "{second}");
    }
}

#[test]
fn special_values_fail_no_kernel_for_a_zeros_sign_or_for_the_oracles_own_error() {
    let scratch = Scratch::new();
    scratch.library(
        "#include <math.h>
         void relu(float *x, float *y, int n) { for (int i = 0; i < n; i++) y[i] = x[i] <= 0 ? 0 : x[i]; }
         void norm(float *x, float *y, int n, float eps) {
             double mean = 0, variance = 0;
             for (int i = 0; i < n; i++) mean += x[i];
             mean /= n;
             for (int i = 0; i < n; i++) variance += (x[i] - mean) * (x[i] - mean);
             for (int i = 0; i < n; i++) y[i] = (x[i] - mean) / sqrt(variance / n + eps);
         }",
    );
    scratch.config(
        "[[kernel]]\nname = 'relu'\nop = 'relu'\nlibrary = 'kernels.so'\nargs = ['x', 'out', 'i32:n']\ntolerance = 'exact'\n\
         [[kernel]]\nname = 'norm'\nop = 'layer_norm'\nlibrary = 'kernels.so'\nargs = ['x', 'out', 'i32:cols', 'f32:eps']\n\
         each_row = true\nshapes = [[32, 1024]]\ntolerance = 'abs:1e-4,rel:1e-4'",
    );
    assert_ends(&scratch.run("collect --fail-on fail"), 0, "within tolerance");
}

#[test]
fn diff_fails_on_a_new_kernel_that_was_skipped_unless_it_is_built_in() {
    let scratch = Scratch::new();
    let run = |args: &str| {
        let found = json_of(scratch.command(&format!("collect --json {args}")).envs([NO_ADAPTER]));
        string(&found["run"]["id"]).to_owned()
    };
    let before = run("--op neg --axis runtime --backend cpu");
    let gate = |before: &str, after: &str| {
        scratch.verdict(&format!("diff {before} {after} --fail-on regression")).0
    };
    let both = "--op neg --axis runtime --backend cpu,webgpu";
    let built_in = run(both);
    assert_eq!(gate(&before, &built_in), 0);
    scratch.write("mine.wgsl", "@compute @workgroup_size(64) fn main() {}");
    // The skip of a user's `k_neg` has the key of the built-in one's.
    for name in ["mine", "k_neg"] {
        scratch.write("congruence.toml", format!("[[kernel]]\nname = '{name}'\nop = 'neg'\nwgsl = 'mine.wgsl'\nargs = ['x', 'out']\ngrid = ['n']"));
        let own = run(both);
        assert_eq!([&before, &built_in].map(|before| gate(before, &own)), [1, 1], "{name}");
        assert_eq!(gate(&own, &run(both)), 0, "{name}");
    }
}

#[test]
fn a_text_that_failed_from_the_start_breaks_when_it_changes_again() {
    let scratch = Scratch::new();
    scratch.config(
        "[[migration]]\nname = 'port'\nbefore = { file = 'a.cu' }\nafter = { file = 'b.cu' }",
    );
    let emit =
        |name, n| scratch.write(name, format!("__global__ void k(float* x) {{ x[0] = {n}; }}"));
    emit("a.cu", 1);
    emit("b.cu", 2);
    scratch.json("collect");
    for (n, code) in [(2, 0), (3, 1), (3, 1), (2, 0), (1, 0)] {
        emit("b.cu", n);
        assert_eq!(scratch.verdict("collect --fail-on regression").0, code, "{n}");
    }
}
