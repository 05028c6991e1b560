//! Kernels and oracles by name: the user's, then stock libraries, then those that are built in.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use congruence_numerics::{Gpu, Op};
use congruence_runners::Kernel;
use congruence_schema::{Backend, UnknownName, Variant};

use super::Config;
use crate::Selection;
use crate::kernels::{Body, Implementation, Oracle, REFERENCE, UserKernel};

pub(crate) const TORCH: &str = "torch";

/// Kernels that run only when they are named.
const STOCK: [&str; 4] = [TORCH, "torch:cuda", "torch:mps", "numpy"];

const TENSOR_CORE: &str = "tensor-core";

/// So do these, which are emulated on the CPU.
fn tensor_core_name(gpu: Gpu) -> String {
    format!("{TENSOR_CORE}:{}", gpu.name().to_lowercase())
}

/// The backend of one of PyTorch's devices.
pub(crate) fn torch_backend(device: &str) -> Result<Backend, UnknownName> {
    match device {
        "cpu" => Ok(Backend::Cpu),
        "cuda" => Ok(Backend::Cuda),
        "mps" => Ok(Backend::Metal),
        _ => Err(UnknownName::new("device", device, ["cpu", "cuda", "mps"])),
    }
}

pub(crate) struct KernelLookup<'a> {
    config: &'a Config,
    built_in: OnceCell<Vec<Listed>>,
}

/// A built-in kernel that has not been rendered.
struct Listed {
    name: String,
    op: Op,
    backend: Backend,
    variant: Variant,
}

impl<'a> KernelLookup<'a> {
    pub(crate) fn new(config: &'a Config) -> Self {
        Self { config, built_in: OnceCell::new() }
    }

    fn listed(&self) -> &[Listed] {
        self.built_in.get_or_init(|| {
            let ops = self.config.registry.all().filter(|op| op.formula().is_some());
            let of_op = |op| {
                let named = move |(backend, variant)| Listed {
                    name: Kernel::built_in_name(op, backend, Some(variant)),
                    op,
                    backend,
                    variant,
                };
                Kernel::kinds().map(named)
            };
            ops.flat_map(of_op).collect()
        })
    }

    /// The kernels that follow from a formula and are selected, those that a user's kernel hides included.
    /// Only these are rendered.
    pub(crate) fn built_in(&self, selection: &Selection) -> Vec<Kernel> {
        let selected = self
            .listed()
            .iter()
            .filter(|it| selection.admits(&it.name, Some(it.op), it.backend, Some(it.variant)));
        let ops = BTreeSet::from_iter(selected.map(|it| it.op));
        ops.into_iter().flat_map(Kernel::all_of).collect()
    }

    /// A kernel of the config, or a stock library.
    pub(crate) fn own(&self, name: &str) -> Option<Arc<UserKernel>> {
        if let Some(kernel) = self.config.kernels.iter().find(|kernel| kernel.name == name) {
            return Some(kernel.clone());
        }
        let stock = |name, backend, ops: &[Op]| {
            let body = Body::Command { invocation: self.config.stock(name), file: None };
            Some(Arc::new(UserKernel::stock(name, backend, body, ops)))
        };
        let in_pytorch = Vec::from_iter(Op::all().iter().copied().filter(|op| op.is_in_pytorch()));
        match name.split_once(':').unwrap_or((name, "cpu")) {
            ("numpy", "cpu") => {
                stock("numpy", Backend::Cpu, &[Op::ReduceSum, Op::Matmul, Op::Vecmat])
            }
            (TORCH, "cpu") => stock(TORCH, Backend::Cpu, &in_pytorch),
            (TORCH, device) => stock(name, torch_backend(device).ok()?, &in_pytorch),
            (TENSOR_CORE, model) => {
                let gpu = Gpu::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(model))?;
                let (name, body) = (tensor_core_name(gpu), Body::TensorCore(gpu));
                Some(Arc::new(UserKernel::stock(&name, Backend::Cpu, body, &Op::on_tensor_cores())))
            }
            _ => None,
        }
    }

    /// The names that [`KernelLookup::own`] knows.
    pub(crate) fn own_names(&self) -> Vec<&str> {
        static TENSOR_CORES: LazyLock<Vec<String>> =
            LazyLock::new(|| Gpu::ALL.map(tensor_core_name).into());
        let emulated = Vec::from_iter(TENSOR_CORES.iter().map(String::as_str));
        [&self.config.kernel_names()[..], &STOCK, &emulated].concat()
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        let mut built_in: Vec<&str> = self.listed().iter().map(|it| it.name.as_str()).collect();
        built_in.sort_unstable();
        built_in.dedup();
        [self.own_names(), built_in].concat()
    }

    /// One kernel on one backend, and its full name. GPU backends share their built-in kernels'
    /// names, so `NAME:BACKEND` picks one; else it is `preferred`, or WebGPU.
    pub(crate) fn kernel(
        &self,
        name: &str,
        preferred: Option<Backend>,
    ) -> Option<(String, Vec<Implementation>)> {
        if let Some(kernel) = self.own(name) {
            return Some((kernel.name.clone(), Implementation::all_of(&kernel)));
        }
        let (name, backends) = match name.split_once(':') {
            Some((name, backend)) => (name, vec![backend.parse().ok()?]),
            None => (name, preferred.into_iter().chain([Backend::Cpu, Backend::Webgpu]).collect()),
        };
        let on = |backend| self.listed().iter().find(|it| it.name == name && it.backend == backend);
        let &Listed { op, backend, variant, .. } = backends.into_iter().find_map(on)?;
        let kernel = Kernel::of(op, backend, variant)?;
        let label = match kernel.backend {
            Backend::Cpu => name.to_owned(),
            backend => format!("{name}:{backend}"),
        };
        Some((label, vec![kernel.into()]))
    }

    pub(crate) fn oracle(
        &self,
        name: &str,
        preferred: Option<Backend>,
        required: bool,
    ) -> Result<Oracle, UnknownName> {
        if name == REFERENCE {
            return Ok(Oracle::reference());
        }
        let unknown =
            || UnknownName::new("oracle", name, [REFERENCE].into_iter().chain(self.names()));
        let (label, implementations) = self.kernel(name, preferred).ok_or_else(unknown)?;
        Ok(Oracle { label, implementations, required, version: None })
    }
}
