//! How an op declares its tensors, as in `bias?[n]` or `ids[tokens...]: int32`.

use std::fmt;

use congruence_schema::Dtype;

use super::is_name;

/// What a tensor holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element {
    /// Floats in the dtype of the case.
    Float,
    /// Floats in f32, whatever the case's dtype.
    Float32,
    /// Whole numbers, such as indices.
    Int32,
    /// Whatever it is given. Only an op with no formula has such inputs.
    Any,
}

impl Element {
    /// Its dtype in a case of this one.
    pub fn dtype(self, of_case: Dtype) -> Dtype {
        match self {
            Self::Float | Self::Any => of_case,
            Self::Float32 => Dtype::Float32,
            Self::Int32 => Dtype::Int32,
        }
    }
}

/// One axis of a tensor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Axis {
    /// Its length: the name of a size, or an expression over sizes.
    pub size: &'static str,
    /// Whether it stands for any number of axes, whose lengths multiply to its own.
    pub is_many: bool,
}

/// One input or output of an op.
#[derive(Debug, Clone)]
pub struct TensorSpec {
    /// Its name.
    pub name: &'static str,
    /// What it holds.
    pub element: Element,
    /// Whether it may be left out.
    pub optional: bool,
    /// With none, it is shaped like the first input or like that one's last axes.
    pub axes: Option<Vec<Axis>>,
    /// A switch, and the axes that it has while that is on.
    pub switched: Option<(&'static str, Vec<Axis>)>,
}

impl TensorSpec {
    /// The error is a clause.
    pub(crate) fn parse(text: &'static str) -> Result<Self, &'static str> {
        let (text, element) = match text.split_once(':').map(|it| (it.0, it.1.trim().parse())) {
            None => (text, Element::Float),
            Some((text, Ok(Dtype::Float32))) => (text, Element::Float32),
            Some((text, Ok(Dtype::Int32))) => (text, Element::Int32),
            Some(_) => return Err("the dtype after a colon is float32 or int32"),
        };
        let (text, other) = text.split_once("] or ").map_or((text, None), |(first, other)| {
            (&text[..=first.len()], other.rsplit_once(" if "))
        });
        let (name, own) = text.split_at(text.find('[').unwrap_or(text.len()));
        let optional = name.trim().ends_with('?');
        let name = name.trim().trim_end_matches('?');
        if !(name.is_empty() || is_name(name)) {
            return Err(WRONG);
        }
        let switched = other
            .map(|(other, switch)| axes(other).map(|axes| (switch.trim(), axes)))
            .transpose()?;
        let axes = (!own.is_empty()).then(|| axes(own)).transpose()?;
        Ok(Self { name, element, optional, axes, switched })
    }

    /// Its own axes, if it has any.
    pub(crate) fn each_axis(&self) -> impl DoubleEndedIterator<Item = Axis> + Clone {
        self.axes.iter().flatten().copied()
    }
}

const WRONG: &str = "a tensor is written like `a[m, k]`";

fn axes(text: &'static str) -> Result<Vec<Axis>, &'static str> {
    let list = text.trim().strip_prefix('[').and_then(|it| it.strip_suffix(']')).ok_or(WRONG)?;
    let mut depth = 0;
    let outside_brackets = move |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    };
    let axis = |text: &'static str| {
        let (size, is_many) = (text.trim().trim_end_matches("..."), text.trim().ends_with("..."));
        let is_wrong = size.is_empty() || (is_many && !is_name(size));
        if is_wrong { Err(WRONG) } else { Ok(Axis { size, is_many }) }
    };
    let parts = list.split(outside_brackets).filter(|_| !list.trim().is_empty());
    let axes: Vec<Axis> = parts.map(axis).collect::<Result<_, _>>()?;
    if axes.iter().filter(|axis| axis.is_many).count() > 1 {
        return Err("only one axis of a tensor can stand for several");
    }
    Ok(axes)
}

/// Its name, with `?` if it is optional.
impl fmt::Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, if self.optional { "?" } else { "" })
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.size, if self.is_many { "..." } else { "" })
    }
}
