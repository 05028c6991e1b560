//! One file per verb.

pub mod backends;
pub mod collect;
pub mod export;
pub mod serve;
pub mod up;
