//! ONNX: one `TensorProto` in a `.pb` file, or the initialisers of a model.

use bytes::Bytes;
use congruence_schema::Dtype;
use prost::Message;

use super::layout::check_shape;
use super::{
    AS_PAIRS, Coding, Contents, Element, Entry, Hints, Layout, Loaded, Refusal, Result, Source,
};
use crate::{Tensor, element_count};

/// Protobuf's own limit.
const MAX_BYTES: u64 = 1 << 31;

/// The fields of `onnx.proto` that hold tensors.
#[derive(Message)]
struct Model {
    #[prost(message, optional, tag = "7")]
    graph: Option<Graph>,
}

#[derive(Message)]
struct Graph {
    #[prost(message, repeated, tag = "5")]
    initializer: Vec<Saved>,
}

#[derive(Message)]
struct Saved {
    #[prost(int64, repeated, tag = "1")]
    dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    data_type: i32,
    #[prost(fixed32, repeated, tag = "4")]
    float_data: Vec<u32>,
    #[prost(int32, repeated, tag = "5")]
    int32_data: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(bytes = "bytes", tag = "9")]
    raw_data: Bytes,
    #[prost(fixed64, repeated, tag = "10")]
    double_data: Vec<u64>,
    #[prost(uint64, repeated, tag = "11")]
    uint64_data: Vec<u64>,
    #[prost(int32, tag = "14")]
    data_location: i32,
}

pub(super) fn open(mut source: Source, is_model: bool) -> Result<Contents> {
    if source.length > MAX_BYTES {
        return Err(Refusal::damaged("it is over protobuf's limit of 2 GiB"));
    }
    let bytes = Bytes::from(source.bytes_at(0, source.length)?);
    let tensors = match is_model {
        true => Model::decode(bytes)
            .map(|model| model.graph.map_or(Vec::new(), |graph| graph.initializer)),
        false => Saved::decode(bytes).map(|tensor| vec![tensor]),
    };
    let what = if is_model { "an ONNX model" } else { "an ONNX tensor" };
    let tensors =
        tensors.map_err(|error| Refusal::damaged(format!("it is not {what} ({error})")))?;
    let entry = |saved: &Saved| {
        let dtype = match saved.element() {
            Element::Coded(coding) => Some(coding.read_as()),
            element => element.stated(),
        };
        Ok(Entry {
            name: is_model.then(|| saved.name.clone()),
            dtype,
            shape: Some(saved.shape()?),
            ..Entry::default()
        })
    };
    let entries = tensors.iter().map(entry).collect::<Result<_>>()?;
    Ok(Contents::new(entries, move |position, hints, _| tensors[position].load(hints)))
}

impl Saved {
    fn is_complex(&self) -> bool {
        matches!(self.data_type, 14 | 15)
    }

    fn shape(&self) -> Result<Vec<usize>> {
        let lengths = self
            .dims
            .iter()
            .map(|&length| usize::try_from(length))
            .chain(self.is_complex().then_some(Ok(2)));
        let shape = lengths
            .collect::<std::result::Result<Vec<_>, _>>()
            .or(Err(Refusal::damaged("an axis has a negative length")))?;
        check_shape(&shape).map(|()| shape)
    }

    fn element(&self) -> Element {
        use Dtype::*;
        Element::Stated(match self.data_type {
            1 | 14 => Float32,
            2 => Uint8,
            3 => Int8,
            4 => Uint16,
            5 => Int16,
            6 => Int32,
            7 => Int64,
            9 => Bool,
            10 => Float16,
            11 | 15 => Float64,
            12 => Uint32,
            13 => Uint64,
            16 => Bfloat16,
            17 => Float8E4m3,
            19 => Float8E5m2,
            18 => return Element::Coded(Coding::E4m3Fnuz),
            20 => return Element::Coded(Coding::E5m2Fnuz),
            21 => return Element::Coded(Coding::Uint4),
            22 => return Element::Coded(Coding::Int4),
            23 => return Element::Coded(Coding::E2m1),
            24 => return Element::Coded(Coding::E8m0),
            8 => return Element::Unsupported("strings".to_owned()),
            other => return Element::Unsupported(format!("elements of ONNX's type {other}")),
        })
    }

    /// Without `raw_data`, each element's bits are one number of the field for its type.
    fn bytes(&self, size: usize) -> Vec<u8> {
        let narrow = self
            .float_data
            .iter()
            .map(|&it| it.into())
            .chain(self.int32_data.iter().map(|&it| it as u64));
        let wide = self
            .int64_data
            .iter()
            .map(|&it| it as u64)
            .chain(self.double_data.iter().chain(&self.uint64_data).copied());
        let listed =
            narrow.chain(wide).flat_map(|bits: u64| bits.to_le_bytes().into_iter().take(size));
        self.raw_data.iter().copied().chain(listed).collect()
    }

    fn load(&self, hints: &Hints) -> Result<Loaded> {
        if self.data_location != 0 {
            let help = "save the model with its tensors inside it, or that tensor with np.save";
            return Err(Refusal::new("has its data in another file", help));
        }
        let (element, shape) = (self.element(), self.shape()?);
        let bytes = self.bytes(element.size().unwrap_or(0));
        let whole = |span: u64| {
            if bytes.len() as u64 == span {
                Ok(bytes)
            } else {
                Err(Refusal::broken_promise(span, bytes.len() as u64))
            }
        };
        // Values of four bits are packed across the ends of rows.
        if let Element::Coded(coding) = element {
            let count = element_count(&shape)?.div_ceil(coding.per_byte());
            return coding.decoded(
                Tensor::from_bytes(Dtype::Uint8, &[count], &whole(count as u64)?)?,
                &shape,
                hints,
            );
        }
        let mut loaded = Layout::new(element, shape)?.load(hints, whole)?;
        loaded.notes.extend(self.is_complex().then(|| AS_PAIRS.to_owned()));
        Ok(loaded)
    }
}
