//! Off by a constant, overall or along an axis.

use congruence_schema::CauseName::ScaleOrOffset;

use crate::diagnose::finding::Finding;
use crate::diagnose::mismatch::{Match, Mismatch};
use crate::diagnose::{location, spread};
use crate::tensor::strides;

pub(in crate::diagnose) const REMEDY: &str = "Look for a factor, a bias or a normaliser that is missing, applied twice, or computed from the wrong count.";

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
            *self = Self {
                count: self.count + 1.0,
                x: self.x + x,
                y: self.y + y,
                xx: self.xx + x * x,
                xy: self.xy + x * y,
            };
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

pub(super) fn inspect_overall(mismatch: &Mismatch) -> Option<Finding> {
    // Only noise calls for many points, and each is a cache miss in a large tensor.
    let points = if mismatch.is_faint() { 1 << 12 } else { 1 << 16 };
    let line = Line::through(mismatch, spread(mismatch.len(), points));
    FORMS.into_iter().find_map(|form| {
        let (scale, offset) = line.solve(form)?;
        // A factor this near to one is a rounding of some constant.
        let least =
            16.0 * mismatch.format.map_or(0.0, |format| format.epsilon().min(f32::EPSILON.into()));
        ((scale - 1.0).abs() > least || offset.abs() > least * mismatch.typical).then_some(())?;
        let test = |scale: f64, offset: f64| {
            mismatch.test(|at| Some(mismatch.stored(scale * mismatch.baseline.value(at) + offset)))
        };
        let fitted = test(scale, offset);
        // The constant that a kernel really has is short, or at least is an f32.
        let exact = (1..=9).find_map(|digits| {
            let [scale, offset] = [scale, offset].map(|x| short(mismatch, x, digits));
            let found = mismatch.gives_exactly(|at| {
                mismatch.stored(scale * mismatch.baseline.value(at) + offset)
            })?;
            Some((found, scale, offset))
        });
        let (found, scale, offset): (Match, _, _) =
            exact.or(fitted.map(|found| (found, scale, offset)))?;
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
    let x = format!("{x:.0$e}", digits - 1).parse().unwrap_or(x);
    if mismatch.suspect.dtype().size() == 8 { x } else { f64::from(x as f32) }
}

/// Each row, column, channel or plane has a constant of its own.
pub(super) fn inspect_along_axes(mismatch: &Mismatch) -> Option<Finding> {
    let (shape, len, steps) = (mismatch.shape(), mismatch.len(), strides(mismatch.shape()));
    let along = shape
        .iter()
        .zip(&steps)
        .enumerate()
        .map(|(axis, (&length, &stride))| (format!("index of axis {axis}"), stride, length));
    let leading = steps
        .iter()
        .enumerate()
        .skip(1)
        .map(|(axis, &stride)| (format!("index of axes 0 to {axis}"), stride, len / stride));
    let mut groupings: Vec<(String, usize, usize)> =
        along.chain(leading).filter(|&(_, _, groups)| groups > 1 && !mismatch.is_faint()).collect();
    groupings.sort_by_key(|&(_, _, groups)| groups);
    let mut tries =
        FORMS.into_iter().flat_map(|form| groupings.iter().map(move |grouping| (form, grouping)));
    tries.find_map(|(form, &(ref name, stride, groups))| {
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
        let found = mismatch.test(|at| {
            solved[group(at)].map(|(scale, offset)| {
                mismatch.stored(scale * mismatch.baseline.value(at) + offset)
            })
        })?;
        let range = |part: fn(&(f64, f64)) -> f64| {
            let all = solved.iter().flatten().map(part);
            format!(
                "{:.6} to {:.6}",
                all.clone().fold(f64::INFINITY, f64::min),
                all.fold(f64::NEG_INFINITY, f64::max)
            )
        };
        let each = if stride == mismatch.cols() && groups == len / stride { "row" } else { name };
        let how = match form {
            Form::Scale => {
                format!("times one factor for each {each}, from {}", range(|line| line.0))
            }
            Form::Offset => {
                format!("plus one constant for each {each}, from {}", range(|line| line.1))
            }
            Form::Both => format!(
                "scaled and shifted for each {each}, by factors from {}",
                range(|line| line.0)
            ),
        };
        // So many free constants can fit what they do not cause.
        Some(mismatch.matched(ScaleOrOffset, &how, found, REMEDY).proven_if(false))
    })
}

/// The wrong elements, in one part of the output, share a factor or an offset.
pub(super) fn inspect_part(mismatch: &Mismatch) -> Option<Finding> {
    (!mismatch.is_faint() && mismatch.wrong.len() >= 8).then_some(())?;
    let line = Line::through(mismatch, mismatch.some_wrong(1 << 12));
    [Form::Scale, Form::Offset].into_iter().find_map(|form| {
        let (scale, offset) = line.solve(form)?;
        let changed = |at: usize| mismatch.stored(scale * mismatch.baseline.value(at) + offset);
        let found = mismatch.test(|at| mismatch.wrong.contains(at).then(|| changed(at)))?;
        // The wrong elements were picked for their errors, so in a range of values any line fits.
        let place = location::of(mismatch).filter(|place| place.starts_with("in "))?;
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
    let evidence = format!(
        "The {} is {}, times {}. That leaves no more than rounding noise.",
        mismatch.side,
        mismatch.against,
        factor_text(factor)
    );
    (left <= 4.0 * rounding).then(|| {
        Finding::likely(ScaleOrOffset, mismatch.side, mismatch.largest_error(), evidence, REMEDY)
    })
}

/// A fitted factor, with three digits of its distance from 1.
pub(in crate::diagnose) fn factor_text(factor: f64) -> String {
    let decimals = (2.0 - (factor - 1.0).abs().log10().floor()).clamp(2.0, 15.0) as usize;
    format!("{factor:.decimals$}")
}

/// Each row has a normaliser of its own, where the noise shows that and no single element does.
pub(in crate::diagnose) fn in_rows(mismatch: &Mismatch) -> Finding {
    let evidence = format!(
        "Rows of the {} are each off by a factor or an offset of their own, as a wrong or narrow sum, mean or variance gives. That leaves no more than rounding noise.",
        mismatch.side
    );
    Finding::likely(ScaleOrOffset, mismatch.side, mismatch.largest_error(), evidence, REMEDY)
}
