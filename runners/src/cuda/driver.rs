//! Loading the driver, and asking it about devices without making a context on any.

use congruence_schema::Unavailable;
use cudarc::driver::DriverError;
use cudarc::driver::result::{self, device};
use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};

use super::{OLDEST, Version};

const HELP: &str = if cfg!(target_os = "macos") {
    "CUDA needs an NVIDIA GPU, which macOS does not support."
} else {
    "CUDA needs an NVIDIA GPU and its driver, release 525 or later. In a container, pass the GPU \
     in: `docker run --gpus all`."
};

/// Loads and starts the driver, and gives the newest release of CUDA that it supports.
pub(super) fn start() -> Result<Version, Unavailable> {
    let missing = |reason: String| Unavailable { reason, help: HELP.to_owned() };
    let version = supported_version()
        .ok_or_else(|| missing("NVIDIA's driver (libcuda) was not found.".to_owned()))?
        .map_err(unusable)?;
    if version < OLDEST {
        return Err(missing(format!(
            "NVIDIA's driver supports CUDA {version}, and {OLDEST} or later is needed."
        )));
    }
    result::init().map_err(unusable)?;
    Ok(version)
}

/// The name and compute capability of each device, by ordinal. There is at least one.
pub(super) fn gpus() -> Result<Vec<(String, Version)>, Unavailable> {
    match device::get_count().map_err(unusable)? {
        0 => Err(unusable(DriverError(CUresult::CUDA_ERROR_NO_DEVICE))),
        count => (0..count).map(gpu).collect::<Result<_, _>>().map_err(unusable),
    }
}

/// The release that the driver supports, if there is a driver.
#[allow(unsafe_code)]
fn supported_version() -> Option<Result<Version, DriverError>> {
    // SAFETY: this runs the initialisers of NVIDIA's library, as linking with it would.
    if !unsafe { sys::is_culib_present() } {
        return None;
    }
    let mut number = 0;
    // SAFETY: it writes one int, and may be called before `cuInit`.
    let status = unsafe { sys::cuDriverGetVersion(&mut number) };
    Some(status.result().map(|()| Version { major: number / 1000, minor: number % 1000 / 10 }))
}

#[allow(unsafe_code)]
fn gpu(ordinal: i32) -> Result<(String, Version), DriverError> {
    let handle = device::get(ordinal)?;
    // SAFETY: the handle is one that the driver gave.
    let attribute = |which| unsafe { device::get_attribute(handle, which) };
    let capability = Version {
        major: attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        minor: attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    };
    Ok((device::get_name(handle)?, capability))
}

fn unusable(error: DriverError) -> Unavailable {
    let (reason, help) = match error.0 {
        CUresult::CUDA_ERROR_NO_DEVICE => (
            "NVIDIA's driver found no GPU.".to_owned(),
            "Check that `nvidia-smi` lists one, and that CUDA_VISIBLE_DEVICES does not hide it.",
        ),
        CUresult::CUDA_ERROR_STUB_LIBRARY => (
            "The libcuda that was found is the CUDA toolkit's stub, not the driver.".to_owned(),
            "Take the toolkit's `stubs` folder off LD_LIBRARY_PATH.",
        ),
        _ => (
            format!("NVIDIA's driver would not start: {}.", explain(error)),
            "Check that `nvidia-smi` works. After an upgrade of the driver, reboot.",
        ),
    };
    Unavailable { reason, help: help.to_owned() }
}

/// The driver's own words for an error, and its name.
pub(super) fn explain(error: DriverError) -> String {
    match error.error_string() {
        Ok(words) => format!("{} ({:?})", words.to_string_lossy(), error.0),
        Err(_) => format!("{:?}", error.0),
    }
}
