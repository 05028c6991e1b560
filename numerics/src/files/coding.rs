//! Types of four or eight bits that no [`Dtype`] matches. Each is read as a wider one that holds its values.

use congruence_schema::Dtype;

use super::{Hints, Loaded, Result};
use crate::{Format, Tensor};

#[derive(Debug, Clone, Copy, PartialEq, derive_more::Display)]
pub(super) enum Coding {
    /// A power of two, as the microscaling formats have for a scale.
    #[display("E8M0")]
    E8m0,
    /// AMD's fp8. Its bias is one more than usual, and −0 is its only NaN.
    #[display("fp8 E4M3FNUZ")]
    E4m3Fnuz,
    #[display("fp8 E5M2FNUZ")]
    E5m2Fnuz,
    /// These three are two to a byte, with the earlier in the low half.
    #[display("fp4 E2M1")]
    E2m1,
    #[display("int4")]
    Int4,
    #[display("uint4")]
    Uint4,
}

impl Coding {
    pub fn per_byte(self) -> usize {
        if matches!(self, Self::E2m1 | Self::Int4 | Self::Uint4) { 2 } else { 1 }
    }

    pub fn read_as(self) -> Dtype {
        match self {
            Self::Int4 => Dtype::Int8,
            Self::Uint4 => Dtype::Uint8,
            _ => Dtype::Float32,
        }
    }

    fn value(self, bits: u64) -> f64 {
        let (sign, size) = (if bits & 0x80 == 0 { 1.0 } else { -1.0 }, bits & 0x7f);
        // With the exponent one lower, the top binade is an ordinary one.
        let fnuz = |format: Format, binade: u64| match size {
            0 if sign < 0.0 => f64::NAN,
            size if size >= 2 * binade => sign * format.decode(size - binade),
            size => sign * format.decode(size) / 2.0,
        };
        match self {
            Self::E8m0 if bits == 0xff => f64::NAN,
            Self::E8m0 => libm::scalbn(1.0, bits as i32 - 127),
            Self::E4m3Fnuz => fnuz(Format::E4m3, 8),
            Self::E5m2Fnuz => fnuz(Format::E5m2, 4),
            Self::E2m1 => {
                [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][bits as usize & 7]
                    * if bits < 8 { 1.0 } else { -1.0 }
            }
            Self::Int4 => bits as f64 - if bits > 7 { 16.0 } else { 0.0 },
            Self::Uint4 => bits as f64,
        }
    }

    /// The values of this shape that some bytes hold, or the bytes themselves if those are wanted and fill their rows.
    pub fn decoded(self, bytes: Tensor, shape: &[usize], hints: &Hints) -> Result<Loaded> {
        let (per_byte, count) = (self.per_byte(), crate::element_count(shape)?);
        if let Some((last, leading)) =
            shape.split_last().filter(|it| hints.packed && it.0 % per_byte == 0)
        {
            return Ok(Loaded::new(
                bytes.reshaped(&[leading, &[last / per_byte]].concat())?,
                Vec::new(),
            ));
        }
        let bits = |at: usize| {
            if per_byte == 1 { bytes.bits(at) } else { bytes.bits(at / 2) >> (at % 2 * 4) & 15 }
        };
        let values =
            Tensor::from_f32(shape, (0..count).map(|at| self.value(bits(at)) as f32).collect())?;
        let note =
            format!("holds {self}, and is read as the {} of the same values", self.read_as());
        Ok(Loaded::new(values.cast(self.read_as()), vec![note]))
    }
}
