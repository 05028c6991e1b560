//! The `strided` suite: a case's inputs in other layouts, as far as a kernel can be told of them.

use std::cmp::Reverse;
use std::ops::Range;

use congruence_schema::Suite;
use itertools::Itertools;

use super::Case;
use crate::Call;
use crate::draw::template::{Placed, Template};
use crate::ir::Element;
use crate::tensor::strides;

/// No vector width divides it.
const ODD: usize = 3;

/// From the lengths of some axes, an offset and their strides.
type Layout = fn(&[usize]) -> (usize, Vec<usize>);

/// Each has its name, and its forms. An input takes the first form that the kernel can be told of.
const LAYOUTS: [(&str, &[Layout]); 4] = [
    ("transposed", &[|shape| (0, swapped(shape))]),
    ("sliced", &[|shape| (0, sliced(shape, 2)), |shape| (0, sliced(shape, 1))]),
    ("offset", &[|shape| (ODD, strides(shape))]),
    ("broadcast", &[|shape| (0, [&[0], &strides(shape)[1..]].concat())]),
];

/// The last two axes change places in memory.
fn swapped(shape: &[usize]) -> Vec<usize> {
    let mut steps = strides(shape);
    if let ([.., rows, _], [.., down, across]) = (shape, &mut steps[..]) {
        (*down, *across) = (1, *rows);
    }
    steps
}

/// Each row is a part of a longer one, with this step between its elements.
fn sliced(shape: &[usize], step: usize) -> Vec<usize> {
    let (last, leading) = shape.split_last().expect("it has an axis");
    let mut steps = strides(&[leading, &[last * step + ODD]].concat());
    steps[leading.len()] = step;
    steps
}

/// Which strides a kernel takes.
#[derive(Debug, Clone, Copy)]
pub enum Strides<'a> {
    /// Any, as a function of arrays does.
    Any,
    /// Those that its launch has among these names.
    Named(&'a [String]),
}

impl Strides<'_> {
    /// One case of each dtype among these, in each layout that the kernel takes.
    pub(super) fn cases(self, plain: &[Case]) -> Vec<Case> {
        // Axes of one place hide a wrong stride, and the sizes of a ragged case hide none.
        let merit = |case: &&Case| {
            let (Template { suite, inputs, .. }, blank) = (&case.template, case.blank());
            let is_long = inputs.iter().all(|(_, shape, _)| !shape.contains(&1));
            let is_populous = blank.output_len() >= 1_000;
            (
                *suite == Suite::Ragged,
                is_long,
                inputs[0].1.len() > 1,
                is_populous,
                Reverse(blank.formula_work()),
            )
        };
        let is_fit = |case: &&Case| {
            let is_ordinary = matches!(case.suite(), Suite::Normal | Suite::Ragged);
            is_ordinary && case.output == 0 && case.blank().inner_axis().is_none()
        };
        let mut all = Vec::new();
        for (_, cases) in &plain.iter().filter(is_fit).chunk_by(|case| case.dtype) {
            let case = cases.max_by_key(merit).expect("a chunk has a case");
            let (call, specs) = (case.blank(), case.op.signature().inputs);
            for (name, forms) in LAYOUTS {
                let floats = specs.iter().filter(|it| it.element == Element::Float);
                let mut placed =
                    Vec::from_iter(floats.filter_map(|it| self.placed(&call, it.name, forms)));
                // With every input the same all along an axis, a wrong step along it would not show.
                if name == "broadcast" {
                    placed.truncate(1);
                }
                if !placed.is_empty() {
                    let template = Template {
                        suite: Suite::Strided,
                        layout: Some((name, placed)),
                        ..case.template.clone()
                    };
                    all.extend(Case::for_each_output(case.op, case.dtype, template, case.seed));
                }
            }
        }
        all
    }

    /// One input in the first of these forms that differs from a contiguous tensor, and only where the kernel is told.
    fn placed(self, call: &Call, input: &'static str, forms: &[Layout]) -> Option<Placed> {
        let shape = call.input(input)?.shape();
        let mut axes: Vec<(usize, &str, Range<usize>)> = match self {
            Self::Any => (0..shape.len()).map(|at| (at, "", at..at + 1)).collect(),
            Self::Named(_) => call
                .named_axes(input)?
                .into_iter()
                .enumerate()
                .map(|(at, it)| (at, it.0, it.1))
                .collect(),
        };
        axes.retain(|it| !it.2.is_empty());
        let lengths =
            Vec::from_iter(axes.iter().map(|it| shape[it.2.clone()].iter().product::<usize>()));
        let is_told = |name: String| match self {
            Self::Any => true,
            Self::Named(names) => names.contains(&name),
        };
        let dense = strides(&lengths);
        let fits = |(offset, steps): &(usize, Vec<usize>)| {
            let mut changed =
                (0..axes.len()).filter(|&at| steps[at] != dense[at] && lengths[at] > 1).peekable();
            let takes = |at: usize| {
                is_told(format!("{input}_stride_{}", axes[at].0))
                    || is_told(format!("{input}_stride_{}", axes[at].1))
            };
            if *offset > 0 {
                is_told(format!("{input}_offset"))
            } else {
                changed.peek().is_some() && changed.all(takes)
            }
        };
        let (offset, steps) =
            forms.iter().filter(|_| !axes.is_empty()).map(|form| form(&lengths)).find(fits)?;
        let unfolded = |((.., span), step): ((usize, &str, Range<usize>), usize)| {
            strides(&shape[span]).into_iter().map(move |within| within * step)
        };
        Some((input, offset, axes.into_iter().zip(steps).flat_map(unfolded).collect()))
    }
}
