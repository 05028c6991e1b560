//! Turning a plan into sweeps: each unary kernel on every bit pattern of each of its dtypes.

mod run;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use congruence_numerics::{Call, Patterns, Sweeping, Tensor};
use congruence_schema::{Attributes, Axis, Dtype, Hash, Profile, RuntimeCell, SWEEP};

pub(crate) use self::run::cells;
use crate::heat::Heat;
use crate::sample::{Given, Sample};
use crate::{Config, Job, Plan, Selection, Share};

/// A sweep that cannot be planned.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SweepError {
    /// An op or a kernel that was named has no unary case, or nothing that was selected has.
    #[error(
        "{0} cannot be swept\nhelp: a sweep takes kernels of one input whose output has its shape and dtype, such as exp, tanh or gelu_erf, in f32, f16 or bf16"
    )]
    NotUnary(String),
    /// The attributes that were given do not fit a kernel.
    #[error(
        "{0}\nhelp: --attr applies to every selected kernel; choose them with --op or --kernel"
    )]
    Attributes(String),
}

/// How far a plan's sweeps have come. Any thread may read it.
#[derive(Debug, Default)]
pub struct SweepProgress {
    done: AtomicU64,
    planned: AtomicU64,
    abandoned: AtomicBool,
}

impl SweepProgress {
    /// The inputs that have been judged or given up, and how many there are in all.
    pub fn inputs(&self) -> (u64, u64) {
        (self.done.load(Ordering::Relaxed), self.planned.load(Ordering::Relaxed))
    }

    pub(crate) fn advance(&self, inputs: usize) {
        self.done.fetch_add(inputs as u64, Ordering::Relaxed);
    }

    /// Nobody waits for the cells any more.
    pub(crate) fn abandon(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }
}

/// The sweep of one op in one dtype, which its kernels share.
#[derive(Debug, Clone)]
pub(crate) struct Swept {
    /// A task of the shape that a kernel is run on.
    pub template: Arc<Given>,
    pub patterns: Patterns,
    /// `all`, or a shard's `I/N`.
    part: String,
    pub progress: Arc<SweepProgress>,
}

impl Swept {
    /// The shape of its input, and its attributes, as its cells have them.
    pub(crate) fn case(&self) -> (BTreeMap<String, Vec<usize>>, Attributes) {
        let mut attributes = self.template.task().attributes().clone();
        attributes.insert(SWEEP.to_owned(), self.part.as_str().into());
        let name = self.template.task().given()[0].0.to_owned();
        ([(name, vec![self.patterns.count()])].into(), attributes)
    }

    fn describe(&self, cell: &mut RuntimeCell) {
        (cell.inputs, cell.attributes) = self.case();
        cell.dtype = Some(self.patterns.dtype());
        cell.shape = Some(self.patterns.count().to_string());
    }
}

impl Job {
    /// A sweep of the unary kernels that a selection admits, with these attributes in place of their
    /// first case's.
    pub fn sweep(selection: Selection, attributes: Attributes) -> Self {
        // That profile has every dtype.
        let selection = Selection { axis: Some(Axis::Runtime), ..selection };
        Self { sweep: Some(attributes), ..Self::new(selection, Profile::Nightly) }
    }

    /// The sweep that gave a cell, if one did.
    pub(crate) fn of_swept(cell: &RuntimeCell, selection: &Selection) -> Option<Self> {
        let ops = Vec::from_iter(cell.op.as_ref()?.parse());
        let (selection, mut attributes) =
            (Selection { ops, ..selection.clone() }, cell.attributes.clone());
        attributes.remove(SWEEP);
        Some(Self { share: cell.swept_part()?.parse().ok(), ..Self::sweep(selection, attributes) })
    }

    pub(crate) fn sweeps(
        &self,
        mut plan: Plan,
        attributes: &Attributes,
        config: &Config,
    ) -> Result<Plan, SweepError> {
        let progress = Arc::new(SweepProgress::default());
        for heat in &mut plan.heats {
            heat.keep_sweeps(attributes, self.share.as_ref(), &progress)?;
        }
        plan.heats.retain(|heat| !heat.entrants.is_empty());
        let entrants = || plan.heats.iter().flat_map(|heat| &heat.entrants);
        let Selection { ops, kernels, .. } = &self.selection;
        let lacks_op = |op: &&str| !entrants().any(|it| it.op == *op);
        // A kernel of an op outside the catalogue may only be another's oracle.
        let serves =
            |name: &str| config.kernels().iter().any(|it| it.oracle.as_deref() == Some(name));
        let lacks_kernel = |name: &&str| !serves(name) && !entrants().any(|it| it.name == *name);
        let unswept = (ops.iter().map(|op| op.as_str()).find(lacks_op))
            .or_else(|| kernels.iter().map(String::as_str).find(lacks_kernel))
            .or(plan.heats.is_empty().then_some("what the filters leave"));
        if let Some(name) = unswept {
            return Err(SweepError::NotUnary(name.to_owned()));
        }
        let samples = plan.heats.iter().flat_map(|heat| heat.samples.iter().flatten());
        let inputs = samples.filter_map(Sample::swept).map(|swept| swept.patterns.count() as u64);
        progress.planned.store(inputs.sum(), Ordering::Relaxed);
        if let Some(share) = &self.share {
            let digest = Hash::of(serde_json::json!([self.digest(share), attributes]).to_string());
            plan.mark_as(share.clone(), digest.id());
        }
        Ok(Plan { sweeping: Some(progress), ..plan })
    }
}

impl Heat {
    /// Replaces its cases by a sweep of each unary op in each dtype, and drops the other kernels.
    fn keep_sweeps(
        &mut self,
        attributes: &Attributes,
        share: Option<&Share>,
        progress: &Arc<SweepProgress>,
    ) -> Result<(), SweepError> {
        let Ok(samples) = &self.samples else { return Ok(()) };
        let (index, count) = share.map_or((0, 1), |share| (share.index, share.count));
        let part = if count == 1 { "all".to_owned() } else { format!("{index}/{count}") };
        let mut groups: Vec<((&str, Dtype), Vec<&Sample>)> = Vec::new();
        for sample in samples {
            match groups.iter_mut().find(|(key, _)| *key == (sample.op(), sample.dtype())) {
                Some((_, group)) => group.push(sample),
                None => groups.push(((sample.op(), sample.dtype()), vec![sample])),
            }
        }
        let mut sweeps = Vec::new();
        for ((op, dtype), group) in groups {
            let Some(patterns) = Patterns::shard(dtype, index, count) else { continue };
            let Some(template) = self.template(&group, patterns, attributes)? else { continue };
            for kernel in self.entrants.iter().filter(|kernel| kernel.op == op) {
                let clash = (template.task().attributes().contains_key(SWEEP))
                    .then(|| format!("its attribute `{SWEEP}` has the name that marks a sweep"));
                if let Some(why) = clash.or_else(|| kernel.refusal(template.task())) {
                    return Err(SweepError::Attributes(format!("{}: {why}", kernel.name)));
                }
            }
            let (template, part, progress) = (Arc::new(template), part.clone(), progress.clone());
            sweeps.push(Sample::Swept(Swept { template, patterns, part, progress }));
        }
        self.entrants.retain(|entrant| sweeps.iter().any(|sweep| sweep.op() == entrant.op));
        self.samples = Ok(sweeps);
        Ok(())
    }

    /// The task that the kernels of some cases are run on, if they are unary.
    fn template(
        &self,
        cases: &[&Sample],
        patterns: Patterns,
        given: &Attributes,
    ) -> Result<Option<Given>, SweepError> {
        let (first, wanted) = (cases[0].blank(), Sweeping::STRETCH.min(patterns.count()));
        let is_unary = |blank: &Given| match (blank.task().known(), &blank.task().given()[..]) {
            (Some(call), _) => call.is_unary(),
            (None, [(_, x)]) => {
                (x.dtype(), x.shape()) == (patterns.dtype(), blank.task().output_shape())
            }
            _ => false,
        };
        if !is_unary(&first) {
            return Ok(None);
        }
        let mut attributes = first.task().attributes().clone();
        attributes.extend(given.clone());
        // A kernel that lists its shapes gets the least that holds a stretch, or else its largest.
        let len = |blank: &Given| blank.task().given()[0].1.len();
        let listed = || {
            let fitting = |it: &Arc<Given>| {
                first.task().known().is_some() || *it.task().attributes() == attributes
            };
            let all =
                cases.iter().map(|case| case.blank()).filter(|it| is_unary(it) && fitting(it));
            all.min_by_key(|blank| (len(blank) < wanted, len(blank).abs_diff(wanted)))
        };
        let Some(call) = first.task().known() else {
            let unlisted =
                || format!("{} lists no case with {attributes:?}", self.entrants[0].name);
            let case = listed().ok_or_else(|| SweepError::Attributes(unlisted()))?;
            return Ok(Some(case.on_patterns(patterns)));
        };
        let kernels = self.entrants.iter().chain(self.oracle.entrants());
        let listed =
            kernels.filter_map(|it| it.own()).any(|own| !own.any_shape).then(listed).flatten();
        let shape = listed.map_or(vec![wanted], |case| case.task().output_shape().to_vec());
        let x = Tensor::filled(patterns.dtype(), &shape, 0).expect("a case has that shape");
        let call = Call::of_stored(call.op(), [("x".to_owned(), x)].into(), &attributes)
            .and_then(|call| call.stored_as(patterns.dtype()))
            .map_err(|error| SweepError::Attributes(error.to_string()))?;
        Ok(Some(Given::Known { call, alone: None }))
    }
}
