//! Finding an adapter, and saying what it is.

use congruence_schema::{Device, Unavailable};
use wgpu::{AdapterInfo, DeviceType};

const HELP: &str = if cfg!(target_os = "macos") {
    "WebGPU needs a Mac with Metal; a virtual machine often has none."
} else {
    "Install your GPU's Vulkan driver, or Mesa's software one: `apt install mesa-vulkan-drivers \
     libvulkan1` on Debian and Ubuntu, `dnf install mesa-vulkan-drivers` on Fedora."
};

/// Opens the best adapter: hardware before software, and OpenGL last among equals.
pub(super) fn open() -> Result<(wgpu::Device, wgpu::Queue, Device), Unavailable> {
    let unavailable = |reason| Unavailable { reason, help: HELP.to_owned() };
    // A debug build would otherwise turn on validation layers and compile other shader code.
    let mut options = wgpu::InstanceDescriptor::new_without_display_handle();
    options.flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(options.with_env());

    let computes = |adapter: &wgpu::Adapter| {
        adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    };
    let adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    let best =
        adapters.into_iter().filter(computes).min_by_key(|adapter| rank(&adapter.get_info()));
    let adapter = best.ok_or_else(|| unavailable("No WebGPU adapter was found.".to_owned()))?;

    let description = describe(&adapter.get_info());
    let request =
        wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
    match pollster::block_on(adapter.request_device(&request)) {
        Ok((device, queue)) => Ok((device, queue, description)),
        Err(error) => Err(unavailable(format!("{} would not open: {error}.", description.model))),
    }
}

fn rank(info: &AdapterInfo) -> (u8, bool) {
    let kind = match info.device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    };
    (kind, info.backend == wgpu::Backend::Gl)
}

fn describe(info: &AdapterInfo) -> Device {
    let (name, detail) = info.name.split_at(info.name.find(" (").unwrap_or(info.name.len()));
    let api = match info.backend {
        wgpu::Backend::Vulkan => "Vulkan",
        wgpu::Backend::Metal => "Metal",
        wgpu::Backend::Gl => "OpenGL",
        other => other.to_str(),
    };
    Device {
        model: model(name, detail, api),
        driver: format!("{} {}{detail}", info.driver, info.driver_info).trim().to_owned(),
        software: info.device_type == DeviceType::Cpu,
    }
}

/// Mesa puts both the chip and compiler versions in brackets after the name. The chip tells devices
/// apart; a version would start new keys at every upgrade.
fn model(name: &str, detail: &str, api: &str) -> String {
    let parts = detail.split(['(', ')', ',']).map(str::trim);
    let lasting =
        parts.filter(|part| !(part.is_empty() || part.contains('.') || part.ends_with(" bits")));
    format!("{name} ({})", lasting.chain([api]).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::model;

    #[test]
    fn a_model_keeps_its_chip_and_drops_versions() {
        assert_eq!(model("llvmpipe", " (LLVM 15.0.6, 256 bits)", "Vulkan"), "llvmpipe (Vulkan)");
        assert_eq!(
            model("Radeon", " (renoir, LLVM 15.0.6, DRM 3.49)", "OpenGL"),
            "Radeon (renoir, OpenGL)"
        );
        assert_eq!(model("Apple M2", "", "Metal"), "Apple M2 (Metal)");
    }
}
