//! Cases as an op's module lists them. The suite decides how each input is filled, so an op says
//! only what part each plays.

use congruence_schema::{Attributes, Dtype, Suite, Value};

use crate::draw::{Fill, Lines};

/// The suites that are about values. One template of an op serves them all.
pub(crate) const VALUE_SUITES: [Suite; 3] = [Suite::Wide, Suite::Special, Suite::Cancelling];

/// Either side of the usual vector widths and tile sizes.
pub(crate) const EDGES: [usize; 10] = [3, 5, 15, 17, 31, 33, 255, 257, 2_047, 2_049];

/// Sizes for two axes, each of which takes every edge. No product is under 1,000, or large.
pub(crate) fn edge_pairs() -> impl Iterator<Item = (usize, usize)> {
    EDGES.into_iter().zip(EDGES.into_iter().rev())
}

/// At least 1,000 outputs, with the same tail as an edge.
pub(crate) fn populous(edge: usize) -> usize {
    if edge < 1_000 { 1_024 + edge } else { edge }
}

/// What an op with two axes that matter adds at night: a ragged case for each pair of edges, and a
/// case of each value suite at one size.
pub(crate) fn over_two_axes(
    (first, second): (usize, usize),
    case: impl Fn(Suite, usize, usize) -> Template,
) -> Vec<Template> {
    let ragged = edge_pairs().map(|(first, second)| case(Suite::Ragged, first, second));
    ragged.chain(VALUE_SUITES.map(|suite| case(suite, first, second))).collect()
}

/// The `quick` cases of an op with two axes that matter: a round size and a ragged one.
pub(crate) fn few_quick(case: impl Fn(Suite, usize, usize) -> Template) -> Vec<Template> {
    vec![case(Suite::Normal, 32, 64), case(Suite::Ragged, 33, 67)]
}

/// What such an op adds at night, if it need not meet every edge: a few of them, and each value suite.
pub(crate) fn few_nightly(case: impl Fn(Suite, usize, usize) -> Template) -> Vec<Template> {
    let ragged =
        [(257, 5), (31, 33), (5, 257)].map(|(first, second)| case(Suite::Ragged, first, second));
    ragged.into_iter().chain(VALUE_SUITES.map(|suite| case(suite, 39, 35))).collect()
}

/// Gives cases these values of an attribute, in turn.
pub(crate) fn with_each(
    cases: Vec<Template>,
    name: &str,
    values: &[impl Into<Value> + Copy],
) -> Vec<Template> {
    let paired = cases.into_iter().zip(values.iter().cycle());
    paired.map(|(case, &value)| case.attribute(name, value)).collect()
}

/// A case without its op, dtype and seed.
#[derive(Debug, Clone)]
pub(crate) struct Template {
    pub suite: Suite,
    pub inputs: Vec<(&'static str, Vec<usize>, Fill)>,
    pub attributes: Attributes,
    /// Those sizes of an op with no formula that were listed by name.
    pub sizes: Vec<(String, usize)>,
    /// The one dtype that it runs in, if not in all.
    pub only: Option<Dtype>,
    /// The optional outputs that it asks for.
    pub outputs: Vec<&'static str>,
    /// The names that a user's kernel must mention to be given it, since the op's plain form lacks them.
    pub needs: &'static [&'static str],
    /// What its layout is called, with the offset and the strides of each input that is not contiguous.
    pub layout: Option<(&'static str, Vec<Placed>)>,
}

/// An input, its offset and its strides.
pub(crate) type Placed = (&'static str, usize, Vec<usize>);

impl Template {
    pub(crate) fn new(suite: Suite) -> Self {
        let (inputs, attributes, sizes, only, outputs, needs, layout) = Default::default();
        Self { suite, inputs, attributes, sizes, only, outputs, needs, layout }
    }

    /// Adds the input that carries a reduction's terms, which takes the brunt of the suite.
    pub(crate) fn terms(self, name: &'static str, shape: &[usize], lines: Lines) -> Self {
        let fill = match self.suite {
            Suite::Normal | Suite::Ragged | Suite::Strided => Fill::STANDARD,
            Suite::Sparse => Fill::Sparse(lines),
            Suite::Wide => Fill::Wide(lines),
            Suite::Special => Fill::Special(lines),
            Suite::Cancelling => Fill::Opposed(lines),
        };
        self.filled(name, shape, fill)
    }

    /// Adds the input that the terms are multiplied by, along these lines.
    pub(crate) fn factors(self, name: &'static str, shape: &[usize], lines: Lines) -> Self {
        match self.suite {
            Suite::Cancelling => self.filled(name, shape, Fill::Mirrored(lines)),
            _ => self.input(name, shape),
        }
    }

    /// Adds any other input. Many outputs read each of its elements, so the suite treats it mildly.
    pub(crate) fn input(self, name: &'static str, shape: &[usize]) -> Self {
        let fill = match self.suite {
            Suite::Wide => Fill::Each(|stream, _| stream.power_of_two(-6..=2) * stream.sample()),
            Suite::Special => Fill::Sprinkled,
            _ => Fill::STANDARD,
        };
        self.filled(name, shape, fill)
    }

    pub(crate) fn filled(mut self, name: &'static str, shape: &[usize], fill: Fill) -> Self {
        self.inputs.push((name, shape.to_vec(), fill));
        self
    }

    /// Fills an input in the op's own way, if the case is of that suite.
    pub(crate) fn in_suite(mut self, suite: Suite, name: &str, fill: Fill) -> Self {
        if self.suite == suite {
            let input = self.inputs.iter_mut().find(|(given, ..)| *given == name);
            input.expect("the input was added before").2 = fill;
        }
        self
    }

    pub(crate) fn attribute(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.attributes.insert(name.to_owned(), value.into());
        self
    }

    pub(crate) fn attributes<V: Into<Value> + Copy>(self, all: &[(&str, V)]) -> Self {
        all.iter().fold(self, |case, &(name, value)| case.attribute(name, value))
    }

    /// Adds a gradient before the other inputs, as a backward op takes it.
    pub(crate) fn with_gradient(self, shape: &[usize]) -> Self {
        let mut case = if self.suite == Suite::Special {
            self.filled("grad", shape, Fill::FINITE)
        } else {
            self.input("grad", shape)
        };
        case.inputs.rotate_right(1);
        case
    }

    pub(crate) fn with_output(mut self, name: &'static str) -> Self {
        self.outputs.push(name);
        self
    }

    pub(crate) fn needing(self, needs: &'static [&'static str]) -> Self {
        Self { needs, ..self }
    }

    pub(crate) fn runs_in(&self, dtype: Dtype) -> bool {
        self.only.is_none_or(|only| only == dtype)
    }

    /// For a case that is too costly to repeat in each dtype, or that only one makes a test of.
    pub(crate) fn only(self, dtype: Dtype) -> Self {
        Self { only: Some(dtype), ..self }
    }
}
