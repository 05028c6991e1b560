//! What printing with too few digits did to two outputs.

use crate::Format;
use crate::files::Coarse;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Blur {
    /// How coarsely the reference and the candidate were printed.
    pub printed: [Option<Coarse>; 2],
    /// The format that they were read back into.
    pub format: Option<Format>,
}

impl Blur {
    #[inline(always)]
    pub(super) fn is_any(&self) -> bool {
        self.printed[0].is_some() | self.printed[1].is_some()
    }

    /// How far printing, and reading back, may have moved the two sides apart around a value.
    #[inline]
    pub(crate) fn at(self, value: f64) -> f64 {
        let moved = |coarse: &Coarse| {
            coarse.resolution(value) + self.format.map_or(0.0, |format| format.spacing(value))
        };
        if self.is_any() && value.is_finite() {
            self.printed.iter().flatten().map(moved).sum()
        } else {
            0.0
        }
    }
}
