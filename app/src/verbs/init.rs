//! `congruence init`.

use crate::args::Shared;
use crate::output;

pub fn run(shared: &Shared) -> anyhow::Result<()> {
    let [config, kernel] = congruence_collector::init(shared.config.as_deref())?;
    let [config, kernel] = [config, kernel].map(|path| path.display().to_string());
    let text = || format!("Wrote {config} and {kernel}. Check it with `congruence collect`.");
    Ok(output::result(shared.json, &serde_json::json!({ "files": [&config, &kernel] }), text)?)
}
