//! Which binding of a shader each argument of a launch fills.
//!
//! Tensors take the storage buffers of group 0 in order. Scalars fill its uniform buffers in order,
//! or if it has none, one more storage buffer at their own place among the arguments.

use naga::{AddressSpace, StorageAccess};
use wgpu::BufferBindingType;

use super::shader::Shader;
use crate::Launch;

/// One binding of group 0.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Binding {
    pub number: u32,
    pub kind: BufferBindingType,
    pub holds: Holds,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Holds {
    /// The tensor at this place among the launch's tensors.
    Tensor(usize),
    /// The scalars' words from this one on.
    Scalars(usize),
}

/// The error is a sentence.
pub(super) fn assign(shader: &Shader, launch: &Launch) -> Result<Vec<Binding>, String> {
    let module = &shader.module;
    let mut entries = module.entry_points.iter();
    let entry = entries.position(|entry| entry.name == launch.entry).ok_or_else(|| {
        let names: Vec<_> = module.entry_points.iter().map(|entry| entry.name.as_str()).collect();
        format!("The shader has no entry point `{}`. It has: {}.", launch.entry, names.join(", "))
    })?;
    // The number, space and size of each variable, and whether the entry point uses it.
    let mut declared: Vec<_> = (module.global_variables.iter())
        .filter_map(|(handle, variable)| {
            let number = variable.binding.filter(|at| at.group == 0)?.binding;
            let words = module.types[variable.ty].inner.size(module.to_ctx()) as usize / 4;
            let used = !shader.info.get_entry_point(entry)[handle].is_empty();
            Some((number, variable.space, words, used))
        })
        .collect();
    // Entry points may each have their own variable at one binding.
    declared.sort_by_key(|&(number, .., used)| (number, !used));
    declared.dedup_by_key(|(number, ..)| *number);

    let is_scalar = |arg: &String| arg.contains(':');
    let tensors = launch.args.iter().filter(|arg| !is_scalar(arg)).count();
    let first_scalar = launch.args.iter().position(is_scalar);
    let is_uniform = |space| space == AddressSpace::Uniform;
    let fill = |only_used: bool| {
        let offered = || declared.iter().filter(move |(.., used)| *used || !only_used);
        let uniforms = offered().filter(|it| is_uniform(it.1)).count();
        let stored_scalars = first_scalar.filter(|_| uniforms == 0);
        let mut for_storage: Vec<Holds> = (0..tensors).map(Holds::Tensor).collect();
        if let Some(place) = stored_scalars.filter(|_| offered().count() != tensors) {
            for_storage.insert(place, Holds::Scalars(0));
        }
        if offered().count() - uniforms != for_storage.len() {
            return None;
        }
        let (mut for_storage, mut next_word) = (for_storage.into_iter(), 0);
        let bind = |&(number, space, words, _): &(u32, AddressSpace, usize, bool)| {
            if is_uniform(space) {
                let holds = Holds::Scalars(next_word);
                next_word += words;
                return Some(Binding { number, kind: BufferBindingType::Uniform, holds });
            }
            let read_only = !space.access().contains(StorageAccess::STORE);
            let kind = BufferBindingType::Storage { read_only };
            Some(Binding { number, kind, holds: for_storage.next()? })
        };
        offered().map(bind).collect()
    };
    // A file of several kernels declares bindings that this one does not use.
    let by_number = || by_number(&declared, tensors);
    fill(false).or_else(|| fill(true)).or_else(by_number).ok_or_else(|| {
        let count = declared.iter().filter(|it| !is_uniform(it.1)).count();
        format!(
            "The shader has {count} storage buffers in group 0, and is given {tensors} tensors."
        )
    })
}

/// A shader that declares fewer buffers than it is given numbers them as the arguments are.
fn by_number(
    declared: &[(u32, AddressSpace, usize, bool)],
    tensors: usize,
) -> Option<Vec<Binding>> {
    let bind = |&(number, space, ..): &(u32, AddressSpace, usize, bool)| match space {
        AddressSpace::Uniform if number as usize == tensors => {
            Some(Binding { number, kind: BufferBindingType::Uniform, holds: Holds::Scalars(0) })
        }
        AddressSpace::Storage { access } if (number as usize) < tensors => {
            let kind =
                BufferBindingType::Storage { read_only: !access.contains(StorageAccess::STORE) };
            Some(Binding { number, kind, holds: Holds::Tensor(number as usize) })
        }
        _ => None,
    };
    declared.iter().map(bind).collect()
}

#[cfg(test)]
mod tests {
    use super::Holds::{Scalars, Tensor};
    use super::*;

    fn assigned(variables: &[(u32, &str)], body: &str, args: &str) -> Result<Vec<Holds>, String> {
        let declare =
            |(number, variable): &(u32, &str)| format!("@group(0) @binding({number}) {variable};");
        let mut text: String = variables.iter().map(declare).collect();
        text += &format!("@compute @workgroup_size(1) fn main() {{ {body} }}");
        let shader = Shader::parse(&text, Default::default()).unwrap();
        let args = args.split(' ').map(str::to_owned).collect();
        let launch = Launch { entry: "main".to_owned(), args, grid: Default::default() };
        Ok(assign(&shader, &launch)?.into_iter().map(|binding| binding.holds).collect())
    }

    const X: &str = "var<storage> x: array<u32>";
    const Y: &str = "var<storage> y: array<u32>";
    const OUT: &str = "var<storage, read_write> out: array<u32>";

    #[test]
    fn arguments_follow_the_bindings_however_those_are_numbered() {
        let (pair, one) = ("var<uniform> p: vec2u", "var<uniform> q: f32");
        assert_eq!(
            assigned(&[(7, OUT), (0, pair), (3, X), (9, one)], "", "x out u32:m u32:n f32:eps"),
            Ok(vec![Scalars(0), Tensor(0), Tensor(1), Scalars(2)])
        );
        assert_eq!(
            assigned(&[(0, Y), (1, X), (2, OUT)], "", "u32:n x out"),
            Ok(vec![Scalars(0), Tensor(0), Tensor(1)])
        );
        let two_of_three = |body| assigned(&[(0, X), (1, Y), (2, OUT)], body, "x out");
        assert_eq!(two_of_three("out[0] = x[0];"), Ok(vec![Tensor(0), Tensor(1)]));
        assert!(two_of_three("out[0] = x[0] + y[0];").unwrap_err().contains("has 3 storage"));
        assert_eq!(assigned(&[(0, X), (2, OUT)], "", "a b out"), Ok(vec![Tensor(0), Tensor(2)]));
    }
}
