//! What a launch needs to know about a WGSL text.

use congruence_schema::Dtype;
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

/// The overridable constant through which a shader learns its tensors' dtype.
const STORAGE: &str = "STORAGE";

/// A valid shader.
pub(crate) struct Shader {
    pub module: naga::Module,
    pub info: ModuleInfo,
}

impl Shader {
    /// The error is the compiler's message.
    pub(crate) fn parse(wgsl: &str, capabilities: Capabilities) -> Result<Self, String> {
        let module =
            naga::front::wgsl::parse_str(wgsl).map_err(|error| error.emit_to_string(wgsl))?;
        let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
        Ok(Self { info: info.map_err(|error| error.emit_to_string(wgsl))?, module })
    }

    /// The constants to set for tensors of this dtype.
    pub(crate) fn constants(&self, dtype: Dtype) -> Vec<(&'static str, f64)> {
        let mut declared = self.module.overrides.iter().map(|(_, constant)| &constant.name);
        let asks = declared.any(|name| name.as_deref() == Some(STORAGE));
        Vec::from_iter(asks.then(|| (STORAGE, crate::program::storage_code(dtype).into())))
    }

    /// Whether it calls `arrayLength`, and so would take canaries in its binding for elements.
    pub(crate) fn measures_arrays(&self) -> bool {
        let entries = self.module.entry_points.iter().map(|entry| &entry.function);
        let functions = self.module.functions.iter().map(|(_, function)| function).chain(entries);
        let mut expressions = functions.flat_map(|function| function.expressions.iter());
        expressions.any(|(_, expression)| matches!(expression, naga::Expression::ArrayLength(_)))
    }
}

/// The `@workgroup_size` of a shader's entry point, unless it is invalid or can be overridden.
pub fn workgroup_size(wgsl: &str, entry: &str) -> Option<[u32; 3]> {
    let module = naga::front::wgsl::parse_str(wgsl).ok()?;
    let entry = module.entry_points.iter().find(|it| it.name == entry)?;
    entry.workgroup_size_overrides.is_none().then_some(entry.workgroup_size)
}
