//! What is said of an output that a tensor core gives, and what one would give for a call.

use congruence_schema::CauseName::{ReducedPrecision, TensorCore};
use congruence_schema::grouped;
use itertools::{Itertools, iproduct};
use rayon::prelude::*;

use super::mma::{Mma, Schedule};
use super::order::{Fold, Order};
use super::{Choice, Fitted, Machine, Recipe, Replayer, Staged, Suspect, blame, models};
use crate::compare::gap;
use crate::diagnose::causes::reduced_precision::PROMOTION_REMEDY;
use crate::diagnose::causes::{Flush, Held, Narrowing, reduction_order, tensor_core};
use crate::diagnose::{ENOUGH_BITS, Finding, Side, percent, same_bits, spread};
use crate::float::Factors;
use crate::float::tensor_core::{FP8_BITS, PROMOTED_TERMS};
use crate::{Call, Format, Gpu, Rounding, Tensor};

/// An fp8 sum that stays in the unit for longer is a fault, however small its error is on these inputs.
const MOST_UNPROMOTED: usize = 1_024;

/// A lean is sought in so many elements, and must be so many standard deviations.
const LEAN_SAMPLE: usize = 1 << 20;
const LEAN_DEVIATIONS: f64 = 3.0;

impl Replayer<'_> {
    /// Which GPUs give a side's bits, if a tensor core does.
    pub(super) fn on_tensor_core(
        &self,
        suspect: &Suspect,
        fitted: &Fitted,
        may_prove: bool,
    ) -> Option<Finding> {
        let (&Suspect { side, target, .. }, recipe) = (suspect, fitted.exact.as_ref()?);
        let mma = recipe.mma()?;
        let is_half = recipe.0.contains(&Choice::Held(Held::Accumulator, Format::F16));
        let mut units = tensor_core::units(mma.factors);
        units.retain(|&unit| {
            let other = recipe.with([&Choice::TensorCore(Mma { unit, ..mma })]);
            unit == mma.unit
                || ((!is_half || unit.takes_f16_sums(mma.factors))
                    && self.widest_mismatch(&other, target).is_none())
        });
        let gives = |gpu: &Gpu| gpu.units(mma.factors).iter().any(|unit| units.contains(unit));
        let names = Gpu::ALL.into_iter().filter(gives).map(Gpu::name).collect_vec();
        let names = match names.split_last()? {
            (only, []) => (*only).to_owned(),
            (last, others) => format!("{} or {last}", others.join(", ")),
        };

        let (effect, doubt) =
            self.effect_of_unit(recipe, mma, fitted.rivals.iter().all(|it| it.mma().is_some()));
        let evidence = format!(
            "The {side} sums as the tensor cores of {names} do{}. Replaying that{} gives {}.{doubt}",
            mma.schedule,
            self.besides(recipe, |choice| !matches!(choice, Choice::TensorCore(_))),
            self.reach(&format!("the {side}")),
        );
        let finding = Finding::likely(TensorCore, side, effect.size, evidence, tensor_core::REMEDY);
        let by_chance = effect.bits < ENOUGH_BITS;
        Some(
            Finding { allowed: true, by_chance, ..finding }
                .proven_if(may_prove && self.confirmed && doubt.is_empty()),
        )
    }

    /// Whether a recipe has a unit that shows too seldom in the sample, as beside a gross fault and a narrow store.
    pub(super) fn hides_its_unit(&self, recipe: &Recipe) -> bool {
        let is_faint = |mma| self.effect_of_unit(recipe, mma, true).0.bits < ENOUGH_BITS;
        self.sample_len() < self.len() && recipe.mma().is_some_and(is_faint)
    }

    fn effect_of_unit(
        &self,
        recipe: &Recipe,
        mma: Mma,
        unrivalled: bool,
    ) -> (blame::Effect, &'static str) {
        let mut effect = self.effect(recipe, &[&Choice::TensorCore(mma)], &Recipe::default());
        // That a unit flushes subnormals says nothing: much else does.
        let flush = Choice::Flush(Flush::ALL);
        let kinds = [&Choice::TensorCore(mma), &flush];
        effect.bits =
            effect.bits.min(self.effect(recipe, &kinds, &Recipe(vec![flush.clone()])).bits);
        // A narrow store shows only the elements that the unit took across a boundary. As many lay as near
        // to one on the other side, and were left alone.
        effect.bits *= if self.format.digits() < Format::F32.digits() { 2.0 } else { 1.0 };
        let doubt = blame::doubt(&effect, unrivalled);
        (effect, doubt)
    }

    /// That a recipe leaves its sums in an fp8 unit for longer than correct kernels do. Up to a point that is
    /// `allowed`, and the errors decide.
    pub(super) fn unpromoted(
        &self,
        side: Side,
        recipe: &Recipe,
        may_prove: bool,
    ) -> Option<Finding> {
        let mma = recipe.mma().filter(|it| it.unit.is_coarse())?;
        let run =
            Some(mma.schedule.longest_run(self.traits.run)).filter(|&run| run > PROMOTED_TERMS)?;
        let promoted = Schedule { promoted: Some(PROMOTED_TERMS), ..mma.schedule };
        let promoted = Recipe(vec![Choice::TensorCore(Mma { schedule: promoted, ..mma })]);
        let effect = self.effect(recipe, &[&Choice::TensorCore(mma)], &promoted);
        let doubt = blame::doubt(&effect, true);
        let evidence = format!(
            "The {side} leaves {} terms in a tensor core's accumulator, which for fp8 has {} bits. Replaying that gives {}.{doubt}",
            grouped(run as u64),
            FP8_BITS + 1,
            self.reach(&format!("the {side}")),
        );
        let size = effect.size.max(self.effect_of_unit(recipe, mma, true).0.size);
        let finding = Finding::likely(ReducedPrecision, side, size, evidence, PROMOTION_REMEDY);
        let proven = may_prove && self.confirmed && doubt.is_empty();
        (effect.size > 0.0)
            .then(|| Finding { allowed: run <= MOST_UNPROMOTED, ..finding }.proven_if(proven))
    }

    /// A correct output that no schedule gives, such as one of stream-k, but that errs much as one does.
    pub(super) fn errs_as_tensor_cores_do(&self, side: Side, target: &Tensor) -> Option<Finding> {
        let (factors, len) = (self.factors?, self.traits.run);
        // A narrow store shows only the elements that lay near a boundary, and any error takes half of those across.
        if self.format.digits() < Format::F32.digits() && !self.leans_toward_zero(target) {
            return None;
        }
        let base = library_style(&self.traits);
        let exact = self
            .run(&self.machine(&base.with([&Choice::Order(Order::Exact)])), &self.probes)
            .collect_vec();
        let differing = exact.iter().filter(|&&(at, x)| !same_bits(x, target.value(at)));
        let sizes = differing.map(|&(at, x)| gap(x, target.value(at))).collect_vec();
        (sizes.len() >= 16).then_some(())?;
        let split = |parts: usize| Some((len.div_ceil(parts).next_multiple_of(64), Fold::InOrder));
        let splits =
            [2, 4, 8, 16].map(|parts| Schedule { split: split(parts), ..Schedule::default() });
        let all = iproduct!(
            tensor_core::usual_schedules(factors, len).into_iter().chain(splits),
            tensor_core::units(factors)
        );
        let misfit = |(schedule, unit)| {
            self.probed(&base.with([&Choice::TensorCore(Mma { unit, factors, schedule })]), target)
        };
        let left = all.map(misfit).fold(f64::INFINITY, f64::min) / self.misfit(exact, target);
        let evidence = format!(
            "It seems that the {side} sums on tensor cores. Replaying one removes {} of its error, but no split of k that was tried gives every bit.",
            percent(1.0 - left)
        );
        let size = sizes.into_iter().fold(0.0, f64::max);
        (left <= 0.6).then(|| Finding {
            allowed: true,
            ..Finding::likely(TensorCore, side, size, evidence, tensor_core::REMEDY)
        })
    }

    /// Whether more of the misrounded elements are too small than chance would make so, as when sums are truncated.
    fn leans_toward_zero(&self, target: &Tensor) -> bool {
        let Some(truth) = self.truth else { return false };
        let (mut smaller, mut larger) = (0.0, 0.0);
        for at in spread(self.len(), LEAN_SAMPLE) {
            let (found, due) = (target.value(at).abs(), truth.at(at).rounded().abs());
            smaller += f64::from(found < due);
            larger += f64::from(found > due);
        }
        smaller - larger > LEAN_DEVIATIONS * f64::sqrt(smaller + larger)
    }
}

/// Libraries take a convolution's channels at each kernel position, and apply scales to the sum.
fn library_style(traits: &models::Traits) -> Recipe {
    let scaled = traits.groupings.first().map(|_| Choice::Grouping(0));
    Recipe(reduction_order::walks(traits).into_iter().take(1).chain(scaled).collect())
}

impl Call {
    /// What a GPU's tensor cores give: one accumulator takes all of k, and any scales and bias are then applied
    /// in f32. f32 factors are truncated to TF32, and an fp8 unit of few bits is promoted every 128 terms. The
    /// error is a clause.
    pub fn on_tensor_cores(&self, gpu: Gpu) -> Result<Tensor, String> {
        let mma = self.mma_of(gpu)?;
        let (model, traits) = models::of(self).ok_or("this op has no model")?;
        let truncated =
            Choice::Inputs(Narrowing::of_factors(Format::Tf32, Rounding::TowardZero, traits.bias));
        let truncated = Some(&truncated).filter(|_| mma.factors.0[0] == Format::Tf32);
        let recipe = library_style(&traits).with([&Choice::TensorCore(mma)]).with(truncated);
        let dtype = self.output_dtype();
        let format = Format::of(dtype).ok_or("its output is not of floats")?;
        let mut m = Machine::new(self, &traits, format, &recipe);
        m.preload();
        // NVIDIA's NaN has every bit but the sign.
        let nan = if gpu.is_nvidias() {
            u64::MAX >> (65 - 8 * dtype.size())
        } else {
            format.encode(f64::NAN)
        };
        let unit = |staged: &mut Staged, number: usize| {
            let mut out = Vec::new();
            model.run(&m, number..number + 1, staged, &mut out);
            Vec::from_iter(
                out.into_iter().map(|x| if x.is_nan() { nan } else { format.encode(m.store(x)) }),
            )
        };
        let units = (0..self.output_len() / traits.unit).into_par_iter();
        let bits: Vec<u64> = units.map_init(Staged::default, unit).flatten_iter().collect();
        Tensor::from_bits(dtype, self.output_shape(), bits).map_err(|error| error.to_string())
    }

    /// Why a GPU's tensor cores cannot compute it, if they cannot, as a clause.
    pub fn tensor_core_refusal(&self, gpu: Gpu) -> Option<String> {
        self.mma_of(gpu).err()
    }

    fn mma_of(&self, gpu: Gpu) -> Result<Mma, String> {
        let formats = self.factor_formats().filter(|_| self.op().is_product());
        let formats = formats.ok_or("tensor cores are emulated only for products of floats")?;
        let factors =
            Factors(formats.map(|it| if it.holds(Format::F32) { Format::Tf32 } else { it }));
        let unit = gpu.units(factors).first().copied();
        let unit =
            unit.ok_or_else(|| format!("{} has no tensor core for {}", gpu.name(), factors.0[0]))?;
        let schedule = Schedule {
            promoted: unit.is_coarse().then_some(PROMOTED_TERMS),
            ..Schedule::default()
        };
        Ok(Mma { unit, factors, schedule })
    }
}
