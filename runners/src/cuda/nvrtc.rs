//! Compiling CUDA C++ with NVRTC, which needs no driver and no device.

use congruence_schema::{Compilation, Dtype, Unavailable};
use cudarc::nvrtc::result::NvrtcError;
use cudarc::nvrtc::sys;

use super::unit::{Unit, c_text};
use super::{OLDEST, Version, for_nvcc};
use crate::program::storage_code;
use crate::{CudaProgram, CudaText};

/// The first NVRTC that has a cache.
const CACHES: Version = Version { major: 12, minor: 9 };

/// The compiler, loaded.
#[derive(Debug, Clone)]
pub(super) struct Nvrtc {
    pub version: Version,
    /// The compute capabilities that it compiles for.
    pub architectures: Vec<Version>,
}

/// What to compile for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Target {
    /// Machine code. A driver refuses the PTX of a later NVRTC, but within a major release it takes
    /// that NVRTC's machine code.
    Cubin(Version),
    /// PTX, for the driver to finish on a device that is newer than NVRTC.
    Ptx(Version),
}

/// A program, compiled.
#[derive(Debug)]
pub(super) struct Compiled {
    pub ptx: String,
    /// There is one unless the target was PTX.
    pub cubin: Option<Vec<u8>>,
    /// What the compiled code calls the entry.
    pub entry: String,
    pub compilation: Compilation,
}

impl Nvrtc {
    /// Loads it, if it suits a driver that supports this release of CUDA.
    pub(super) fn load(driver: Version) -> Result<Self, Unavailable> {
        let package =
            if driver.major == 12 { "nvidia-cuda-nvrtc-cu12" } else { "'nvidia-cuda-nvrtc==13.*'" };
        let help = format!(
            "Run `pip install {package}`, and put the folder that holds its libnvrtc.so.* on \
             LD_LIBRARY_PATH in place of any other NVRTC. If a CUDA toolkit is installed too, \
             add a link named libnvrtc.so in that folder, since that name is tried first."
        );
        let missing = |reason: String| Unavailable { reason, help: help.clone() };
        let broken = |error: NvrtcError| missing(format!("NVRTC would not start: {:?}.", error.0));
        let version = installed_version()
            .ok_or_else(|| missing("NVRTC, the CUDA compiler (libnvrtc), was not found.".into()))?
            .map_err(broken)?;
        if version < OLDEST {
            return Err(missing(format!("NVRTC is {version}, and {OLDEST} or later is needed.")));
        }
        if version.major > driver.major {
            return Err(missing(format!(
                "NVRTC {version} makes code that a driver for CUDA {driver} cannot load."
            )));
        }
        Ok(Self { version, architectures: architectures().map_err(broken)? })
    }

    /// The best target for a device.
    pub(super) fn target(&self, capability: Version) -> Result<Target, String> {
        match self.architectures.iter().filter(|&&known| known <= capability).max() {
            Some(&own) if own == capability => Ok(Target::Cubin(own)),
            Some(&earlier) => Ok(Target::Ptx(earlier)),
            None => Err(format!(
                "NVRTC {} does not compile for compute capability {capability}; NVRTC 12 (`pip \
                 install nvidia-cuda-nvrtc-cu12`) goes back to 5.0",
                self.version
            )),
        }
    }

    /// An error is a sentence, with the compiler's log.
    pub(super) fn compile(
        &self,
        program: &CudaProgram,
        dtype: Dtype,
        target: Target,
    ) -> Result<Compiled, String> {
        let (source, entry) = (program.source.clone(), program.launch.entry.clone());
        let mut options = options(program, dtype, target);
        // With a driver present, NVRTC would otherwise answer from a cache on disk, and the record
        // would name a compilation that did not take place.
        options.extend((self.version >= CACHES).then(|| "--no-cache".to_owned()));
        if [&source, &entry].into_iter().chain(&options).any(|text| text.contains('\0')) {
            return Err("The kernel's text or options hold a NUL byte.".to_owned());
        }
        let (source, headers) = match program.text {
            CudaText::Nvrtc => (source, Vec::new()),
            CudaText::Nvcc => (for_nvcc::adapt(&source, &mut options), for_nvcc::headers()),
            CudaText::Ptx => {
                let compilation = Compilation::new("the driver, from PTX".to_owned(), Vec::new());
                return Ok(Compiled { ptx: source, cubin: None, entry, compilation });
            }
        };
        let failed = |error: NvrtcError| format!("NVRTC failed: {:?}.", error.0);
        let unit = Unit::new(&source, &headers).map_err(failed)?;
        let wanted = (program.text == CudaText::Nvcc).then(|| c_text(&entry));
        wanted.iter().try_for_each(|name| unit.ask_for(name)).map_err(failed)?;
        if let Err(error) = unit.compile(&options) {
            return Err(match unit.log().unwrap_or_default().trim() {
                "" => failed(error),
                log => format!("The kernel does not compile. {log}"),
            });
        }
        Ok(Compiled {
            ptx: unit.ptx().map_err(failed)?,
            cubin: unit.cubin().map_err(failed)?,
            entry: wanted.map_or(Ok(entry), |name| unit.lowered(&name)).map_err(failed)?,
            compilation: Compilation::new(format!("NVRTC {}", self.version), options),
        })
    }
}

/// A program may name its own architecture, as one that needs `sm_90a` must.
fn options(program: &CudaProgram, dtype: Dtype, target: Target) -> Vec<String> {
    let names_one =
        |option: &String| option.starts_with("-arch") || option.starts_with("--gpu-architecture");
    let (kind, Version { major, minor }) = match target {
        Target::Cubin(capability) => ("sm", capability),
        Target::Ptx(capability) => ("compute", capability),
    };
    let architecture = (!program.options.iter().any(names_one))
        .then(|| format!("--gpu-architecture={kind}_{major}{minor}"));
    let storage = format!("-DSTORAGE={}", storage_code(dtype));
    architecture.into_iter().chain([storage]).chain(program.options.iter().cloned()).collect()
}

/// NVRTC's version, if it is installed.
#[allow(unsafe_code)]
fn installed_version() -> Option<Result<Version, NvrtcError>> {
    // SAFETY: this runs the initialisers of NVIDIA's library, as linking with it would.
    if !unsafe { sys::is_culib_present() } {
        return None;
    }
    let (mut major, mut minor) = (0, 0);
    // SAFETY: it writes one int through each pointer.
    let status = unsafe { sys::nvrtcVersion(&mut major, &mut minor) };
    Some(status.result().map(|()| Version { major, minor }))
}

#[allow(unsafe_code)]
fn architectures() -> Result<Vec<Version>, NvrtcError> {
    let mut count = 0;
    // SAFETY: it writes one int.
    unsafe { sys::nvrtcGetNumSupportedArchs(&mut count) }.result()?;
    let mut numbers = vec![0; count as usize];
    // SAFETY: it writes as many ints as it has just counted.
    unsafe { sys::nvrtcGetSupportedArchs(numbers.as_mut_ptr()) }.result()?;
    Ok(numbers.iter().map(|number| Version { major: number / 10, minor: number % 10 }).collect())
}
