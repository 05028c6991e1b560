//! Lowers WGSL to the Metal Shading Language.

use naga::back::msl;
use naga::valid::{Capabilities, ValidationFlags, Validator};

/// The version of naga that does the lowering.
pub const NAGA_VERSION: &str = env!("NAGA_VERSION");

/// The MSL for a compute shader, or the compiler's message.
///
/// Buffers take slots in the order of their groups and bindings, and naga's table of buffer sizes
/// takes the next. The first line names naga's version, so that another version is never the same
/// text.
pub fn lower_to_msl(wgsl: &str) -> Result<String, String> {
    let mut module =
        naga::front::wgsl::parse_str(wgsl).map_err(|error| error.emit_to_string(wgsl))?;
    let validate = |module: &naga::Module| {
        let mut validator = Validator::new(ValidationFlags::all(), Capabilities::default());
        validator.validate(module).map_err(|error| error.emit_to_string(wgsl))
    };
    // Compaction assumes a valid module, and leaves its analysis out of date.
    validate(&module)?;
    if module.entry_points.is_empty() {
        return Err("the shader has no entry point".to_owned());
    }
    let resources = slots(&module)?;
    naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
    let info = validate(&module)?;

    let entries = module.entry_points.iter().map(|entry| (entry.name.clone(), resources.clone()));
    let options = msl::Options {
        lang_version: (2, 4),
        per_entry_point_map: entries.collect(),
        fake_missing_bindings: false,
        ..Default::default()
    };
    let (text, translated) = msl::write_string(&module, &info, &options, &Default::default())
        .map_err(|error| error.to_string())?;
    // naga leaves out an entry point that it cannot translate, and reports that only here.
    match translated.entry_point_names.into_iter().find_map(Result::err) {
        Some(error) => Err(error.to_string()),
        None => Ok(format!("// lowered by naga {NAGA_VERSION}\n{text}")),
    }
}

fn slots(module: &naga::Module) -> Result<msl::EntryPointResources, String> {
    let mut resources = msl::BindingMap::new();
    for (_, variable) in module.global_variables.iter() {
        let mutable = variable.space.access().contains(naga::StorageAccess::STORE);
        resources.extend(
            variable.binding.map(|at| (at, msl::BindTarget { mutable, ..Default::default() })),
        );
    }
    let count = u8::try_from(resources.len()).map_err(|_| "the shader has too many bindings")?;
    for (target, slot) in resources.values_mut().zip(0..count) {
        target.buffer = Some(slot);
    }
    Ok(msl::EntryPointResources { resources, sizes_buffer: Some(count), immediates_buffer: None })
}
