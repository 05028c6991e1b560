//! A release must not ship with red migration cells.

use congruence_collector::Pins;
use congruence_runners::Kernel;

#[test]
fn the_released_pins_are_what_the_built_in_kernels_emit() {
    assert!(
        Pins::of(&Kernel::built_in()).unwrap() == Pins::released(),
        "a kernel or naga changed; if that was meant, run `cargo run --example pin`"
    );
}
