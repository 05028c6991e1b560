//! Where a cell came from, the proof that the ledger holds it, and how to measure it again.

use std::path::Path;

use congruence_ledger::{Error, Inclusion};
use congruence_schema::{RecordedCell, Run, grouped};
use leptos::prelude::*;

use crate::routes::state::State;
use crate::view::components::links::downloads;
use crate::view::components::shell::command;
use crate::view::components::table::{aside, counted, definitions, fact, facts, panel, scrolling};
use crate::view::components::{claims, run};

pub(super) struct Record {
    run: Option<Run>,
    inclusion: Option<Inclusion>,
    /// The flags that name the files of this server, unless the cell was pushed from another host.
    flags: Option<String>,
}

impl Record {
    pub(super) async fn read(recorded: &RecordedCell, state: &State) -> Result<Self, Error> {
        let (ledger, mut flags) = (&state.ledger, None);
        let run = ledger.run(recorded.cell.run).await?;
        if let Some(run) = &run
            && ledger.record_of(run.clone()).await?.token.is_none()
        {
            let files = [("ledger", Some(ledger.path())), ("config", state.host.config.as_deref())];
            flags = Some(files.into_iter().filter_map(|(name, path)| flag(name, path?)).collect());
        }
        Ok(Self { run, inclusion: ledger.inclusion(recorded.id).await?, flags })
    }

    pub(super) fn view(&self, recorded: &RecordedCell) -> AnyView {
        let json = serde_json::to_string_pretty(recorded).unwrap_or_default();
        view! {
            <div class="panels" data-key="record">
                {recorded.cell.finding.claim().map(claims::panel)}
                {self.run.as_ref().map(run::environment)}
                {hashes(recorded)}
                {self.proof(recorded)}
            </div>
            <details class="panel" data-key="json">
                <summary><h2>"JSON"</h2></summary>
                <p><a href=format!("/api/v1/cells/{}", recorded.id)>"With its run and history, from the API"</a></p>
                {scrolling("The cell as JSON", view! { <pre>{json}</pre> })}
            </details>
            <section id="replay" class="panel" data-key="replay"><h2>"Replay"</h2>{self.replay(recorded)}</section>
        }
        .into_any()
    }

    fn proof(&self, recorded: &RecordedCell) -> AnyView {
        let download = view! { <p>{downloads([("key", &*recorded.key.to_string())])}</p> };
        let Some(Inclusion { index, leaf_hash, path, checkpoint, signer }) = &self.inclusion else {
            let why = "This ledger is of an older format, and is not signed.";
            return panel("Ledger proof", view! { <p>{why}</p>{download} });
        };
        let steps = path.iter().map(|hash| view! { <li class="hash">{hash.to_string()}</li> });
        let lines = [
            ("Entry", format!("{} of {}", grouped(index + 1), grouped(checkpoint.size))),
            ("Leaf", leaf_hash.to_string()),
            ("Root", checkpoint.root.to_string()),
            ("Signed by", signer.fingerprint()),
        ];
        let content = view! {
            {definitions(lines.map(|(name, value)| (name, fact(value))))}
            <details>
                <summary>{format!("The path from leaf to root: {}", counted(path.len(), "step"))}</summary>
                <ol>{steps.collect_view()}</ol>
            </details>
            <p class="aside">"This server has followed the path and checked the signature. To check without trusting it, run "<code>"congruence verify"</code>" on the download."</p>
            {download}
        };
        panel("Ledger proof", content)
    }

    fn replay(&self, recorded: &RecordedCell) -> AnyView {
        let has_case = self.run.as_ref().is_some_and(|run| run.opening.runs_kernels());
        let cannot =
            |why: &'static str| view! { <p>"This cell cannot be replayed. "{why}</p> }.into_any();
        if !has_case {
            return cannot(
                "It was imported or checked from files, so the ledger does not hold its case.",
            );
        } else if recorded.cell.is_absence() {
            return cannot("Nothing was run for it.");
        }
        let (place, flags) = match &self.flags {
            Some(flags) => ("on the host of this server".to_owned(), flags.as_str()),
            None => (format!("beside the ledger and config of {}", recorded.cell.collector), ""),
        };
        view! {
            {command(format!("congruence replay {}{flags}", recorded.id))}
            {aside(format!("Run it {place}. It measures the same case with today’s kernel, and records nothing."))}
        }
        .into_any()
    }
}

/// A flag that names a file from any folder, as a shell takes it.
fn flag(name: &str, path: &Path) -> Option<String> {
    Some(format!(" --{name} {}", shlex::try_quote(std::path::absolute(path).ok()?.to_str()?).ok()?))
}

fn hashes(recorded: &RecordedCell) -> AnyView {
    let verdict = recorded.verdict();
    let lines = [
        ("Id", Some(recorded.id.to_string())),
        ("Key", Some(recorded.key.to_string())),
        ("Kernel source", verdict.and_then(|it| it.source_sha256.clone())),
        ("What it depends on", verdict.and_then(|it| it.dependencies_sha256.clone())),
        ("Its launch", verdict.and_then(|it| it.settings_sha256.clone())),
        ("Inputs", verdict.and_then(|it| it.input_sha256.clone())),
        ("Kernel output", verdict.and_then(|it| it.output_sha256.clone())),
        ("Oracle output", verdict.and_then(|it| it.oracle_sha256.clone())),
    ];
    facts("Hashes", lines)
}
