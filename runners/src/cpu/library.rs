//! A C function in a user's shared library, called through libffi.

use std::error::Error;
use std::ffi::c_void;

use congruence_numerics::{Call, Tensor};
use libffi::middle::{Arg, Cif, CodePtr, Type, arg};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::backend::{Ran, Run};
use crate::launch::{self, Argument, Scalar};
use crate::memory::{MARGIN, Memory};
use crate::{LibraryProgram, Returns};

enum Passed {
    /// Each row lies `step` bytes after the last.
    Pointer {
        at: *mut u8,
        step: usize,
    },
    Scalar(Scalar),
}

impl LibraryProgram {
    pub(crate) fn call(&self, Run { call, memory, watch, .. }: Run) -> Result<Ran, String> {
        let function = self.load()?;
        let rows = || call.find_number("rows").ok_or("The op has no rows to take one at a time.");
        let rows = if self.each_row || self.returns.is_some() { rows()? } else { 1 };
        let mut passed = self.passed(call, memory, rows)?;
        let result = self.returns.map_or_else(Type::void, |returns| match returns {
            Returns::F32 => Type::f32(),
            Returns::F64 => Type::f64(),
        });
        let types: Vec<Type> = passed.iter().map(|passed| passed.for_libffi().0).collect();
        let signature = Cif::new(types, result);
        let mut results = Vec::new();
        watch.compiled();
        for _ in 0..rows {
            let args: Vec<Arg> = passed.iter().map(|passed| passed.for_libffi().1).collect();
            // SAFETY: each argument has the type that `signature` gives it, and each pointer is into
            // a buffer of plain bytes that nothing else uses until the calls are over. That the
            // function has this signature and stays in bounds is the user's claim, and the one under
            // test: it has a worker process to itself, whose death the collector records.
            #[allow(unsafe_code)]
            unsafe {
                match self.returns {
                    None => signature.call::<()>(function, &args),
                    Some(Returns::F32) => {
                        results.push(signature.call::<f32>(function, &args).into())
                    }
                    Some(Returns::F64) => results.push(signature.call::<f64>(function, &args)),
                }
            }
            for passed in &mut passed {
                if let Passed::Pointer { at, step } = passed {
                    *at = at.wrapping_add(*step);
                }
            }
        }
        watch.ran();
        if self.returns.is_some() {
            let (_, dtype, shape) = call.outputs().next().expect("an op has an output");
            let results = Tensor::from_f64(shape, results)
                .map_err(|_| "A function that returns its result needs one output for each row.")?;
            memory.outputs()[0].tensor_mut().copy_from_slice(results.cast(dtype).bytes());
        }
        Ok(Ran::default())
    }

    fn passed(&self, call: &Call, memory: &mut Memory, rows: usize) -> Result<Vec<Passed>, String> {
        // A weight or a bias serves every row. What has rows is as long as the first input.
        let lengths: Vec<usize> =
            call.kernel_inputs().map(|it| it.1.map_or(0, Tensor::len)).collect();
        let pointers = memory.buffers.iter_mut().enumerate().map(|(at, buffer)| {
            let has_rows = lengths.get(at).is_none_or(|length| Some(length) == lengths.first());
            let step = if has_rows { buffer.tensor().len() / rows } else { 0 };
            buffer.given.then(|| (buffer.whole_mut().as_mut_ptr().wrapping_add(MARGIN), step))
        });
        let pointers: Vec<_> = pointers.collect();
        let pass = |argument| {
            let pointer = match argument {
                Argument::Scalar(scalar) => return Passed::Scalar(scalar),
                Argument::Tensor(buffer) => pointers[buffer],
                Argument::Null => None,
            };
            let (at, step) = pointer.unwrap_or((std::ptr::null_mut(), 0));
            Passed::Pointer { at, step }
        };
        Ok(launch::arguments(&self.args, call)?.into_iter().map(pass).collect())
    }

    /// The library is never closed: its threads may outlive a call, and opening it again is free.
    #[allow(unsafe_code)]
    fn load(&self) -> Result<CodePtr, String> {
        let why = |error: libloading::Error| {
            error.source().map_or_else(|| error.to_string(), ToString::to_string)
        };
        // SAFETY: this runs the initialisers of the library that the user asked to have run.
        // `RTLD_NOW` makes a missing symbol an error here, and not a crash in mid-call.
        let library = unsafe { Library::open(Some(self.path.as_path()), RTLD_NOW | RTLD_LOCAL) };
        let library =
            library.map_err(|error| format!("The library could not be loaded: {}.", why(error)))?;
        // SAFETY: only the symbol's address is read.
        let symbol = unsafe { library.get::<*mut c_void>(self.entry.as_str()) };
        let address = symbol.map(|symbol| symbol.into_raw());
        library.into_raw();
        address.map(CodePtr).map_err(|_| {
            let (path, entry) = (self.path.display(), &self.entry);
            format!(
                "{path} has no function `{entry}`. It must not be static, and in C++ it needs \
                 `extern \"C\"` or its mangled name, as `nm -D` lists it."
            )
        })
    }
}

impl Passed {
    fn for_libffi(&self) -> (Type, Arg<'_>) {
        match self {
            Self::Pointer { at, .. } => (Type::pointer(), arg(at)),
            Self::Scalar(Scalar::I32(value)) => (Type::i32(), arg(value)),
            Self::Scalar(Scalar::U32(value)) => (Type::u32(), arg(value)),
            Self::Scalar(Scalar::I64(value)) => (Type::i64(), arg(value)),
            Self::Scalar(Scalar::U64(value)) => (Type::u64(), arg(value)),
            Self::Scalar(Scalar::F32(value)) => (Type::f32(), arg(value)),
            Self::Scalar(Scalar::F64(value)) => (Type::f64(), arg(value)),
        }
    }
}
