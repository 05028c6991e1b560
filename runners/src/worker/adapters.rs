//! The devices that each backend offers.

use congruence_schema::{Backend, Unavailable};

use crate::backend::Found;
use crate::{cpu, cuda, metal, webgpu};

/// A backend's adapters, best first. There is at least one.
pub(super) fn find(backend: Backend) -> Result<Vec<Found>, Unavailable> {
    let mut found = match backend {
        Backend::Cpu => vec![cpu::find()],
        Backend::Cuda => cuda::find()?,
        Backend::Metal => metal::find()?,
        Backend::Webgpu => webgpu::find()?,
    };
    number_twins(found.iter_mut().map(|found| &mut found.adapter.device.model));
    Ok(found)
}

/// A model is part of a cell's key. If eight like GPUs shared one, the last would hide the rest.
fn number_twins<'a>(models: impl Iterator<Item = &'a mut String>) {
    let mut seen = Vec::new();
    for model in models {
        seen.push(model.clone());
        match seen.iter().filter(|earlier| *earlier == model).count() {
            1 => {}
            count => model.push_str(&format!(" #{count}")),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn like_devices_are_told_apart_and_the_first_keeps_its_name() {
        let mut models = ["H100", "T4", "H100", "H100"].map(str::to_owned);
        super::number_twins(models.iter_mut());
        assert_eq!(models, ["H100", "T4", "H100 #2", "H100 #3"]);
    }
}
