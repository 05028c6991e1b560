//! Turning a plan into sweeps: each unary kernel on every bit pattern of each of its dtypes.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use congruence_numerics::{Call, Patterns, Sweeping, Tensor};
use congruence_schema::{Attributes, Axis, Hash, Profile, RuntimeCell, SWEEP};

use crate::kernels::{Given, Sample, SweepProgress, Swept};
use crate::plan::KernelGroup;
use crate::{Config, Job, Plan, PlanError, Selection, Share};

impl Job {
    /// A sweep of the unary kernels that a selection admits, with these attributes in place of their
    /// first case's.
    pub fn sweep(selection: Selection, attributes: Attributes) -> Self {
        // That profile has every dtype.
        let selection = Selection { axis: Some(Axis::Runtime), ..selection };
        Self { sweep: Some(attributes), ..Self::new(selection, Profile::Nightly) }
    }

    /// The sweep that gave a cell, if one did.
    pub(crate) fn of_swept(
        cell: &RuntimeCell,
        selection: &Selection,
        config: &Config,
    ) -> Option<Self> {
        let ops = Vec::from_iter(config.op(cell.op.as_ref()?));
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
    ) -> Result<Plan, PlanError> {
        let progress = Arc::new(SweepProgress::default());
        for group in &mut plan.groups {
            group.keep_sweeps(attributes, self.share.as_ref(), &progress)?;
        }
        plan.groups.retain_mut(|group| group.retain(|sample| sample.swept().is_some()));
        let Selection { ops, kernels, .. } = &self.selection;
        let lacks_op = |op: &&str| !plan.implementations().any(|it| it.op == *op);
        // A kernel of an op with no formula may only be another's oracle.
        let lacks_kernel = |name: &&str| {
            !config.has_as_oracle(name) && !plan.implementations().any(|it| it.name == *name)
        };
        let unswept = (ops.iter().map(|op| op.as_str()).find(lacks_op))
            .or_else(|| kernels.iter().map(String::as_str).find(lacks_kernel))
            .or(plan.groups.is_empty().then_some("what the filters leave"));
        if let Some(name) = unswept {
            return Err(PlanError::NotUnary(name.to_owned()));
        }
        let samples = plan.groups.iter().flat_map(|group| group.samples.iter().flatten());
        let inputs = samples.filter_map(Sample::swept).map(|swept| swept.patterns.count() as u64);
        progress.planned.store(inputs.sum(), Ordering::Relaxed);
        if let Some(share) = &self.share {
            let digest = Hash::of(serde_json::json!([self.digest(share), attributes]).to_string());
            plan.mark_as(share.clone(), digest.id());
        }
        Ok(Plan { sweeping: Some(progress), ..plan })
    }
}

impl KernelGroup {
    /// Replaces its cases by a sweep of each unary op in each dtype.
    fn keep_sweeps(
        &mut self,
        attributes: &Attributes,
        share: Option<&Share>,
        progress: &Arc<SweepProgress>,
    ) -> Result<(), PlanError> {
        let Ok(samples) = &self.samples else { return Ok(()) };
        let (index, count) = share.map_or((0, 1), |share| (share.index, share.count));
        let part = if count == 1 { "all".to_owned() } else { format!("{index}/{count}") };
        let (mut sweeps, mut seen) = (Vec::new(), HashSet::new());
        let kind = |sample: &Sample| (sample.op(), sample.dtype());
        for (op, dtype) in samples.iter().map(kind).filter(|&it| seen.insert(it)) {
            let group = Vec::from_iter(samples.iter().filter(|it| kind(it) == (op, dtype)));
            let Some(patterns) = Patterns::shard(dtype, index, count) else { continue };
            let Some(template) = self.template(&group, patterns, attributes)? else { continue };
            for kernel in self.implementations.iter().filter(|kernel| kernel.op == op) {
                let clash = (template.call.attributes().contains_key(SWEEP))
                    .then(|| format!("its attribute `{SWEEP}` has the name that marks a sweep"));
                if let Some(why) = clash.or_else(|| kernel.refusal(&template.call)) {
                    return Err(PlanError::Attributes(format!("{}: {why}", kernel.name)));
                }
            }
            let (template, part, progress) = (Arc::new(template), part.clone(), progress.clone());
            sweeps.push(Sample::Swept(Swept { template, patterns, part, progress }));
        }
        self.samples = Ok(sweeps);
        Ok(())
    }

    /// The call that the kernels of some cases are run on, if they are unary.
    fn template(
        &self,
        cases: &[&Sample],
        patterns: Patterns,
        given: &Attributes,
    ) -> Result<Option<Given>, PlanError> {
        let (first, wanted) = (cases[0].blank(), Sweeping::STRETCH.min(patterns.count()));
        let (op, is_unary) = (first.call.op(), |blank: &Given| blank.call.is_unary());
        if !is_unary(&first) {
            return Ok(None);
        }
        let mut attributes = first.call.attributes().clone();
        attributes.extend(given.clone());
        // A kernel that lists its shapes gets the least that holds a stretch, or else its largest.
        let len = |blank: &Given| blank.call.first_input().len();
        let listed = || {
            let fitting =
                |it: &Arc<Given>| op.formula().is_some() || *it.call.attributes() == attributes;
            let all =
                cases.iter().map(|case| case.blank()).filter(|it| is_unary(it) && fitting(it));
            all.min_by_key(|blank| (len(blank) < wanted, len(blank).abs_diff(wanted)))
        };
        if op.formula().is_none() {
            let unlisted =
                || format!("{} lists no case with {attributes:?}", self.implementations[0].name);
            let case = listed().ok_or_else(|| PlanError::Attributes(unlisted()))?;
            return Ok(Some(Given::of(case.on_patterns(patterns))));
        }
        let kernels = self.implementations.iter().chain(&self.oracle.implementations);
        let listed =
            kernels.filter_map(|it| it.own()).any(|own| !own.any_shape).then(listed).flatten();
        let shape = listed.map_or(vec![wanted], |case| case.call.output_shape().to_vec());
        let x = Tensor::filled(patterns.dtype(), &shape, 0).expect("a case has that shape");
        let inputs = [(op.signature().inputs[0].name.to_owned(), x)].into();
        let call =
            Call::of_stored(op, inputs, &attributes).and_then(|it| it.stored_as(patterns.dtype()));
        let call = call.map_err(|error| PlanError::Attributes(error.to_string()))?;
        Ok(Some(Given { call, alone: None }))
    }
}
