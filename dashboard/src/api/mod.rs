//! The routes for programs.

pub(crate) mod cells;
pub(crate) mod check;
pub(crate) mod export;
pub(crate) mod fleet;
pub(crate) mod metrics;
pub(crate) mod openapi;
mod upload;

pub(crate) use self::upload::discard;
use crate::failure::Failure;

pub(crate) fn count(name: &str, value: &str, most: usize) -> Result<usize, Failure> {
    match value.parse() {
        Ok(count) if count <= most => Ok(count),
        Ok(_) => Err(Failure::bad_request(format!("{name} must be at most {most}"))),
        Err(_) => {
            Err(Failure::bad_request(format!("{name} must be a whole number, not {value:?}")))
        }
    }
}
