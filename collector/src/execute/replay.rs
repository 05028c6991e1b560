//! Running one recorded cell again. Nothing is appended.

use congruence_ledger::Ledger;
use congruence_schema::{
    Axis, Difference, Finding, MigrationCell, Outcome, Profile, RecordedCell, RuntimeCell, SWEEP,
    cell_environment_changes,
};
use serde::Serialize;

use super::runtime::Execution;
use crate::kernels::case_of;
use crate::{Collector, Config, Job, PlanError, Selection};

/// A recorded cell beside what its case gives today.
#[derive(Debug, Serialize)]
pub struct Replayed {
    /// Whether the kernel's output, or the emitted text, has the recorded hash.
    pub same_bits: bool,
    /// The cell that was replayed.
    pub recorded: RecordedCell,
    /// What was found this time.
    pub replayed: Finding,
    /// What differs in the circumstances of the two.
    pub environment: Vec<Difference>,
}

/// A cell that cannot be run again here.
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    /// The reason is a clause.
    #[error("the cell cannot be replayed: {0}")]
    Impossible(String),
    /// Its kernel or oracle is not at hand.
    #[error(
        "the cell cannot be replayed: {0}\nhelp: a user's kernel needs the config that it was collected with"
    )]
    Setup(String),
    /// The ledger failed.
    #[error(transparent)]
    Ledger(#[from] congruence_ledger::Error),
}

impl From<PlanError> for ReplayError {
    fn from(error: PlanError) -> Self {
        Self::Setup(error.to_string().lines().next().unwrap_or_default().to_owned())
    }
}

fn impossible(why: impl ToString) -> ReplayError {
    ReplayError::Impossible(why.to_string())
}

impl Collector {
    /// Draws the cell's case again from its recorded seed, and runs today's kernel on it: on the
    /// recorded device if this host has it, and else on the default one.
    pub async fn replay(
        &self,
        typed: &str,
        config: &Config,
        ledger: &Ledger,
    ) -> Result<Replayed, ReplayError> {
        let recorded = ledger.cell(ledger.id_of(typed).await?).await?;
        let recorded = recorded.ok_or_else(|| impossible("that id is another kind of entry's"))?;
        let run =
            ledger.run(recorded.cell.run).await?.ok_or_else(|| impossible("it has no run"))?;
        let no_case = "it was imported or checked from files, so the ledger does not hold its case";
        let profile = match run.opening.profile.as_str() {
            SWEEP => Profile::Nightly,
            name => name.parse().map_err(|_| impossible(no_case))?,
        };
        let was = &recorded.cell.finding;
        let replayed: Finding = match was {
            Finding::Runtime(cell) => self.run_again(cell, profile, config)?.into(),
            Finding::Migration(cell) => self.emit_again(cell, config, ledger).await?.into(),
        };
        if replayed.outcome() == Outcome::Skipped {
            return Err(impossible(replayed.sentence()));
        }
        let today = self.opening("", 0);
        Ok(Replayed {
            same_bits: was.output_sha256().is_some()
                && was.output_sha256() == replayed.output_sha256(),
            environment: cell_environment_changes([was, &replayed], Some([&run.opening, &today])),
            recorded,
            replayed,
        })
    }

    fn run_again(
        &self,
        cell: &RuntimeCell,
        profile: Profile,
        config: &Config,
    ) -> Result<RuntimeCell, ReplayError> {
        let device = cell.device.clone().ok_or_else(|| impossible("nothing was run for it"))?;
        let selection = Selection {
            axis: Some(Axis::Runtime),
            kernels: vec![cell.kernel.clone()],
            backends: vec![cell.backend],
            seed: cell.seed.unwrap_or_default(),
            ..Selection::default()
        };
        let job =
            Job::of_swept(cell, &selection, config).unwrap_or_else(|| Job::new(selection, profile));
        let job = Job { oracle: Some(cell.oracle.clone()), ..job };
        let (mut plan, case) = (job.cases(config)?, case_of(cell));
        plan.groups.retain_mut(|group| {
            group.implementations.retain(|it| Some(it.op.as_str()) == cell.op.as_deref());
            for samples in group.samples.iter_mut() {
                samples.retain(|it| Some(it.op()) == cell.op.as_deref() && it.case() == case);
            }
            !group.implementations.is_empty()
        });
        // Without that device, the plan keeps the default ones.
        let _ = plan.pick_devices(&[device], &self.worker);
        plan.start_oracle(&self.worker)?;

        let (oracles, mut cells) = (std::mem::take(&mut plan.oracles), Vec::new());
        Execution::start(&plan, oracles, &self.worker).measure(|cell| {
            cells.push(cell);
            Some(())
        });
        let nearest = |it: &RuntimeCell| (it.device != cell.device, it.driver != cell.driver);
        let again = cells.into_iter().min_by_key(nearest);
        let mut again = again.ok_or_else(|| impossible("its kernel no longer has that case"))?;
        again.verdict.fresh_seed = cell.verdict.fresh_seed;
        if again.device.is_none() {
            return Err(impossible(again.verdict.reason.unwrap_or_default()));
        }
        match again.verdict.input_sha256.as_ref().zip(cell.verdict.input_sha256.as_ref()) {
            Some((new, old)) if new != old => {
                Err(impossible("its inputs are no longer the recorded ones"))
            }
            _ => Ok(again),
        }
    }

    async fn emit_again(
        &self,
        cell: &MigrationCell,
        config: &Config,
        ledger: &Ledger,
    ) -> Result<MigrationCell, ReplayError> {
        let name = if cell.is_users() { &cell.generator } else { &cell.kernel };
        let (axis, kernels) = (Some(Axis::Migration), vec![name.clone()]);
        let selection = Selection { axis, kernels, ..Selection::default() };
        let mut plan = Job::new(selection, Profile::Quick).cases(config)?;
        plan.generators.retain(|name| name == cell.generator);
        let generated = plan.generators.run(&self.name, ledger).await?;
        let built_in = plan.units.iter().map(|unit| unit.compare().0);
        let generated = || generated.iter().flat_map(|it| &it.cells);
        let mut all = generated().cloned().chain(built_in);
        let again = all.find(|it| (&it.kernel, &it.generator) == (&cell.kernel, &cell.generator));
        let failure = generated().find(|it| it.outcome() == Outcome::Error);
        again.or(failure.cloned()).ok_or_else(|| {
            ReplayError::Setup(format!("no generator {} emits {}", cell.generator, cell.kernel))
        })
    }
}
