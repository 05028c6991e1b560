//! Choosing devices, and the same bits on each.

use std::collections::BTreeSet;

use serde_json::Value;

use congruence_numerics::{Case, Op};

use crate::harness::{Scratch, have, have_webgpu, list, text};

fn webgpu_devices() -> Vec<Value> {
    let all = Scratch::new().json("backends");
    list(&all["devices"]).iter().filter(|it| it["backend"] == "webgpu").cloned().collect()
}

fn devices_of(args: &str) -> BTreeSet<String> {
    let run = Scratch::new().json(&format!("collect --op embed --axis runtime {args}"));
    list(&run["cells"]).iter().map(|cell| cell["device"].to_string()).collect()
}

#[test]
fn devices_are_picked_by_place_or_by_a_part_of_their_name() {
    let all = webgpu_devices();
    if !have("a second WebGPU adapter", all.len() > 1) {
        return;
    }
    let models = |keep: &dyn Fn(&Value) -> bool| -> BTreeSet<String> {
        all.iter().filter(|it| keep(it)).map(|it| it["device"].to_string()).collect()
    };
    let defaults = models(&|it| it["default"] == true);
    assert!(!defaults.is_empty() && defaults.len() < all.len());
    assert_eq!(devices_of("--backend webgpu"), defaults);
    assert_eq!(devices_of("--backend webgpu --device all"), models(&|_| true));
    let second = models(&|it| it["id"] == "webgpu:1");
    assert_eq!(devices_of("--device webgpu:1"), second);
    assert_eq!(devices_of("--backend webgpu --device 1"), second);
    assert_eq!(
        devices_of("--device opengl"),
        models(&|it| it["device"].to_string().contains("OpenGL"))
    );
}

#[test]
fn a_device_that_is_not_there_is_refused_before_anything_is_written() {
    let scratch = Scratch::new();
    for name in ["voodoo2", "cpu:1", "cpu,", "cpu,voodoo2"] {
        let refused = scratch.run(&format!("collect --op abs --device {name}"));
        assert_eq!(refused.status.code(), Some(2), "{name}");
        assert!(text(&refused.stderr).contains("have cpu:0 ("), "{}", text(&refused.stderr));
    }
    assert_eq!(scratch.files(), [""; 0]);
}

#[test]
fn strict_has_the_reference_s_bits_on_every_device_on_special_values_of_16_bits() {
    if !have_webgpu() {
        return;
    }
    let scratch = Scratch::new();
    let run = scratch
        .json("collect --profile nightly --variant strict --suite special --dtype f16 --axis runtime --device cpu,webgpu");
    let mut covered = BTreeSet::new();
    for cell in list(&run["cells"]) {
        assert_eq!(cell["outcome"], "identical", "{cell}");
        covered.insert(["device", "op", "dtype"].map(|field| cell[field].to_string()));
    }
    let has_floats = |op: &&Op| Case::quick(**op, 0)[0].dtype().is_float();
    let ops = Op::all().iter().filter(has_floats).count();
    assert_eq!(covered.len(), (1 + webgpu_devices().len()) * ops);
    assert_eq!(run["run"]["profile"], "nightly");
}
