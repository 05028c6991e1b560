//! An array's elements, read where they lie.

use congruence_numerics::{self as numerics, Dtype, Format};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::error::refused;
use crate::threads::detached;

/// A contiguous buffer that is not empty.
struct Lent(PyUntypedBuffer);

impl AsRef<[u8]> for Lent {
    #[allow(unsafe_code)]
    fn as_ref(&self) -> &[u8] {
        // SAFETY: An exporter keeps a buffer's memory in place until it is released, which dropping
        // `self` does. `Tensor::new` has checked that it is one run of this many bytes. Nothing here writes
        // to it, and as with NumPy's own functions, the caller must not on another thread.
        unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), self.0.len_bytes()) }
    }
}

#[pyclass(frozen, module = "congruence._core")]
pub struct Tensor(pub numerics::Tensor);

#[pymethods]
impl Tensor {
    #[new]
    fn new(buffer: &Bound<'_, PyAny>, dtype: &str, shape: Vec<usize>) -> PyResult<Self> {
        let bytes = PyUntypedBuffer::get(buffer)?;
        let dtype: Dtype = dtype.parse().map_err(refused)?;
        let tensor = match bytes.len_bytes() {
            0 => numerics::Tensor::from_bytes(dtype, &shape, &[]).ok(),
            _ if bytes.is_c_contiguous() => numerics::Tensor::shared(dtype, &shape, Lent(bytes)),
            _ => None,
        };
        let problem = "the bytes must be contiguous and aligned, and fill the shape";
        tensor.map(Self).ok_or_else(|| PyValueError::new_err(problem))
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.dtype().as_str()
    }

    #[getter]
    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    fn to_bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    fn cast(&self, py: Python<'_>, dtype: &str) -> PyResult<Self> {
        let dtype: Dtype = dtype.parse().map_err(refused)?;
        numerics::element_count(self.0.shape()).map_err(refused)?;
        detached(py, || Self(self.0.cast(dtype)))
    }

    fn has_nan(&self, py: Python<'_>) -> PyResult<bool> {
        let Some(format) = Format::of(self.0.dtype()) else { return Ok(false) };
        let last = if format == Format::E4m3 { format.greatest() } else { f64::INFINITY };
        let (bytes, last) = (self.0.bytes(), format.encode(last));
        // Without its sign, a NaN's bits are past those of every other value.
        macro_rules! any_past_last {
            ($word:ty) => {{
                let last = last as $word;
                let is_nan = |word: &$word| word & <$word>::MAX > last;
                let chunks = bytemuck::cast_slice::<u8, $word>(bytes).par_chunks(1 << 18);
                chunks.any(|chunk| chunk.iter().fold(false, |any, word| any | is_nan(word)))
            }};
        }
        detached(py, || match self.0.dtype().size() {
            1 => any_past_last!(i8),
            2 => any_past_last!(i16),
            4 => any_past_last!(i32),
            _ => any_past_last!(i64),
        })
    }
}
