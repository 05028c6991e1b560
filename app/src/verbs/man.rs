//! `congruence man`.

use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use clap::Command;
use clap_mangen::Man;
use congruence_schema::UnknownName;
use serde_json::json;

use crate::args::Shared;
use crate::destination::unwritable;
use crate::output;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  congruence man collect | man -l -
  congruence man --output ~/.local/share/man/man1")]
pub struct Args {
    /// Print this verb's page [default: the page that lists the verbs]
    verb: Vec<String>,
    /// Write every page into this folder instead
    #[arg(long, short, value_name = "DIR", conflicts_with = "verb")]
    output: Option<PathBuf>,
}

pub fn run(shared: &Shared, cli: Command, args: Args) -> anyhow::Result<()> {
    let mut cli = cli.disable_help_subcommand(true);
    if let Some(folder) = args.output {
        std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(cli, &folder))
            .with_context(|| unwritable(&folder))?;
        let folder = folder.display().to_string();
        let text = || format!("The pages are in {folder}.");
        return Ok(output::result(shared.json, &json!({ "folder": folder }), text)?);
    }
    cli.build();
    let command = args.verb.iter().try_fold(&cli, |parent, name| {
        ensure!(parent.has_subcommands(), "{parent} has no verbs of its own, such as {name:?}");
        let verbs = || parent.get_subcommands().filter(|it| !it.is_hide_set());
        let unknown = || UnknownName::new("verb", name, verbs().map(Command::get_name));
        Ok(verbs().find(|it| it.get_name() == name).ok_or_else(unknown)?)
    })?;
    let mut page = Vec::new();
    Man::new(command.clone()).render(&mut page)?;
    let page = String::from_utf8(page)?;
    Ok(output::result(shared.json, &json!({ "page": page }), || page)?)
}
