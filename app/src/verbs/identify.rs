//! `congruence identify`.

use std::path::PathBuf;
use std::process::ExitCode;

use congruence_numerics::{Identified, Match, identify};
use congruence_schema::{Dtype, Value};
use serde_json::json;

use crate::context::Context;
use crate::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What a kernel gave, as FILE or FILE:TENSOR
    output: PathBuf,
    /// What it was given, in any order. May be repeated, and an archive gives all its tensors
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    input: Vec<PathBuf>,
    /// The dtype of files that state none
    #[arg(long)]
    dtype: Option<Dtype>,
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<ExitCode> {
    let Identified { matches, nearest, notes } =
        identify(&context.config.ops(), &args.output, &args.input, args.dtype)?;
    notes.iter().for_each(output::note);
    let json = json!({ "matches": Vec::from_iter(matches.iter().map(as_json)), "nearest": nearest.as_ref().map(as_json) });
    let text = || match (&matches[..], &nearest) {
        ([], None) => "No op gives this output from these inputs.\n".to_owned(),
        ([], Some(nearest)) => {
            format!("No op gives this output from these inputs. The nearest is\n{}", line(nearest))
        }
        _ => matches.iter().map(line).collect(),
    };
    output::result(context.json, &json, text)?;
    Ok(if matches.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Which of the op's outputs it is, if there are several.
fn output_name(Match { call, .. }: &Match) -> Option<&'static str> {
    call.outputs()
        .nth(call.output_place())
        .map(|it| it.0)
        .filter(|_| call.op().signature().outputs.len() > 1)
}

fn as_json(found: &Match) -> serde_json::Value {
    json!({
        "op": found.call.op(),
        "attributes": found.call.stated_attributes(),
        "inputs": serde_json::Map::from_iter(found.inputs.iter().map(|(name, file)| ((*name).to_owned(), json!(file)))),
        "output": output_name(found),
        "relative_error": found.distance,
    })
}

/// The arguments that `check` takes for it.
fn line(found: &Match) -> String {
    let inputs = found.inputs.iter().map(|(name, file)| {
        // No argument can hold a NUL, so a tensor with one in its name cannot be given.
        format!(" --input {name}={}", shlex::try_quote(file).unwrap_or_default())
    });
    let attribute = |(name, value): (String, Value)| match value {
        Value::Real(real) if real.abs() >= f32::MAX.into() => String::new(),
        value => format!(" --attr {name}={value}"),
    };
    let flags: String =
        inputs.chain(found.call.stated_attributes().into_iter().map(attribute)).collect();
    let output = output_name(found).map_or(String::new(), |name| format!("its output {name}, "));
    let error = if found.distance == 0.0 {
        "the same values".to_owned()
    } else {
        format!("relative error {:.1e}", found.distance)
    };
    format!("--op {}{flags}    ({output}{error})\n", found.call.op())
}
