//! Off by a constant, overall or along an axis.

use congruence_schema::CauseName::ScaleOrOffset;
use itertools::iproduct;

use crate::diagnose::{Account, Finding, Mismatch, location, spread, to_digits};
use crate::tensor::strides;

const REMEDY: &str = "Look for a factor, a bias or a normaliser that is missing, applied twice, or computed from the wrong count.";

/// Which parts of `suspect = scale · baseline + offset` are free.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Scale,
    Offset,
    Both,
}

const FORMS: [Form; 3] = [Form::Scale, Form::Offset, Form::Both];

/// Sums for a least-squares line from the baseline to the error.
#[derive(Clone, Copy, Default)]
struct Line {
    count: f64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
}

impl Line {
    fn take(&mut self, mismatch: &Mismatch, at: usize) {
        let (suspect, x) = mismatch.values(at);
        let y = suspect - x;
        if y.is_finite() && !mismatch.is_excused(at) {
            self.count += 1.0;
            (self.x, self.y) = (self.x + x, self.y + y);
            (self.xx, self.xy) = (self.xx + x * x, self.xy + x * y);
        }
    }

    fn through(mismatch: &Mismatch, places: impl Iterator<Item = usize>) -> Self {
        let mut line = Self::default();
        places.for_each(|at| line.take(mismatch, at));
        line
    }

    /// The scale and the offset, if there are enough points to mean something.
    fn solve(self, form: Form) -> Option<(f64, f64)> {
        let Self { count, x, y, xx, xy } = self;
        let slope = match form {
            Form::Scale => xy / xx,
            Form::Offset => 0.0,
            Form::Both => (count * xy - x * y) / (count * xx - x * x),
        };
        let offset = if form == Form::Scale { -0.0 } else { (y - slope * x) / count };
        let enough = count >= if form == Form::Both { 8.0 } else { 4.0 };
        // A scale of zero is a constant output, whatever the baseline.
        (enough && (1.0 + slope).abs() > 1e-9 && offset.is_finite())
            .then_some((1.0 + slope, offset))
    }
}

/// What a scale and an offset make of one of the baseline's elements, once that is stored.
fn changed(mismatch: &Mismatch, (scale, offset): (f64, f64), at: usize) -> f64 {
    mismatch.stored(scale * mismatch.baseline.value(at) + offset)
}

pub(super) fn inspect_overall(mismatch: &Mismatch) -> Option<Finding> {
    // Only noise calls for many points, and each is a cache miss in a large tensor.
    let points = if mismatch.faint { 1 << 12 } else { 1 << 16 };
    let line = Line::through(mismatch, spread(mismatch.len(), points));
    FORMS.into_iter().find_map(|form| {
        let (scale, offset) = line.solve(form)?;
        // A factor this near to one is a rounding of some constant.
        let least =
            16.0 * mismatch.format.map_or(0.0, |format| format.epsilon().min(f32::EPSILON.into()));
        ((scale - 1.0).abs() > least || offset.abs() > least * mismatch.typical).then_some(())?;
        // The constant that a kernel really has is short, or at least is an f32.
        let exact = (1..=9).find_map(|digits| {
            let line = (short(mismatch, scale, digits), short(mismatch, offset, digits));
            Some((mismatch.gives_exactly(|at| changed(mismatch, line, at))?, line))
        });
        let fitted = |line| Some((mismatch.test(|at| Some(changed(mismatch, line, at)))?, line));
        let (found, (scale, offset)) = exact.or_else(|| fitted((scale, offset)))?;
        let [scale, offset] = [scale, offset].map(|x| short(mismatch, x, 7) as f32);
        let how = match form {
            Form::Scale => format!("times {scale:?}"),
            Form::Offset => format!("plus {offset:?}"),
            Form::Both => format!("times {scale:?} and plus {offset:?}"),
        };
        Some(mismatch.matched(ScaleOrOffset, &how, found, REMEDY))
    })
}

/// To so many digits, and then as a kernel of the outputs' dtype would hold it.
fn short(mismatch: &Mismatch, x: f64, digits: usize) -> f64 {
    let x = to_digits(x, digits);
    if mismatch.suspect.dtype().size() == 8 { x } else { f64::from(x as f32) }
}

/// Each row, column, channel or plane has a constant of its own.
pub(super) fn inspect_along_axes(mismatch: &Mismatch) -> Option<Finding> {
    let (shape, len, steps) = (mismatch.shape(), mismatch.len(), strides(mismatch.shape()));
    (!mismatch.faint).then_some(())?;
    let along = |axis| (format!("index of axis {axis}"), steps[axis], shape[axis]);
    let leading = |axis| (format!("index of axes 0 to {axis}"), steps[axis], len / steps[axis]);
    let mut groupings: Vec<(String, usize, usize)> =
        (0..shape.len()).map(along).chain((1..shape.len()).map(leading)).collect();
    groupings.retain(|&(_, _, groups)| groups > 1);
    groupings.sort_by_key(|&(_, _, groups)| groups);
    iproduct!(FORMS, &groupings).find_map(|(form, &(ref name, stride, groups))| {
        let group = |at: usize| at / stride % groups;
        // A few groups first, so that a large tensor is not read in vain.
        let holds = |&at: &usize| {
            let members = spread(len / groups, 256)
                .map(|nth| (nth / stride * groups + group(at)) * stride + nth % stride);
            let line = Line::through(mismatch, members).solve(form);
            line.is_some_and(|(scale, offset)| {
                mismatch.explains(at, scale * mismatch.baseline.value(at) + offset)
            })
        };
        (2 * mismatch.some_wrong(16).filter(holds).count() > mismatch.some_wrong(16).count())
            .then_some(())?;
        let mut lines = vec![Line::default(); groups];
        (0..len).for_each(|at| lines[group(at)].take(mismatch, at));
        let solved: Vec<_> = lines.into_iter().map(|line| line.solve(form)).collect();
        let found = mismatch.test(|at| Some(changed(mismatch, solved[group(at)]?, at)))?;
        let each = if stride == mismatch.cols() && groups == len / stride { "row" } else { name };
        let constants =
            solved.iter().flatten().map(|it| if form == Form::Offset { it.1 } else { it.0 });
        let least = constants.clone().fold(f64::INFINITY, f64::min);
        let range = format!("{least:.6} to {:.6}", constants.fold(f64::NEG_INFINITY, f64::max));
        let how = match form {
            Form::Scale => format!("times one factor for each {each}, from {range}"),
            Form::Offset => format!("plus one constant for each {each}, from {range}"),
            Form::Both => format!("scaled and shifted for each {each}, by factors from {range}"),
        };
        // So many free constants can fit what they do not cause.
        Some(mismatch.matched(ScaleOrOffset, &how, found, REMEDY).proven_if(false))
    })
}

/// The wrong elements, in one part of the output, share a factor or an offset.
pub(super) fn inspect_part(mismatch: &Mismatch) -> Option<Finding> {
    (!mismatch.faint && mismatch.wrong.len() >= 8).then_some(())?;
    let line = Line::through(mismatch, mismatch.some_wrong(1 << 12));
    [Form::Scale, Form::Offset].into_iter().find_map(|form| {
        let (scale, offset) = line.solve(form)?;
        let changed = |at| changed(mismatch, (scale, offset), at);
        let found = mismatch.test(|at| mismatch.wrong.contains(at).then(|| changed(at)))?;
        // The wrong elements were picked for their errors, so in a range of values any line fits.
        let place = location::in_part(mismatch)?;
        let how = match form {
            Form::Scale => format!("times {} {place}", factor_text(scale)),
            _ => format!("plus {:?} {place}", short(mismatch, offset, 4) as f32),
        };
        Some(mismatch.matched(ScaleOrOffset, &how, found, REMEDY).proven_if(false))
    })
}

/// A factor so near to 1 that no element shows it, if it leaves little more than the stores' rounding.
pub(super) fn faint(mismatch: &Mismatch, factor: f64) -> Option<Finding> {
    let (format, mut left, mut rounding) = (mismatch.format?, 0.0, 0.0);
    for (suspect, baseline) in spread(mismatch.len(), 1 << 14).map(|at| mismatch.values(at)) {
        if (suspect + baseline).is_finite() {
            left += (suspect - factor * baseline).powi(2);
            rounding +=
                format.spacing(baseline).powi(2) / 6.0 + ((factor - 1.0) * baseline / 4.0).powi(2);
        }
    }
    let (Mismatch { side, against, .. }, factor) = (mismatch, factor_text(factor));
    let evidence = format!(
        "The {side} is {against}, times {factor}. That leaves no more than rounding noise."
    );
    (left <= 4.0 * rounding).then(|| mismatch.likely(ScaleOrOffset, evidence, REMEDY))
}

/// A factor that the regression has fitted to truth.
pub(in crate::diagnose) fn account(factor: f64) -> Account {
    Account::new(ScaleOrOffset, format!("is the true result times {}", factor_text(factor)), REMEDY)
}

/// A fitted factor, with three digits of its distance from 1.
fn factor_text(factor: f64) -> String {
    let decimals = (2.0 - (factor - 1.0).abs().log10().floor()).clamp(2.0, 15.0) as usize;
    format!("{factor:.decimals$}")
}

/// Each row has a normaliser of its own, where the noise shows that and no single element does.
pub(in crate::diagnose) fn in_rows(mismatch: &Mismatch) -> Finding {
    let evidence = format!(
        "Rows of the {} are each off by a factor or an offset of their own, as a wrong or narrow sum, mean or variance gives. That leaves no more than rounding noise.",
        mismatch.side
    );
    mismatch.likely(ScaleOrOffset, evidence, REMEDY)
}
