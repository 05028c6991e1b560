//! `congruence backends`.

use congruence_collector::describe_backends;
use congruence_schema::BackendReport;

use crate::context::Context;
use crate::output;

pub fn run(context: &Context) -> anyhow::Result<()> {
    let backends = describe_backends(&context.worker()?);
    let text = || backends.iter().map(describe).collect();
    Ok(output::result(context.json, &serde_json::json!({ "backends": backends }), text)?)
}

/// Two lines: the device and its driver, or the reason and the remedy.
pub fn describe(report: &BackendReport) -> String {
    let (state, first, second) = match (&report.device, &report.unavailable) {
        (Some(device), _) if device.software => {
            ("ready", format!("{}, a software device", device.model), &device.driver)
        }
        (Some(device), _) => ("ready", device.model.clone(), &device.driver),
        (None, Some(why)) => ("unavailable", why.reason.clone(), &why.help),
        (None, None) => return String::new(),
    };
    format!("{:<8}{state:<13}{first}\n{:<21}{second}\n", report.backend, "")
}
