//! Finding the devices, and saying what they are.

use congruence_schema::{Device, Unavailable};

use super::nvrtc::Nvrtc;
use super::{Cuda, driver};
use crate::Adapter;
use crate::backend::Found;

/// Every device, in the driver's order.
pub(crate) fn find() -> Result<Vec<Found>, Unavailable> {
    let (version, gpus) = (driver::start()?, driver::gpus()?);
    let nvrtc = Nvrtc::load(version)?;

    // The driver API knows only the CUDA release, which many builds of the driver share.
    let report = std::fs::read_to_string("/proc/driver/nvidia/version").unwrap_or_default();
    let build = module_version(&report).unwrap_or("driver");
    let found = gpus.into_iter().enumerate().map(|(ordinal, (model, capability))| {
        let nvrtc = nvrtc.clone();
        let driver = format!("NVIDIA {build}, CUDA {version}, compute capability {capability}");
        let device = Device { model, driver, software: false };
        Found {
            adapter: Adapter { device, default: true },
            open: Box::new(move || Ok(Box::new(Cuda::open(ordinal, capability, nvrtc)?))),
        }
    });
    Ok(found.collect())
}

/// The kernel module's version. The open module and the proprietary one word their reports apart.
fn module_version(report: &str) -> Option<&str> {
    let is_version = |word: &&str| {
        word.contains('.') && word.chars().all(|letter| letter == '.' || letter.is_ascii_digit())
    };
    report.lines().next()?.split_whitespace().find(is_version)
}

#[cfg(test)]
mod tests {
    use super::module_version;

    #[test]
    fn the_version_is_the_modules_and_not_its_compilers() {
        let read = |first: &str| {
            module_version(&format!("NVRM version: {first}\nGCC version:  gcc version 12.3.0\n"))
                .map(str::to_owned)
        };
        let proprietary = "NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19 01:15:15 2023";
        let open = "NVIDIA UNIX Open Kernel Module for x86_64  570.144  Release Build";
        assert_eq!(read(proprietary).unwrap(), "535.104.05");
        assert_eq!(read(open).unwrap(), "570.144");
        assert_eq!(read("unknown"), None);
    }
}
