//! `congruence backends`.

use congruence_collector::describe_devices;

use crate::context::Context;
use crate::{output, report};

pub fn run(context: &Context) -> anyhow::Result<()> {
    let devices = describe_devices(&context.worker()?);
    let mut backends: Vec<_> = devices.iter().map(|line| &line.report).collect();
    backends.dedup_by_key(|report| report.backend);
    let text = || devices.iter().map(|line| report::backend(&line.report, Some(line))).collect();
    let json = serde_json::json!({ "backends": backends, "devices": devices });
    Ok(output::result(context.json, &json, text)?)
}
