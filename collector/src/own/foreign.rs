//! An op outside the catalogue. Its config gives the form of its tensors, and nothing gives truth.

use std::collections::BTreeMap;
use std::str::FromStr;

use congruence_numerics::{Case, MAX_CASE_ELEMENTS, Shapes, Tailoring, Tensor, element_count};
use congruence_runners::{Foreign, Launch};
use congruence_schema::{Attributes, Dtype, Profile, Suite, UnknownName, grouped};

type Sizes = BTreeMap<String, usize>;

/// A round length and a ragged one for each size in turn, where no shapes are listed.
const DEFAULT_SIZES: [[usize; 4]; 2] = [[64, 64, 32, 4], [33, 257, 17, 3]];

#[derive(Debug)]
pub(crate) struct ForeignOp {
    pub name: String,
    /// There is at least one.
    pub inputs: Vec<Form>,
    /// Its axes, unless they are those of the first input.
    pub output: Option<Vec<String>>,
    pub listed: Tailoring,
}

/// `a[m, k]`: a tensor, and an expression for each axis. With no axes it is shaped as the first input.
#[derive(Debug)]
pub(crate) struct Form {
    pub name: String,
    pub axes: Option<Vec<String>>,
}

impl FromStr for Form {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const WRONG: &str = "a tensor is written like `a[m, k]`";
        let (name, axes) =
            text.trim().split_once('[').map_or((text, None), |it| (it.0, Some(it.1)));
        let axes = axes.map(|axes| axes.strip_suffix(']').ok_or(WRONG)).transpose()?;
        let mut depth = 0;
        let outside_brackets = move |c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        };
        let axes = axes.map(|it| it.split(outside_brackets).map(|it| it.trim().into()).collect());
        let name = name.trim().to_owned();
        if name.is_empty() || is_name(&name) { Ok(Self { name, axes }) } else { Err(WRONG) }
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Everything that fixes the input bytes of one task.
#[derive(Debug, Clone)]
pub(crate) struct ForeignCase {
    pub op: String,
    pub dtype: Dtype,
    pub suite: Suite,
    pub seed: u64,
    attributes: Attributes,
    layout: Layout,
}

#[derive(Debug, Clone, PartialEq)]
struct Layout {
    inputs: Vec<(String, Vec<usize>)>,
    sizes: Sizes,
    output: Vec<usize>,
}

impl ForeignOp {
    pub(super) fn cases(&self, profile: Profile, seed: u64) -> Result<Vec<ForeignCase>, String> {
        let suites = match (&self.listed.suites[..], profile) {
            ([], Profile::Quick) => &[Suite::Normal, Suite::Special],
            ([], _) => &[Suite::Normal, Suite::Wide, Suite::Special, Suite::Cancelling][..],
            (listed, _) => listed,
        };
        let defaults = DEFAULT_SIZES.map(|lengths| match self.size_names() {
            names if names.is_empty() => Shapes::Label(lengths[..2].to_vec()),
            names => Shapes::Sizes(names.into_iter().zip(lengths.into_iter().cycle()).collect()),
        });
        let shapes =
            if self.listed.shapes.is_empty() { &defaults[..] } else { &self.listed.shapes };
        let mut cases = Vec::new();
        for attributes in self.listed.settings()? {
            for shapes in shapes {
                let layout = self.layout(shapes, &attributes)?;
                for &dtype in self.listed.dtypes() {
                    cases.extend(suites.iter().map(|&suite| ForeignCase {
                        op: self.name.clone(),
                        dtype,
                        suite,
                        seed,
                        attributes: attributes.clone(),
                        layout: layout.clone(),
                    }));
                }
            }
        }
        Ok(cases)
    }

    /// A task on a user's tensors, which keep their dtypes.
    pub(super) fn task(
        &self,
        mut tensors: BTreeMap<String, Tensor>,
        attributes: Attributes,
        dtype: Dtype,
    ) -> Result<Foreign, String> {
        let shapes = tensors.iter().map(|(name, x)| (name.clone(), x.shape().to_vec()));
        let Layout { inputs, sizes, output } =
            self.layout(&Shapes::Inputs(shapes.collect()), &attributes)?;
        let take = |(name, _)| match tensors.remove(&name) {
            Some(tensor) => Ok((name, tensor)),
            None => Err(format!("no file holds the input {name}")),
        };
        let inputs = inputs.into_iter().map(take).collect::<Result<_, _>>()?;
        Ok(Foreign::new(self.name.clone(), inputs, attributes, sizes, (dtype, output)))
    }

    /// The names in its axes, in the order of their first use.
    fn size_names(&self) -> Vec<String> {
        let axes = self.inputs.iter().filter_map(|input| input.axes.as_ref()).flatten();
        let words =
            axes.flat_map(|axis| axis.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
        let mut names = Vec::new();
        for word in words.filter(|word| is_name(word)).map(str::to_owned) {
            let is_function = ["ceil_div", "cdiv", "min", "max"].contains(&word.as_str());
            if !(is_function || names.contains(&word) || self.listed.attributes.contains_key(&word))
            {
                names.push(word);
            }
        }
        names
    }

    fn layout(&self, listed: &Shapes, attributes: &Attributes) -> Result<Layout, String> {
        let (mut sizes, mut given) = (Sizes::new(), BTreeMap::new());
        match listed {
            Shapes::Sizes(named) => sizes.clone_from(named),
            Shapes::Label(shape) => drop(given.insert(self.inputs[0].name.clone(), shape.clone())),
            Shapes::Inputs(shapes) => given.clone_from(shapes),
            _ => {}
        }
        let names = || self.inputs.iter().map(|input| input.name.as_str());
        if let Some(name) = given.keys().find(|name| !names().any(|known| known == *name)) {
            return Err(UnknownName::new("input", name, names()).to_string());
        }
        for Form { name, axes } in &self.inputs {
            let lengths = axes.iter().flatten().zip(given.get(name).into_iter().flatten());
            for (axis, &length) in lengths.filter(|(axis, _)| is_name(axis)) {
                sizes.entry(axis.clone()).or_insert(length);
            }
        }

        let mut inputs: Vec<(String, Vec<usize>)> = Vec::new();
        for Form { name, axes } in &self.inputs {
            let stated = axes.as_ref().map(|it| lengths(it, &sizes, attributes)).transpose()?;
            let shape = match (given.remove(name), stated) {
                (Some(given), Some(stated)) if given != stated => {
                    return Err(format!("{name} must be {stated:?}, not {given:?}"));
                }
                (given, stated) => given.or(stated).or(inputs.first().map(|it| it.1.clone())),
            };
            let shape =
                within_limit(shape.ok_or(format!("a shape must give the axes of {name}"))?)?;
            if inputs.is_empty() {
                let (n, cols) = (shape.iter().product::<usize>(), shape[shape.len() - 1]);
                for (name, size) in [("n", n), ("rows", n / cols), ("cols", cols)] {
                    sizes.entry(name.to_owned()).or_insert(size);
                }
            }
            inputs.push((name.clone(), shape));
        }
        let output = self.output.as_ref().map(|axes| lengths(axes, &sizes, attributes));
        let output = within_limit(output.unwrap_or_else(|| Ok(inputs[0].1.clone()))?)?;
        Ok(Layout { inputs, sizes, output })
    }
}

fn lengths(axes: &[String], sizes: &Sizes, attributes: &Attributes) -> Result<Vec<usize>, String> {
    let nothing = (Dtype::Float32, Vec::new());
    let names = Foreign::new(String::new(), Vec::new(), attributes.clone(), sizes.clone(), nothing);
    let length = |axis: &String| {
        Launch::size(axis, &names).map_err(|why| format!("the axis `{axis}` has no length: {why}"))
    };
    axes.iter().map(|axis| length(axis).map(|length| length as usize)).collect()
}

fn within_limit(shape: Vec<usize>) -> Result<Vec<usize>, String> {
    match element_count(&shape) {
        Ok(1..=MAX_CASE_ELEMENTS) if !shape.is_empty() => Ok(shape),
        _ => Err(format!(
            "a tensor has an axis and from 1 to {} elements, and {shape:?} does not",
            grouped(MAX_CASE_ELEMENTS as u64)
        )),
    }
}

impl ForeignCase {
    /// Draws the inputs.
    pub(crate) fn task(&self) -> Foreign {
        let Self { op, dtype, suite, seed, .. } = self;
        self.task_on(|name, shape| Case::foreign_input([op, name], *suite, *dtype, shape, *seed))
    }

    /// The same on zeros.
    pub(crate) fn blank(&self) -> Foreign {
        self.task_on(|_, shape| Tensor::filled(self.dtype, shape, 0).expect("within the limit"))
    }

    fn task_on(&self, make: impl Fn(&str, &[usize]) -> Tensor) -> Foreign {
        let Layout { inputs, sizes, output } = self.layout.clone();
        let inputs = inputs.into_iter().map(|(name, shape)| (name.clone(), make(&name, &shape)));
        let (op, attributes) = (self.op.clone(), self.attributes.clone());
        Foreign::new(op, inputs.collect(), attributes, sizes, (self.dtype, output))
    }
}
