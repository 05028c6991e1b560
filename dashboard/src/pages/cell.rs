//! `/cell/{id}`: one verdict and its evidence.

use axum::extract::{self, Path};
use axum::response::Html;
use congruence_schema::{
    Compilation, Finding, Guard, MigrationCell, RecordedCell, Run, RuntimeCell, Verdict,
    WaiverStanding,
};
use leptos::prelude::*;

use crate::components::age::age_of;
use crate::components::cells::{attributes, cell_row, device, facts, or_dash, table};
use crate::components::claims;
use crate::components::diff::Kept;
use crate::components::evidence::{self, against_oracle, against_truth};
use crate::components::mark::{self, Mark};
use crate::components::shell::{Page, Refresh};
use crate::failure::Failure;
use crate::state::{Detail, State};

pub(crate) async fn page(
    state: extract::State<State>,
    Path(id): Path<String>,
) -> Result<Html<String>, Failure> {
    let detail = state.detail(&id).await?;
    let finding = &detail.recorded.cell.finding;
    let kept = match finding {
        Finding::Migration(cell) => Kept::read(cell, &state.ledger).await?,
        Finding::Runtime(_) => Kept::default(),
    };
    let waivers = state.current().await?.waivers();
    let waiver = waivers.iter().find(|it| it.cell == Some(detail.recorded.id));
    Ok(Page::new(&finding.subject(), Refresh::Steady).render(|| {
        let evidence = match finding {
            Finding::Runtime(cell) => runtime(cell),
            Finding::Migration(cell) => migration(cell, &kept),
        };
        view! {
            {lead(&detail, waiver)}
            {evidence}
            <div class="panels">
                {finding.claim().map(claims::panel)}
                {detail.environment.as_ref().map(environment)}
                {ledger(&detail.recorded)}
            </div>
            {history(&detail.history)}
        }
    }))
}

fn lead(detail: &Detail, waiver: Option<&WaiverStanding>) -> AnyView {
    let Detail { recorded, current, .. } = detail;
    let (finding, outcome) = (&recorded.cell.finding, recorded.outcome);
    let claimed = finding.claim().map(claims::caveat);
    let caveats = finding.runtime().map(|cell| evidence::caveats(&cell.verdict));
    let software = finding.runtime().is_some_and(|cell| cell.software_device).then(|| {
        view! { <p class="notice">"This ran on a software device, and says nothing of any GPU."</p> }
    });
    let replaced = (!current).then(|| {
        view! { <p class="notice"><b>"This cell is not current."</b>" A later run has replaced or retired it."</p> }
    });
    let waiver = waiver.map(|it| view! { <p class="notice">{it.sentence()}</p> });
    let op = finding.op().and_then(|op| op.parse::<congruence_schema::Op>().ok());
    view! {
        <section class="lead">
            <h1>{finding.subject()}</h1>
            <p class="verdict verbatim"><Mark outcome label=mark::label(recorded) />" "{finding.sentence()}</p>
            <ul class="trail">
                <li><code>{finding.status()}</code></li>
                <li>{recorded.cell.time().map(|_| "measured ")}{age_of(&recorded.cell)}</li>
                {op.map(|op| view! { <li><a href=format!("/op/{op}")>{format!("all cells of {op}")}</a></li> })}
                <li><a href=format!("/api/v1/cells/{}", recorded.id)>"this cell as JSON"</a></li>
            </ul>
            <div class="notices">{replaced}{waiver}{claimed}{caveats}{software}</div>
        </section>
    }
    .into_any()
}

fn runtime(cell: &RuntimeCell) -> AnyView {
    let verdict = &cell.verdict;
    let inputs = cell.inputs.iter().map(|(name, shape)| format!("{name} {shape:?}"));
    let case = vec![
        (
            "Kernel",
            cell.variant
                .map_or(cell.kernel.clone(), |variant| format!("{}, {variant}", cell.kernel)),
        ),
        ("Owner", verdict.owner.clone().unwrap_or_default()),
        ("Device", device(cell)),
        ("Driver", or_dash(cell.driver.as_ref())),
        (
            "Oracle",
            cell.oracle_version.as_ref().map_or(cell.oracle.clone(), |version| {
                format!("{}, version {version}", cell.oracle)
            }),
        ),
        ("Inputs", inputs.collect::<Vec<_>>().join(", ")),
        ("Attributes", attributes(cell)),
        ("Dtype", or_dash(cell.dtype)),
        ("Suite", or_dash(cell.suite)),
        ("Seed", or_dash(cell.seed)),
    ];
    // A claim may have figures and no population.
    let has_figures =
        verdict.total_floats.or(verdict.max_ulp).is_some() || verdict.abs_max.is_some();
    let measured = has_figures.then(|| view! { {against_oracle(verdict)}{against_truth(verdict)} });
    view! {
        {evidence::causes(verdict)}
        <div class="panels">
            {measured}
            {facts("Case", case.into_iter().filter(|(_, value)| !value.is_empty()).collect())}
            {(!verdict.guards.is_empty()).then(|| guards(verdict))}
            {verdict.compilation.as_ref().map(compilation)}
        </div>
        {evidence::elements(cell)}
    }
    .into_any()
}

fn guards(verdict: &Verdict) -> AnyView {
    let line = |&guard: &Guard| {
        let state = match (verdict.guards.contains(&guard), verdict.flags.contains(&guard.flag())) {
            (_, true) => format!("tripped: {}", guard.flag()),
            (true, _) => "held".to_owned(),
            _ => "not run".to_owned(),
        };
        let name = match guard {
            Guard::Canaries => "Canaries",
            Guard::InputHashes => "Inputs read back",
            Guard::SecondRun => "Second run",
            Guard::RowAlone => "One row alone",
        };
        (name, state)
    };
    facts("Guards", Guard::ALL.iter().map(line).collect())
}

fn compilation(compiled: &Compilation) -> AnyView {
    let lines = [
        ("Compiler", Some(compiled.compiler.clone())),
        ("Options", Some(compiled.options.join(" "))),
        ("Compute capability", compiled.compute_capability.clone()),
        ("Registers", compiled.registers.map(|count| count.to_string())),
        ("Local memory", compiled.local_bytes.map(|bytes| format!("{bytes} bytes"))),
    ];
    facts(
        "Compilation",
        lines.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
    )
}

fn migration(cell: &MigrationCell, kept: &Kept) -> AnyView {
    let side = |title, label: &String, hash: &Option<String>, normalised: &Option<String>| {
        let mut lines = vec![
            ("Kernel", cell.kernel.clone()),
            ("Text", format!("{}, {label}", cell.generator)),
            ("SHA-256", or_dash(hash.as_ref())),
        ];
        lines.extend(normalised.clone().map(|hash| ("Normalised", hash)));
        facts(title, lines)
    };
    view! {
        {kept.diffs(cell)}
        <div class="panels">
            {side("Before", &cell.before_label, &cell.before_sha256, &cell.before_normalised_sha256)}
            {side("After", &cell.after_label, &cell.after_sha256, &cell.after_normalised_sha256)}
            {kept.pin()}
        </div>
    }
    .into_any()
}

fn environment(run: &Run) -> AnyView {
    let (host, build) = (&run.opening.host, &run.opening.build);
    facts(
        if run.opening.is_import() { "Imported on" } else { "Environment" },
        vec![
            ("Collector", run.opening.collector.clone()),
            ("Host", format!("{}, {}, {} {}", host.name, host.arch, host.os, host.kernel)),
            ("Build", format!("Congruence {}, {}", build.version, build.rustc)),
            ("Commit", or_dash(build.commit.as_ref())),
            ("Executable", or_dash(build.executable_sha256.as_ref())),
            ("Run", run.id.to_string()),
        ],
    )
}

fn ledger(recorded: &RecordedCell) -> AnyView {
    let mut record = vec![("Id", recorded.id.to_string()), ("Key", recorded.key.to_string())];
    if let Some(RuntimeCell { verdict, .. }) = recorded.cell.finding.runtime() {
        let hashes = [
            ("Kernel source", &verdict.source_sha256),
            ("Inputs", &verdict.input_sha256),
            ("Kernel output", &verdict.output_sha256),
            ("Oracle output", &verdict.oracle_sha256),
        ];
        record.extend(hashes.into_iter().filter_map(|(name, hash)| Some((name, hash.clone()?))));
    }
    facts("Record", record)
}

fn history(cells: &[RecordedCell]) -> Option<AnyView> {
    let row = |recorded: &RecordedCell| {
        let (hash, seed) = match &recorded.cell.finding {
            Finding::Runtime(cell) => (&cell.verdict.output_sha256, cell.seed),
            Finding::Migration(cell) => (&cell.after_sha256, None),
        };
        let short = hash.as_ref().map(|hash| hash.chars().take(12).collect::<String>());
        cell_row(recorded, [recorded.cell.finding.sentence(), or_dash(short), or_dash(seed)])
    };
    table(
        "History",
        &["Verdict", "Finding", "Output hash", "Seed", "Measured"],
        cells.iter().map(row).collect(),
    )
}
