//! The Metal backend: WGSL, lowered to MSL by naga and compiled with an explicit math mode, which
//! wgpu cannot set.
//!
//! Only `macos` calls Metal. The rest is portable, so that any host can test it.

// Elsewhere nothing but the tests opens a `Gpu`.
#![cfg_attr(not(target_os = "macos"), allow(dead_code))]

#[cfg(target_os = "macos")]
mod macos;
pub(crate) mod msl;
pub(crate) mod plan;
pub(crate) mod runner;

#[cfg(target_os = "macos")]
pub(crate) use self::macos::find;

#[cfg(not(target_os = "macos"))]
pub(crate) fn find() -> Result<Vec<crate::backend::Found>, congruence_schema::Unavailable> {
    Err(congruence_schema::Unavailable {
        reason: "Metal needs macOS.".to_owned(),
        help: "Run a collector on a Mac. The webgpu backend runs the same shaders here.".to_owned(),
    })
}
