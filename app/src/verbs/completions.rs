//! `congruence completions`.

use clap::builder::PossibleValuesParser;
use clap::{Arg, Command};
use clap_complete::Shell;
use congruence_numerics::Op;
use congruence_numerics::zoo::Specimen;
use congruence_schema::{Axis, Backend, CauseName, Outcome, Profile, Suite, Variant};
use serde_json::json;

use crate::args::Shared;
use crate::output;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  congruence completions bash > ~/.local/share/bash-completion/completions/congruence
  congruence completions fish > ~/.config/fish/completions/congruence.fish
  congruence completions zsh > \"${fpath[1]}/_congruence\"")]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(shared: &Shared, cli: Command, Args { shell }: Args) -> anyhow::Result<()> {
    // clap_complete would offer the hidden verbs too.
    let verbs = cli.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
    let mut offered = Command::new("congruence")
        .version(env!("CARGO_PKG_VERSION"))
        .args(cli.get_arguments())
        .subcommands(verbs.map(|verb| verb.mut_args(with_names)));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut offered, cli.get_name(), &mut script);
    let script = String::from_utf8(script)?;
    Ok(output::result(shared.json, &json!({ "script": script }), || script)?)
}

/// These values are parsed by the libraries, which suggest the nearest name, so clap has no list of them.
fn with_names(arg: Arg) -> Arg {
    fn all<T: Copy>(values: &[T], name: fn(T) -> &'static str) -> Vec<&'static str> {
        values.iter().copied().map(name).collect()
    }
    let names = match arg.get_id().as_str() {
        "axis" => all(Axis::ALL, Axis::as_str),
        "backend" => all(Backend::ALL, Backend::as_str),
        "cause" => all(CauseName::ALL, CauseName::as_str),
        "dtype" => vec!["float32", "float16", "bfloat16"],
        "op" => Op::names().to_vec(),
        "outcome" => all(Outcome::ALL, Outcome::as_str),
        "profile" => all(Profile::ALL, Profile::as_str),
        "specimens" => Specimen::all().iter().map(|it| it.name).collect(),
        "suite" => all(Suite::ALL, Suite::as_str),
        "variant" => all(Variant::ALL, Variant::as_str),
        _ => return arg,
    };
    arg.value_parser(PossibleValuesParser::new(names))
}
