//! `check` on files that state little, or that hold many tensors.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use congruence_numerics::{Dtype, Tensor};
use serde_json::{Value, json};

use crate::bad_input::assert_refused;
use crate::fleet::assert_ends;
use crate::harness::{Scratch, changed, list, samples, text};

/// Writes f32 tensors as a safetensors file.
fn dump(scratch: &Scratch, file: &str, tensors: &[(&str, Tensor)]) {
    let (mut header, mut data) = (serde_json::Map::new(), Vec::new());
    for (name, tensor) in tensors {
        let offsets = [data.len(), data.len() + tensor.bytes().len()];
        header.insert(
            (*name).to_owned(),
            json!({"dtype": "F32", "shape": tensor.shape(), "data_offsets": offsets}),
        );
        data.extend_from_slice(tensor.bytes());
    }
    let header = Value::Object(header).to_string();
    scratch.write(file, [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat());
}

/// Layers whose relative errors are these.
fn layers(errors: [f32; 4]) -> Scratch {
    let (scratch, names) = (Scratch::new(), ["layer.1", "layer.2", "layer.10", "layer.11"]);
    let (x, noise) = (samples(&[30, 40], 0), samples(&[30, 40], 1));
    let layer = |at: usize| changed(&x, |place, x| x + errors[at] * noise.value(place) as f32);
    dump(&scratch, "r.safetensors", &names.map(|name| (name, x.clone())));
    dump(&scratch, "c.safetensors", &[0, 1, 2, 3].map(|at| (names[at], layer(at))));
    scratch
}

const DUMPS: &str = "check r.safetensors c.safetensors";

#[test]
fn a_dump_names_the_first_tensor_where_the_error_jumps() {
    let scratch = layers([0.0, 2e-7, 1e-2, 3e-1]);
    let (code, result) = scratch.verdict(DUMPS);
    let order: Vec<&Value> = list(&result["cells"]).iter().map(|cell| &cell["kernel"]).collect();
    assert_eq!(json!(order), json!(["layer.1", "layer.2", "layer.10", "layer.11"]));
    assert_eq!((code, &result["first_divergent"]), (1, &json!("layer.10")));
    assert!(text(&scratch.run(DUMPS).stdout).contains("first divergent layer.10"));

    // A slow drift leaves the tolerance before the real fault comes.
    assert_eq!(layers([4e-7, 3e-6, 2e-5, 1e-1]).verdict(DUMPS).1["first_divergent"], "layer.11");
    let (code, result) = layers([0.0, 1e-7, 2e-7, 4e-7]).verdict(DUMPS);
    assert_eq!((code, &result["first_divergent"]), (0, &Value::Null));
}

/// Dumps of 40x64 tensors in bf16, in which each has so many roundings of noise and then a `fault`.
fn port(errors: &[(&str, f32)], fault: impl Fn(&str, usize, f32) -> f32) -> Scratch {
    let (scratch, mut reference, mut candidate) = (Scratch::new(), Vec::new(), Vec::new());
    for (seed, &(name, roundings)) in (0..).zip(errors) {
        let (x, noise) = (samples(&[40, 64], seed), samples(&[40, 64], seed + 100));
        let ported = changed(&x, |at, x| {
            let y = fault(name, at, x + roundings / 256.0 * noise.value(at) as f32);
            f32::from_bits((y.to_bits() + 0x8000) & 0xffff_0000)
        });
        reference.push((name, x));
        candidate.push((name, ported));
    }
    dump(&scratch, "r.safetensors", &reference);
    dump(&scratch, "c.safetensors", &candidate);
    scratch
}

fn first_divergent(scratch: &Scratch, more: &str) -> (i32, Value) {
    let (code, result) = scratch.verdict(format!("{DUMPS} --dtype bf16 {more}").trim_end());
    (code, result["first_divergent"].clone())
}

const HEALTHY: [(&str, f32); 8] = [
    ("model.embed", 0.0),
    ("model.layers.0.act", 2.0),
    ("model.layers.0", 1.5),
    ("model.layers.1.act", 5.0),
    ("model.layers.1", 3.0),
    ("model.layers.2.act", 8.0),
    ("model.layers.2", 7.0),
    ("lm_head", 14.0),
];

#[test]
fn a_healthy_16_bit_port_passes_with_the_error_that_it_carries() {
    let scratch = port(&HEALTHY, |_, _, y| y);
    assert_eq!(first_divergent(&scratch, ""), (0, Value::Null));
    assert_eq!(first_divergent(&scratch, "--tolerance scaled").0, 1);
    let (_, result) = scratch.verdict(&format!("{DUMPS} --dtype bf16 --record"));
    let head = &result["cells"][0];
    assert_eq!(json!([head["kernel"], head["outcome"]]), json!(["c.safetensors:lm_head", "close"]));
    assert!(head["tolerance"].as_str().unwrap().starts_with("rms:"), "{head}");
}

#[test]
fn a_fault_among_carried_errors_is_the_first_divergent_tensor() {
    type Fault = fn(usize, f32) -> f32;
    let faults: [(&str, Fault); 6] = [
        ("noise", |at, y| y + 0.4 * (at as f32 * 2.4).sin()),
        ("a scale", |_, y| y * 1.03),
        ("a lost row", |at, y| if at >= 39 * 64 { 0.0 } else { y }),
        ("a lost column", |at, y| if at % 64 == 63 { 0.0 } else { y }),
        ("one wild element", |at, y| if at == 77 { y + 3.0 } else { y }),
        ("a NaN", |at, y| if at == 77 { f32::NAN } else { y }),
    ];
    const BROKEN: &str = "model.layers.1.act";
    for (story, fault) in faults {
        let scratch = port(&HEALTHY, |name, at, y| if name == BROKEN { fault(at, y) } else { y });
        assert_eq!(first_divergent(&scratch, ""), (1, json!(BROKEN)), "{story}");
    }
    // No step is a jump, and the whole is far too much.
    let creeping = [("0", 0.0), ("1", 4.0), ("2", 12.0), ("3", 30.0), ("4", 70.0), ("5", 150.0)];
    assert_eq!(first_divergent(&port(&creeping, |_, _, y| y), ""), (1, json!("4")));
}

#[test]
fn a_norm_may_magnify_the_error_of_one_column() {
    let errors = [("0", 0.0), ("1", 1.0), ("2", 2.0), ("3", 4.0), ("4", 6.0)];
    let with_column = |roundings: f32| {
        let off = move |at: usize| roundings / 256.0 * if at % 128 < 64 { 1.0 } else { -1.0 };
        port(&errors, |name, at, y| if name == "1" && at % 64 == 5 { y + off(at) } else { y })
    };
    assert_eq!(first_divergent(&with_column(23.0), ""), (0, Value::Null));
    assert_eq!(first_divergent(&with_column(40.0), ""), (1, json!("1")));
}

#[test]
fn a_layers_tensors_may_have_run_in_any_order_in_a_file_that_keeps_none() {
    let errors = [("l.0.norm", 1.0), ("l.0.fc1", 5.0), ("l.0.act", 20.0), ("l.1.act", 25.0)];
    assert_eq!(first_divergent(&port(&errors, |_, _, y| y), ""), (0, Value::Null));
    let broken = port(&errors, |name, _, y| if name == "l.0.fc1" { y * 1.5 } else { y });
    assert_eq!(first_divergent(&broken, "").0, 1);
}

#[test]
fn a_column_that_was_never_written_is_no_carried_error() {
    // By its size alone, the lost column could come from the wild one before it.
    let errors = [("0", 1.0), ("1", 4.0), ("2", 10.0), ("3", 12.0), ("4", 14.0)];
    let with_last = |factor: f32| {
        port(&errors, move |name, at, y| match (name, at % 64) {
            ("2", 5) => y * 1.15,
            ("3", 5) => y * 1.42,
            ("4", 63) => y * factor,
            _ => y,
        })
    };
    assert_eq!(first_divergent(&with_last(0.01), ""), (0, Value::Null));
    assert_eq!(first_divergent(&with_last(0.0), ""), (1, json!("4")));
}

#[test]
fn a_decoder_carries_its_encoders_error_in_a_file_that_keeps_no_order() {
    let errors = [
        ("encoder.layers.0", 2.0),
        ("encoder.layers.1", 8.0),
        ("encoder.norm", 20.0),
        ("decoder.layers.0.attn", 0.0),
        ("decoder.layers.0.cross", 20.0),
        ("head", 24.0),
    ];
    assert_eq!(first_divergent(&port(&errors, |_, _, y| y), ""), (0, Value::Null));
    let broken = port(&errors, |name, _, y| if name.contains("encoder") { y * 1.5 } else { y });
    assert_eq!(first_divergent(&broken, ""), (1, json!("encoder.layers.0")));
    let output = broken.run(&format!("{DUMPS} --dtype bf16"));
    let report = text(&output.stdout);
    assert!(report.matches("two correct kernels").count() <= 1, "{report}");
}

#[test]
fn tensors_that_are_no_run_of_a_model_carry_no_error() {
    let outputs = [("a", 0.0), ("b", 0.0), ("c", 3.0), ("d", 0.0)];
    let all_alike = [("a", 3.0), ("b", 3.0), ("c", 3.0), ("d", 3.0)];
    let weights = [("0.weight", 0.0), ("1.weight", 2.0), ("2.weight", 3.0), ("3.weight", 4.0)];
    for errors in [outputs, all_alike, weights] {
        assert_eq!(first_divergent(&port(&errors, |_, _, y| y), "").0, 1, "{errors:?}");
    }
}

#[test]
fn an_order_says_which_tensor_came_first() {
    let scratch = port(&[("z", 0.0), ("y", 3.0), ("x", 90.0), ("w", 60.0)], |_, _, y| y);
    let utf16 = "\u{feff}z\r\ny\r\n\r\nx\r\nw".encode_utf16().flat_map(u16::to_le_bytes);
    for order in [b"z\ny\nx\nw\n".to_vec(), br#"["z", "y", "x"]"#.to_vec(), utf16.collect()] {
        scratch.write("order", order);
        assert_eq!(first_divergent(&scratch, "--order order"), (1, json!("x")));
    }
    scratch.write("order", "layer.0");
    assert_refused(&scratch, &format!("{DUMPS} --order order"), "names none");
}

#[test]
fn a_name_map_pairs_tensors_and_files_under_the_references_names() {
    let (scratch, [x, y]) = (Scratch::new(), [0, 1].map(|seed| samples(&[2000], seed)));
    let named = |names: [&'static str; 2]| [(names[0], x.clone()), (names[1], y.clone())];
    dump(&scratch, "r.safetensors", &named(["layers.1.mlp.up", "layers.10.norm"]));
    dump(&scratch, "c.safetensors", &named(["ffn-1.up", "blk.10.norm"]));
    scratch.write("map.json", r#"{"layers": "blk", "layers.*.mlp": "ffn-*"}"#);
    for map in ["--rename map.json", "--rename layers=blk --rename layers.*.mlp=ffn-*"] {
        let (code, result) = scratch.verdict(&format!("{DUMPS} {map}"));
        let names = Vec::from_iter(list(&result["cells"]).iter().map(|it| &it["kernel"]));
        assert_eq!((code, json!(names)), (0, json!(["layers.1.mlp.up", "layers.10.norm"])));
    }
    assert_refused(&scratch, &format!("{DUMPS} --rename layers.*=blk"), "as many stars");
    let both = "--rename layers.1.mlp.up=a --rename layers.10.norm=a";
    assert_refused(&scratch, &format!("{DUMPS} {both}"), "get one name");

    // A tensor that was renamed is not compared with its namesake.
    dump(&scratch, "r.safetensors", &named(["a", "b"]));
    dump(&scratch, "c.safetensors", &named(["a", "b"]));
    assert_eq!(scratch.verdict(&format!("{DUMPS} --rename a=c")).0, 1);

    for (folder, file) in [("old", "l.3.npy"), ("new", "out_3.npy")] {
        std::fs::create_dir(scratch.path(folder)).unwrap();
        scratch.save(&format!("{folder}/{file}"), &x);
    }
    assert_eq!(scratch.verdict("check old new").0, 1);
    assert_eq!(scratch.verdict("check old new --rename l.*=out_*").0, 0);
}

#[test]
fn a_tensor_that_the_candidate_lacks_has_not_passed() {
    let (scratch, x) = (Scratch::new(), samples(&[8], 0));
    dump(
        &scratch,
        "r.safetensors",
        &[("a", x.clone()), ("b", x.clone()), ("none", samples(&[0], 0))],
    );
    dump(
        &scratch,
        "c.safetensors",
        &[("a", x.clone()), ("c", x.clone()), ("none", samples(&[0], 0))],
    );
    let (code, result) = scratch.verdict(DUMPS);
    assert_eq!(
        (code, &result["only_in_reference"], &result["only_in_candidate"]),
        (1, &json!(["b"]), &json!(["c"]))
    );
    assert_eq!(result["cells"][1]["status"], "SKIPPED");
    assert_eq!(scratch.verdict(&format!("{DUMPS} --only a")).0, 0);
    assert_eq!(scratch.verdict(&format!("{DUMPS} --only none")).0, 2);
    assert_eq!(
        scratch.verdict("check r.safetensors:b c.safetensors:c").1["status"],
        "BIT_IDENTICAL"
    );

    assert_refused(&scratch, &format!("{DUMPS} --only a --only bb"), "begins with \"bb\"");

    scratch.save("one.npy", &x);
    assert_refused(&scratch, "check r.safetensors one.npy", "FILE:NAME");
    assert_refused(&scratch, "check r.safetensors:z one.npy", "no tensor named \"z\"");
}

#[test]
fn one_tensor_that_cannot_be_compared_hides_no_other() {
    let (scratch, x) = (Scratch::new(), samples(&[8], 0));
    dump(&scratch, "r.safetensors", &[("a", x.clone()), ("b", x.clone())]);
    dump(&scratch, "c.safetensors", &[("a", samples(&[9], 0)), ("b", x)]);
    let (code, result) = scratch.verdict(DUMPS);
    let statuses = json!([result["cells"][0]["status"], result["cells"][1]["status"]]);
    assert_eq!((code, statuses), (2, json!(["ERROR", "BIT_IDENTICAL"])));
}

#[test]
fn raw_bytes_take_what_they_lack_from_flags_or_from_the_other_file_with_a_note() {
    let (scratch, x) = (Scratch::new(), samples(&[4, 6], 0));
    scratch.save("x.npy", &x);
    scratch.write("x.bin", x.bytes());
    let (code, cell) = scratch.verdict("check x.npy x.bin");
    assert!(code == 0 && cell["notes"].to_string().contains("float32"), "{cell}");
    assert_refused(&scratch, "check x.bin x.bin", "--dtype");
    assert_eq!(scratch.verdict("check x.bin x.bin --dtype f32 --shape 4,6").1["shape"], "4x6");

    let sums =
        changed(&samples(&[4], 0), |row, _| x.as_f32().unwrap()[6 * row..][..6].iter().sum());
    scratch.save("sums.npy", &sums);
    let (code, cell) =
        scratch.verdict("check sums.npy sums.npy --op reduce_sum --input x=x.bin@4x6");
    assert_eq!((code, &cell["outside_bound_count"]), (0, &json!(0)));
}

#[test]
fn inputs_come_by_name_from_one_archive_and_broadcast() {
    let (scratch, a, b) = (Scratch::new(), samples(&[4, 6], 0), samples(&[6], 1));
    scratch.save("sum.npy", &changed(&a, |at, a| a + b.value(at % 6) as f32));
    dump(&scratch, "inputs.safetensors", &[("b", b), ("a", a)]);
    let (code, cell) = scratch.verdict("check sum.npy sum.npy --op add --input inputs.safetensors");
    assert_eq!((code, &cell["correctly_rounded_ours"]), (0, &json!(24)));
}

#[test]
fn bf16_that_was_widened_to_be_saved_is_compared_in_its_own_steps() {
    let (scratch, x) =
        (Scratch::new(), samples(&[64], 0).cast(Dtype::Bfloat16).cast(Dtype::Float32));
    scratch.save("r.npy", &x);
    scratch.save(
        "c.npy",
        &changed(&x, |at, x| f32::from_bits(x.to_bits() + (u32::from(at == 3) << 16))),
    );
    let (code, cell) = scratch.verdict("check r.npy c.npy --dtype bf16");
    assert_eq!((code, &cell["dtype"], &cell["max_ulp"]), (0, &json!("bfloat16"), &json!(1)));
}

#[test]
fn text_with_too_few_digits_is_never_green_and_gives_no_ulp() {
    let (scratch, x) = (Scratch::new(), samples(&[2000], 0));
    let print = |name, line: fn(f64) -> String| {
        scratch.write(name, x.values().map(line).collect::<String>())
    };
    scratch.save("x.npy", &x);
    print("full.txt", |x| format!("{x:.8e}\n"));
    print("short.txt", |x| format!("{x:.6}\n"));
    assert_eq!(scratch.verdict("check x.npy full.txt").1["outcome"], "identical");
    assert_eq!(
        scratch.verdict("check short.txt short.txt --dtype f32").1["outcome"],
        "inconclusive"
    );
    let (code, cell) = scratch.verdict("check x.npy short.txt");
    assert_eq!(
        (code, &cell["max_ulp"], &cell["flags"]),
        (0, &Value::Null, &json!(["coarse_text"]))
    );
    assert_refused(&scratch, "check x.npy short.txt --tolerance ulp:2", "too coarse");
}

#[test]
fn small_values_match_their_own_printout_and_two_printouts_are_not_green() {
    let (scratch, x) = (Scratch::new(), changed(&samples(&[128], 0), |_, x| 0.03 + x.abs() / 50.0));
    let print = |name, x: &Tensor| {
        scratch.write(name, x.values().map(|x| format!("{x:.4}\n")).collect::<String>())
    };
    scratch.save("x.npy", &x);
    print("x.txt", &x);
    print("large.txt", &changed(&x, |_, x| 1.028 * x));
    let verdict = |args| {
        let (code, cell) = scratch.verdict(args);
        (code, cell["outcome"].as_str().unwrap().to_owned())
    };
    assert_eq!(verdict("check x.npy x.txt"), (0, "inconclusive".to_owned()));
    assert_eq!(verdict("check x.txt x.txt --dtype f32"), (0, "inconclusive".to_owned()));
    assert_eq!(verdict("check x.txt large.txt --dtype f32"), (1, "failed".to_owned()));

    // Truth from a printed input would blame two right outputs.
    scratch.save("y.npy", &changed(&x, |_, x| x.exp()));
    assert_eq!(verdict("check y.npy y.npy --op exp --input x.txt").0, 0);
}

#[test]
fn large_files_are_compared_in_place_with_the_same_result_as_from_a_pipe() {
    let (scratch, x) = (Scratch::new(), samples(&[1_100, 1_001], 0));
    let nudged = |at: usize, x: f32| if at.is_multiple_of(3) { x.next_up() } else { x };
    let y = changed(&x, |at, x| if at == 777_777 { 0.0 } else { nudged(at, x) });
    scratch.save("r.npy", &x);
    scratch.save("c.npy", &y);
    // Its header's length leaves the elements unaligned.
    dump(&scratch, "c.safetensors", &[("y", y)]);
    let figures = |(code, mut cell): (i32, Value)| {
        for field in ["id", "key", "run", "measured_at", "kernel"] {
            cell[field].take();
        }
        (code, cell)
    };
    let mapped = figures(scratch.verdict("check r.npy c.npy"));
    assert!(mapped.0 == 1 && mapped.1["worst"][0]["index"] == json!([777, 0]), "{mapped:?}");
    assert_eq!(mapped.1["oracle_sha256"], x.sha256().to_string());
    assert_eq!(figures(scratch.verdict("check r.npy c.safetensors")), mapped);

    let mut command = scratch.command("check r.npy /dev/stdin --json");
    let mut piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    std::io::copy(
        &mut File::open(scratch.path("c.npy")).unwrap(),
        &mut piped.stdin.take().unwrap(),
    )
    .unwrap();
    let piped = piped.wait_with_output().unwrap();
    assert_eq!(
        figures((piped.status.code().unwrap(), serde_json::from_slice(&piped.stdout).unwrap())),
        mapped
    );
}

#[test]
fn past_the_limit_of_memory_two_files_are_still_compared_but_not_converted() {
    let (scratch, count) = (Scratch::new(), (1_u64 << 28) + 3);
    let sparse = File::create(scratch.path("r.bin")).unwrap();
    sparse.write_all_at(&[0x38], 0).and(sparse.set_len(count)).unwrap();
    scratch.save("x.npy", &samples(&[3], 0));
    let report = scratch.run("check r.bin r.bin --dtype e4m3");
    assert!(text(&report.stdout).contains("268,435,459"), "{report:?}");
    let refused = scratch.run("check r.bin r.bin --dtype e4m3 --op abs --input x.npy");
    assert_ends(&refused, 2, "past 2^28");
}

#[test]
fn a_second_run_is_not_rounded_until_it_agrees() {
    let (scratch, x) =
        (Scratch::new(), samples(&[64], 0).cast(Dtype::Bfloat16).cast(Dtype::Float32));
    scratch.save("x.npy", &x);
    scratch.save("again.npy", &changed(&x, |_, x| x * 1.0001));
    assert_refused(&scratch, "check x.npy x.npy --dtype bf16 --rerun again.npy", "second run");
}

/// Stops a check of two equal files once it has mapped them, and does this to the candidate.
#[cfg(target_os = "linux")]
fn interfered_with(write: fn(&File)) -> std::process::Output {
    use rustix::process::{Pid, Signal, kill_process};

    let scratch = Scratch::new();
    for name in ["r.bin", "c.bin"] {
        let file = File::create(scratch.path(name)).unwrap();
        file.write_all_at(&[0x38], 0).and(file.set_len(1 << 28)).unwrap();
    }
    let mut command = scratch.command("check r.bin c.bin --dtype e4m3");
    let mut check = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (pid, maps) = (Pid::from_child(&check), format!("/proc/{}/maps", check.id()));
    while !std::fs::read_to_string(&maps).unwrap().contains("c.bin") {
        assert!(check.try_wait().unwrap().is_none(), "the candidate was never mapped");
    }
    kill_process(pid, Signal::STOP).unwrap();
    write(&File::options().write(true).open(scratch.path("c.bin")).unwrap());
    kill_process(pid, Signal::CONT).unwrap();
    check.wait_with_output().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_is_cut_short_or_rewritten_during_a_check_gives_a_message_and_no_verdict() {
    let cut: fn(&File) = |file| file.set_len(64).unwrap();
    let rewrite: fn(&File) = |file| file.write_all_at(&[0x38], 0).unwrap();
    for write in [cut, rewrite] {
        let output = interfered_with(write);
        assert_ends(&output, 2, "c.bin was cut short");
        assert_eq!(text(&output.stdout), "");
    }
}

/// The kernel and the outcome of each current cell.
fn current(scratch: &Scratch) -> Vec<String> {
    let status = scratch.run("export --format status");
    let status: Value = serde_json::from_slice(&status.stdout).unwrap();
    let cells = list(&status["kernels"]).iter();
    let mut cells = Vec::from_iter(cells.map(|it| format!("{} {}", it["kernel"], it["outcome"])));
    cells.sort();
    cells.iter().map(|cell| cell.replace('"', "")).collect()
}

#[test]
fn recorded_checks_of_like_named_files_have_their_own_keys_from_any_folder() {
    let (scratch, x) = (Scratch::new(), samples(&[64], 0));
    for (folder, factor) in [("one", 2.0), ("two", 1.0)] {
        std::fs::create_dir(scratch.path(folder)).unwrap();
        scratch.save(&format!("{folder}/r.npy"), &x);
        scratch.save(&format!("{folder}/c.npy"), &changed(&x, |_, x| factor * x));
        let mut command = scratch.command("check r.npy c.npy --record --ledger ../congruence.db");
        command.current_dir(scratch.path(folder)).output().unwrap();
    }
    assert_eq!(current(&scratch), ["one/c.npy failed", "two/c.npy identical"]);

    scratch.save("one/c.npy", &x);
    let absolute = scratch.path("one/c.npy");
    scratch.json(&format!("check ./two/../one/r.npy {} --record", absolute.display()));
    assert_eq!(current(&scratch), ["one/c.npy identical", "two/c.npy identical"]);
}

#[test]
fn a_recorded_dump_keeps_its_candidate_apart_and_shows_what_it_lacks_until_it_has_it() {
    let (scratch, x) = (Scratch::new(), samples(&[8], 0));
    let whole = [("a", x.clone()), ("b", x.clone())];
    dump(&scratch, "r", &whole);
    dump(&scratch, "good", &whole);
    dump(&scratch, "bad", &[("a", samples(&[8], 1))]);
    scratch.run("check r bad --record");
    scratch.run("check r good --record");
    let good = ["good:a identical", "good:b identical"];
    assert_eq!(current(&scratch), [["bad:a failed", "bad:b error"], good].concat());

    dump(&scratch, "bad", &whole);
    scratch.run("check r bad --record --only a");
    assert_eq!(current(&scratch), [["bad:a identical", "bad:b error"], good].concat());
    scratch.run("check r bad --record");
    assert_eq!(current(&scratch), [["bad:a identical", "bad:b identical"], good].concat());
}
