//! Accepts what the built-in kernels emit today as the release's baseline:
//!
//! ```sh
//! cargo run --example pin
//! ```

use congruence_collector::Pins;
use congruence_runners::Kernel;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/pins.json");
    let pins = Pins::of(&Kernel::built_in())?;
    std::fs::write(path, serde_json::to_string_pretty(&pins)? + "\n")?;
    println!("pinned {} kernels under naga {} in {path}", pins.kernels.len(), pins.naga);
    Ok(())
}
