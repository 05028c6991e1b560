//! Lowers WGSL to the Metal Shading Language.

use congruence_schema::Dtype;
use naga::back::msl;
use naga::back::pipeline_constants::process_overrides;
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

use crate::webgpu::shader::Shader;

/// The version of naga that does the lowering.
pub const NAGA_VERSION: &str = env!("NAGA_VERSION");

/// The version of MSL that it writes.
pub(super) const LANGUAGE: (u8, u8) = (2, 4);

/// The MSL for a compute shader, or the compiler's message.
///
/// Buffers take slots in the order of their groups and bindings, and naga's table of buffer sizes
/// takes the next. The first line names naga's version, so that another version is never the same
/// text.
pub fn lower_to_msl(wgsl: &str) -> Result<String, String> {
    Ok(Lowered::new(wgsl, None)?.text)
}

/// The same for tensors of a dtype, which the shader is told through `STORAGE`.
pub fn lower_to_msl_in(wgsl: &str, dtype: Dtype) -> Result<String, String> {
    Ok(Lowered::new(wgsl, Some(dtype))?.text)
}

/// A shader's MSL, and what naga made it from.
pub(crate) struct Lowered {
    pub text: String,
    /// With its overrides set, and without what no entry point reaches.
    pub(super) module: naga::Module,
    pub(super) info: ModuleInfo,
    /// What the text calls each of the module's entry points.
    pub(super) entry_names: Vec<String>,
    pub(super) slots: msl::EntryPointResources,
}

impl Lowered {
    /// With no dtype, `STORAGE` keeps the shader's default.
    pub(crate) fn new(wgsl: &str, dtype: Option<Dtype>) -> Result<Self, String> {
        let shader = Shader::parse(wgsl, Capabilities::default())?;
        if shader.module.entry_points.is_empty() {
            return Err("the shader has no entry point".to_owned());
        }
        let slots = slots(&shader.module)?;
        let constants = dtype.into_iter().flat_map(|dtype| shader.constants(dtype));
        let constants = constants.map(|(name, value)| (name.to_owned(), value)).collect();
        let (module, _) = process_overrides(&shader.module, &shader.info, None, &constants)
            .map_err(|error| error.to_string())?;
        // Compaction leaves a module's analysis out of date.
        let mut module = module.into_owned();
        naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
        let info =
            Validator::new(ValidationFlags::all(), Capabilities::default()).validate(&module);
        let info = info.map_err(|error| error.emit_to_string(wgsl))?;

        let entries = module.entry_points.iter().map(|entry| (entry.name.clone(), slots.clone()));
        let options = msl::Options {
            lang_version: LANGUAGE,
            per_entry_point_map: entries.collect(),
            fake_missing_bindings: false,
            ..Default::default()
        };
        let (text, translated) = msl::write_string(&module, &info, &options, &Default::default())
            .map_err(|error| error.to_string())?;
        // naga leaves out an entry point that it cannot translate, and reports that only here.
        let entry_names: Result<_, _> = translated.entry_point_names.into_iter().collect();
        let entry_names = entry_names.map_err(|error| error.to_string())?;
        let text = format!("// lowered by naga {NAGA_VERSION}\n{text}");
        Ok(Self { text, module, info, entry_names, slots })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kernel, Program};

    #[test]
    fn the_text_that_is_hashed_is_the_one_that_runs_in_float32() {
        let shader = |kernel: Kernel| match kernel.program {
            Program::Metal(program) => Some(program.source),
            _ => None,
        };
        let wgsl = Kernel::built_in().into_iter().find_map(shader).unwrap();
        let run_in = |dtype| Lowered::new(&wgsl, Some(dtype)).unwrap().text;
        assert_eq!(lower_to_msl(&wgsl).unwrap(), run_in(Dtype::Float32));
        assert_ne!(run_in(Dtype::Float32), run_in(Dtype::Float16));
    }
}
