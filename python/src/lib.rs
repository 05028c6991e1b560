//! `congruence._core`: the judge of `congruence-numerics`, for the Python package. It decides nothing
//! itself. `congruence/_core.pyi` has its signatures.

mod call;
mod checked;
mod error;
mod record;
mod tensor;
mod threads;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    threads::note_this_process();
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("SAMPLES", congruence_numerics::Ensemble::SAMPLES)?;
    module.add_class::<tensor::Tensor>()?;
    module.add_class::<call::Call>()?;
    module.add_class::<checked::Checked>()?;
    module.add_function(wrap_pyfunction!(checked::check, module)?)?;
    module.add_function(wrap_pyfunction!(checked::plainly_agree, module)?)?;
    module.add_function(wrap_pyfunction!(record::record, module)?)
}
