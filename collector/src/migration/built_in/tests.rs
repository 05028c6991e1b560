//! Emitted text against its pins.

use congruence_schema::{Finding, Outcome};

use super::*;

const SOME: [Op; 4] = [Op::Abs, Op::Add, Op::Exp, Op::Mul];

fn some_kernels() -> Vec<Kernel> {
    SOME.into_iter().flat_map(Kernel::all_of).collect()
}

fn their_pins() -> Pins {
    let (kernels, mut pins) = (some_kernels(), Pins::released());
    pins.kernels.retain(|name, _| kernels.iter().any(|it| it.name == *name));
    pins
}

/// Each cell that is not green, as "kernel generator STATUS: sentence".
fn not_green(kernels: Vec<Kernel>, pins: &Pins) -> Vec<String> {
    let cells =
        Unit::plan(&kernels, pins, &Selection::default()).into_iter().map(|unit| unit.compare().0);
    let described = cells.filter(|cell| cell.outcome() != Outcome::Identical).map(|cell| {
        assert!(cell.outcome() >= Outcome::Error);
        let head = format!("{} {} {}", cell.kernel, cell.generator, cell.status);
        format!("{head}: {}", Finding::Migration(Box::new(cell)).sentence())
    });
    described.collect()
}

fn assert_begin(found: &[String], expected: &[&str]) {
    let same = found.len() == expected.len()
        && found.iter().zip(expected).all(|(found, start)| found.starts_with(start));
    assert!(same, "{found:#?}");
}

#[test]
fn a_changed_kernel_is_red_until_it_is_pinned_again() {
    let mut changed = some_kernels();
    for kernel in changed.iter_mut().filter(|kernel| kernel.name == "k_add") {
        if let Program::Wgsl { source, .. } = &mut kernel.program {
            *source = source.replace("return a + b", "return b + a");
        }
    }
    assert_begin(
        &not_green(changed.clone(), &their_pins()),
        &["k_add wgsl DIVERGED", "k_add msl DIVERGED"],
    );
    assert_begin(&not_green(changed.clone(), &Pins::of(&changed).unwrap()), &[]);
}

#[test]
fn changed_cuda_text_is_red_with_no_device() {
    let mut kernels = some_kernels();
    for kernel in kernels.iter_mut().filter(|kernel| kernel.name == "k_exp_strict") {
        if let Program::Cuda(program) = &mut kernel.program {
            program.source.push(' ');
        }
    }
    assert_begin(&not_green(kernels, &their_pins()), &["k_exp_strict cuda DIVERGED"]);
}

#[test]
fn another_naga_turns_every_msl_cell_red() {
    let found = not_green(some_kernels(), &Pins { naga: "1.2.3".to_owned(), ..their_pins() });
    assert_eq!(found.len(), 2 * SOME.len());
    assert!(found.iter().all(|cell| cell.contains("msl DIVERGED: It was pinned under naga 1.2.3")));
}

#[test]
fn a_kernel_on_one_side_only_is_added_or_removed() {
    let mut kernels = some_kernels();
    kernels.iter_mut().filter(|it| it.name == "k_mul").for_each(|it| it.name = "k_times".into());
    let expected = [
        "k_times wgsl ADDED",
        "k_times msl ADDED",
        "k_times cuda ADDED",
        "k_mul wgsl REMOVED",
        "k_mul msl REMOVED",
        "k_mul cuda REMOVED",
    ];
    assert_begin(&not_green(kernels, &their_pins()), &expected);
}

#[test]
fn empty_text_is_an_error_even_when_the_pin_is_of_nothing_too() {
    let (mut kernels, mut pins) = (some_kernels(), their_pins());
    for kernel in kernels.iter_mut().filter(|kernel| kernel.name == "k_abs") {
        match &mut kernel.program {
            Program::Wgsl { source, .. } => source.clear(),
            Program::Cuda(program) => program.source.clear(),
            _ => {}
        }
    }
    let nothing = congruence_schema::Hash::of("").to_string();
    pins.kernels.get_mut("k_abs").unwrap().values_mut().for_each(|hash| hash.clone_from(&nothing));
    assert_begin(
        &not_green(kernels, &pins),
        &["k_abs wgsl ERROR", "k_abs msl ERROR", "k_abs cuda ERROR"],
    );
}
