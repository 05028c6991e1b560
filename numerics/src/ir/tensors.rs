//! How an op declares its tensors, as in `bias?[n]` or `ids[tokens...]: int32`.

use std::fmt;

use congruence_schema::{Attributes, Dtype};

use super::{Type, is_name};

/// The dtypes that a generated kernel can load and store. It knows each by its place here.
pub const KERNEL_DTYPES: [Dtype; 12] = {
    use Dtype::*;
    [
        Float32, Float16, Bfloat16, Float8E4m3, Float8E5m2, Int8, Uint8, Bool, Int32, Uint32,
        Int64, Uint64,
    ]
};

/// The place of one of the [`KERNEL_DTYPES`].
pub fn dtype_code(dtype: Dtype) -> usize {
    KERNEL_DTYPES.iter().position(|&it| it == dtype).expect("a kernel has this dtype")
}

/// What a tensor holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element {
    /// Floats in the dtype of the case.
    Float,
    /// This dtype, whatever the case's. To a formula, integers and bools are whole numbers.
    Fixed(Dtype),
    /// The dtype that this attribute names. To a formula they are reals, integers too.
    Chosen(&'static str),
    /// Whatever it is given. Only an op with no formula has such inputs.
    Any,
}

impl Element {
    /// Its dtype in a case of this one, which has every attribute.
    pub fn dtype(self, of_case: Dtype, attributes: &Attributes) -> Dtype {
        match self {
            Self::Float | Self::Any => of_case,
            Self::Fixed(dtype) => dtype,
            Self::Chosen(name) => {
                attributes[name].to_string().parse().expect("each choice is a dtype")
            }
        }
    }

    /// Whether a formula takes its elements as integers.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Fixed(dtype) if !dtype.is_float())
    }

    /// What a formula takes its elements as.
    pub fn kind(self) -> Type {
        match self {
            Self::Fixed(Dtype::Uint32) => Type::Word,
            Self::Fixed(Dtype::Int64) => Type::Int64,
            Self::Fixed(Dtype::Uint64) => Type::Uint64,
            _ if self.is_whole() => Type::Whole,
            _ => Type::Real,
        }
    }

    /// The dtype that the interpreter holds it in.
    pub fn held_as(self) -> Dtype {
        match self {
            Self::Fixed(dtype) if self.kind().wraps() => dtype,
            _ if self.is_whole() => Dtype::Int32,
            _ => Dtype::Float32,
        }
    }

    /// How many words one element takes there.
    pub(crate) fn words(self) -> usize {
        self.held_as().size() / 4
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
        let (text, element) = match text.split_once(':').map(|it| (it.0, it.1.trim())) {
            None => (text, Element::Float),
            Some((text, name)) if name.ends_with("dtype") => (text, Element::Chosen(name)),
            Some((text, name)) => {
                let dtype = name.parse().ok().filter(|it| KERNEL_DTYPES.contains(it));
                (text, Element::Fixed(dtype.ok_or(WRONG_DTYPE)?))
            }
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

    /// Whether it is some rows and one more axis, which an op's `axis` may put elsewhere.
    pub(crate) fn has_rows(&self) -> bool {
        matches!(self.axes.as_deref(), Some([rows, _]) if rows.is_many)
    }

    /// Its own axes, if it has any.
    pub(crate) fn each_axis(&self) -> impl DoubleEndedIterator<Item = Axis> + Clone {
        self.axes.iter().flatten().copied()
    }
}

pub(crate) const WRONG_DTYPE: &str = "the dtype after a colon is float32, int32, float16, bfloat16, \
    float8_e4m3fn, float8_e5m2, int8, uint8, uint32, int64, uint64 or bool";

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
