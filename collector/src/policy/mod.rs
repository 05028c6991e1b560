//! What a result means for a job or a person: gates, the review of a run, waivers and retirements.

mod choice;
mod gate;
mod review;

pub use self::choice::{Choice, ChoiceError, Terms};
pub use self::gate::{Gate, Owed};
pub use self::review::Review;
