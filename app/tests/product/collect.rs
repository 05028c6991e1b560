//! `collect`, `backends` and `export`.

use std::collections::BTreeSet;

use congruence_schema::Hash;
use serde_json::Value;

use crate::harness::{NO_ADAPTER, Scratch, have_webgpu, json_of, list, says, text};

fn on<'a>(run: &'a Value, backend: &str) -> Vec<&'a Value> {
    list(&run["cells"]).iter().filter(|cell| cell["backend"] == backend).collect()
}

fn distinct(cells: &[&Value], field: &str) -> usize {
    cells.iter().map(|cell| cell[field].to_string()).collect::<BTreeSet<_>>().len()
}

fn floats(cells: &[&Value]) -> u64 {
    cells.iter().map(|cell| cell["total_floats"].as_u64().unwrap()).sum()
}

#[test]
fn the_default_run_covers_every_op_on_both_axes() {
    let scratch = Scratch::new();
    let run = scratch.json("collect");
    let cells: Vec<&Value> = list(&run["cells"]).iter().collect();
    assert_eq!(run["run"]["planned_cells"], cells.len());
    assert_eq!(distinct(&cells, "key"), cells.len());
    // Each cell has 1 KB, and each key once has its facts and its baseline among the roll-ups.
    let size = std::fs::metadata(scratch.path("congruence.db")).unwrap().len();
    assert!(size <= (1_000 + 700) * cells.len() as u64, "{size}");

    let ops = congruence_numerics::Op::all().len();
    let migration: Vec<_> = cells.iter().filter(|cell| cell["axis"] == "migration").collect();
    assert_eq!(migration.len(), 3 * 2 * ops);
    assert!(migration.iter().all(|cell| cell["status"] == "BYTE_IDENTICAL"));

    have_webgpu();
    for report in list(&run["run"]["backends"]) {
        let cells = on(&run, report["backend"].as_str().unwrap());
        if report["available"] == false {
            assert!(cells.len() == ops && distinct(&cells, "op") == ops);
            for cell in cells {
                let reason = cell["reason"].as_str().unwrap();
                assert!(
                    cell["status"] == "SKIPPED"
                        && reason.starts_with(report["reason"].as_str().unwrap())
                );
            }
            continue;
        }
        let (strict, native): (Vec<_>, Vec<_>) =
            cells.iter().partition(|cell| cell["variant"] == "strict");
        assert!(distinct(&strict, "op") == ops && floats(&strict) >= 9_000_000);
        let (special, others): (Vec<_>, Vec<_>) =
            strict.iter().partition(|cell| cell["suite"] == "special");
        assert_eq!((distinct(&special, "op"), floats(&others)), (ops, floats(&native)));
        for cell in strict {
            assert!(
                cell["outcome"] == "identical" && cell["output_sha256"] == cell["oracle_sha256"],
                "{cell}"
            );
            assert!(
                cell["accuracy_class"] == "MATCHED" && cell["control"]["detected"] == true,
                "{cell}"
            );
            assert_eq!(list(&cell["guards"])[..3], ["canaries", "input_hashes", "second_run"]);
        }
        let differing: Vec<_> =
            native.iter().filter(|cell| cell["outcome"] != "identical").collect();
        assert!(!differing.is_empty(), "no platform has the reference's exp");
        for cell in differing {
            assert!(cell["status"] == "PASS_ERROR_BOUND" && cell["outcome"] == "close", "{cell}");
            assert!(
                cell["mean_abs_err_ours"].is_f64() && cell["correctly_rounded_stock"].is_u64(),
                "{cell}"
            );
            assert!(
                cell["causes"][0]["cause"].as_str().is_some_and(|it| it != "unexplained"),
                "{cell}"
            );
        }
    }
    let vendors = cells.iter().filter(|cell| cell["tolerance"] == "bound:wgsl");
    assert_eq!(scratch.json("export")["summary"]["vendor_tolerance"], vendors.count());
}

#[test]
fn every_figure_is_the_same_on_any_instruction_set() {
    let figures = |simd: &str, threads: &str| {
        let args = "collect --json --backend cpu --axis runtime --op exp,matmul,attention,layer_norm --suite ragged";
        let scratch = Scratch::new();
        let run = json_of(
            scratch.command(args).env("CONGRUENCE_SIMD", simd).env("RAYON_NUM_THREADS", threads),
        );
        let mut cells = list(&run["cells"]).to_vec();
        let driver = cells[0]["driver"].clone();
        for cell in cells.iter_mut().filter_map(|cell| cell.as_object_mut()) {
            cell.retain(|field, _| {
                !["id", "run", "measured_at", "driver"].contains(&field.as_str())
            });
        }
        (driver, cells)
    };
    let (driver, plain) = figures("none", "1");
    assert!(says(&driver, "lanes: 1,") && plain.len() >= 16);
    assert_eq!(figures("avx2", "3").1, plain);
    assert_eq!(figures("", "2").1, plain);
}

#[test]
fn the_same_seed_gives_the_same_hashes_on_any_number_of_threads() {
    let hashes = |seed: u32, threads: &str| {
        let args = format!("collect --json --op exp,softmax,conv2d --axis runtime --seed {seed}");
        let run = json_of(Scratch::new().command(&args).env("RAYON_NUM_THREADS", threads));
        let measured = list(&run["cells"]).iter().filter(|cell| cell["status"] != "SKIPPED");
        measured
            .map(|cell| ["key", "input_sha256", "output_sha256"].map(|field| cell[field].clone()))
            .collect::<Vec<_>>()
    };
    let first = hashes(5, "1");
    assert!(first.len() >= 16 && first == hashes(5, "3"));
    for ([key, input, output], other) in first.iter().zip(hashes(6, "1")) {
        assert!(*key == other[0] && *input != other[1] && *output != other[2]);
    }
}

#[test]
fn filters_select_cells() {
    let run = Scratch::new().json(
        "collect --op matmul --op vecmat --suite sparse --variant strict --dtype f32 --backend cpu",
    );
    let kernels: Vec<_> = list(&run["cells"]).iter().map(|cell| &cell["kernel"]).collect();
    assert_eq!(kernels, ["matmul_cpu", "vecmat_cpu"]);
}

#[test]
fn without_an_adapter_the_cpu_still_runs_and_everything_says_what_to_install() {
    let scratch = Scratch::new();
    let without = |args: &str| scratch.command(args).envs([NO_ADAPTER]).output().unwrap();
    let run =
        json_of(scratch.command("collect --json --op abs,neg --fail-on open").envs([NO_ADAPTER]));
    assert!(
        on(&run, "cpu").len() == 22
            && on(&run, "cpu").iter().all(|cell| cell["status"] == "BIT_IDENTICAL")
    );
    let skipped = on(&run, "webgpu");
    assert!(skipped.len() == 2 && skipped.iter().all(|cell| cell["status"] == "SKIPPED"));

    let server = scratch.serve();
    let backends = without("backends");
    for said in
        [skipped[0]["reason"].as_str().unwrap(), text(&backends.stdout), &server.page("/wall")]
    {
        assert!(said.contains("No WebGPU adapter was found"), "{said}");
        assert!(said.contains("mesa-vulkan-drivers") || cfg!(target_os = "macos"), "{said}");
    }
    for filters in [
        "--op embed --backend cpu,webgpu",
        "--op embed --backend cpu,webgpu --variant strict",
        "--op embed --variant strict,native --kernel embed_cpu",
        "--op embed,vecmat --suite sparse",
        "--kernel k_embed --backend webgpu",
        "--kernel k_embed,embed_cpu --backend cpu,webgpu",
    ] {
        let gated = without(&format!("collect {filters} --fail-on fail"));
        assert!(
            gated.status.code() == Some(1) && text(&gated.stderr).contains(" checked."),
            "{filters}"
        );
    }

    if have_webgpu() {
        scratch.json("collect --op abs,neg,embed,vecmat --suite ragged --variant strict");
        let matrix = server.json("/api/v1/matrix");
        assert!(
            list(&matrix["ops"])
                .iter()
                .all(|row| row["runtime"]["webgpu"]["count"] == row["runtime"]["webgpu"]["total"])
        );
        assert!(!server.page("/wall").contains("No WebGPU adapter"));
    }
}

#[test]
fn a_backend_that_this_host_lacks_is_skipped_and_not_passed() {
    let (scratch, absent) =
        (Scratch::new(), if cfg!(target_os = "macos") { "cuda" } else { "metal" });
    let run = scratch.json(&format!("collect --backend {absent} --op exp --axis runtime"));
    assert!(list(&run["cells"]).len() == 1 && run["cells"][0]["status"] == "SKIPPED");
    assert_eq!(
        scratch.run(&format!("collect --backend {absent} --fail-on fail")).status.code(),
        Some(1)
    );
}

#[test]
fn amber_fails_only_the_open_gate() {
    if have_webgpu() {
        let code = |gate: &str| {
            Scratch::new().run(&format!("collect --op exp --suite ragged{gate}")).status.code()
        };
        assert_eq!(
            [code(""), code(" --fail-on fail"), code(" --fail-on open")],
            [0, 0, 1].map(Some)
        );
    }
}

#[test]
fn the_export_holds_every_run_and_cell_with_bytes_that_hash_to_their_ids() {
    let scratch = Scratch::new();
    let runs = [1, 2].map(|seed| scratch.json(&format!("collect --op embed --seed {seed}")));
    assert!(scratch.run("export --output audit.json").status.success());
    let export: Value =
        serde_json::from_slice(&std::fs::read(scratch.path("audit.json")).unwrap()).unwrap();
    assert_eq!(export["entries"], scratch.json("export")["entries"]);

    let written_here = |run: &Value| {
        let mut run = run["run"].clone();
        ["token", "signer", "shard"].into_iter().for_each(|field| run[field] = Value::Null);
        run
    };
    assert_eq!(list(&export["runs"]), runs.each_ref().map(written_here));
    assert_eq!(list(&export["cells"]), [list(&runs[0]["cells"]), list(&runs[1]["cells"])].concat());
    let ids =
        |run: &Value| list(&run["cells"]).iter().map(|cell| cell["id"].clone()).collect::<Vec<_>>();
    assert_eq!(list(&export["current"]), ids(&runs[1]));

    let mut hashed = Vec::new();
    for entry in list(&export["entries"]) {
        let leaf = Hash::of(format!("\0{}", entry["bytes"].as_str().unwrap())).to_string();
        assert_eq!(entry["leaf_hash"], leaf);
        if !says(&entry["bytes"], r#""entry":"text""#) {
            hashed.push(Value::from(&leaf[..32]));
        }
    }
    let run = &runs[0]["run"];
    assert!(hashed.starts_with(&[vec![run["id"].clone()], ids(&runs[0])].concat()));
    assert!(run["seed"] == 1 && run["host"]["arch"] == std::env::consts::ARCH);
    assert!(
        run["build"]["executable_sha256"].is_string() && run["backends"][0]["driver"].is_string()
    );
}
