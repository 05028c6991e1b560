//! `congruence zoo`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context as _;
use congruence_numerics::files::write_npy;
use congruence_numerics::zoo::{Outputs, Specimen};
use congruence_numerics::{Checked, Dtype, Tensor};
use serde_json::{Value, json};

use crate::context::Context;
use crate::destination;
use crate::output::{self, GATE_FAILED};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exit codes: 0 every cause was recovered, 1 one was not, 2 could not do the job."
)]
pub struct Args {
    /// The specimens to run and show in full [default: all, a line each]
    #[arg(value_name = "NAME", value_parser = Specimen::named)]
    specimens: Vec<Specimen>,
    /// The seed of their inputs
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Also save each one's tensors in a folder under this, with the command that checks them
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<ExitCode> {
    let are_named = !args.specimens.is_empty();
    let specimens = if are_named { args.specimens } else { Specimen::all() };
    let (mut lines, mut results, mut missed) = (Vec::new(), Vec::new(), 0);
    for specimen in &specimens {
        let outputs = specimen.run(args.seed);
        let checked = outputs.check();
        let save = |folder: &PathBuf| save(&folder.join(specimen.name), &outputs);
        let saved = args.output.as_ref().map(save).transpose()?;
        missed += usize::from(!specimen.is_recovered_by(&checked));
        lines.push(if are_named { in_full(specimen, &checked) } else { line(specimen, &checked) });
        let mut result = as_json(specimen, &checked);
        result["check"] = json!(saved);
        results.push(result);
    }
    lines.push(format!(
        "{} of {} planted causes recovered.",
        results.len() - missed,
        results.len()
    ));
    if let Some(folder) = args.output.as_deref().map(Path::display) {
        lines.push(format!(
            "Each folder under {folder} holds its tensors, and in check.sh the command."
        ));
    }
    output::result(context.json, &json!({ "specimens": results }), || lines.join("\n"))?;
    Ok(if missed == 0 { ExitCode::SUCCESS } else { ExitCode::from(GATE_FAILED) })
}

pub fn in_full(specimen: &Specimen, checked: &Checked) -> String {
    format!("{}: {}\n\n{checked}", specimen.name, specimen.story)
}

fn line(specimen: &Specimen, checked: &Checked) -> String {
    let found = match checked.verdict().causes.first() {
        Some(first) if specimen.is_recovered_by(checked) => first.confidence.as_str(),
        _ => "MISSED",
    };
    format!("{:<23}{:<22}{found:<8}{}", specimen.name, specimen.cause, specimen.story)
}

pub fn as_json(specimen: &Specimen, checked: &Checked) -> Value {
    json!({
        "name": specimen.name,
        "story": specimen.story,
        "planted": specimen.cause,
        "recovered": specimen.is_recovered_by(checked),
        "cell": checked.cell,
    })
}

/// Returns the arguments of `check`, for the folder that the files are in.
fn save(folder: &Path, outputs: &Outputs) -> anyhow::Result<String> {
    let unwritable = || destination::unwritable(folder);
    std::fs::create_dir_all(folder).with_context(unwritable)?;
    let write = |name: &str, tensor: &Tensor| {
        let file = format!("{name}.npy");
        let written = File::create(folder.join(&file)).and_then(|to| write_npy(tensor, to));
        written.with_context(unwritable).map(|()| file)
    };
    // A bare tensor is an op's first output, so indices are saved under their name.
    let later = outputs.call.iter().flat_map(|it| it.outputs().skip(1).take(it.output_place()));
    let output = later.last().map(|(output, ..)| output);
    let write_side = |name: &str, tensor: &Tensor| {
        let Some(output) = output else { return write(name, tensor) };
        let (file, values) =
            (format!("{name}.json"), Vec::from_iter(tensor.values().map(|it| it as i64)));
        let rows = Vec::from_iter(values.chunks(tensor.shape().last().copied().unwrap_or(1)));
        let written = std::fs::write(folder.join(&file), json!({ output: rows }).to_string());
        written.with_context(unwritable).map(|()| file)
    };
    let mut args = vec![
        write_side("reference", &outputs.reference)?,
        write_side("candidate", &outputs.candidate)?,
    ];
    if let Some(call) = &outputs.call {
        args.push(format!("--op {}", call.op()));
        for (name, input) in call.stored_inputs() {
            args.push(format!("--input {}", write(name, input)?));
        }
        args.extend(call.attributes().iter().map(|(name, value)| format!("--attr {name}={value}")));
    }
    if let Some(rerun) = &outputs.rerun {
        args.push(format!("--rerun {}", write("rerun", rerun)?));
    }
    let dtype = outputs.candidate.dtype();
    args.extend((dtype != Dtype::Float32).then(|| format!("--dtype {dtype}")));
    let args = args.join(" ");
    let script = format!("cd \"$(dirname \"$0\")\" && congruence check {args} \"$@\"\n");
    std::fs::write(folder.join("check.sh"), script).with_context(unwritable)?;
    Ok(args)
}
