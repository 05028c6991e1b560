//! One file per verb.

pub mod backends;
pub mod cells;
pub mod check;
pub mod check_source;
pub mod checkpoint;
pub mod collect;
pub mod daemon;
pub mod diff;
pub mod export;
pub mod import;
pub mod init;
pub mod mcp;
pub mod pin;
pub mod probe;
pub mod push;
pub mod replay;
pub mod retire;
pub mod runs;
pub mod serve;
pub mod show;
pub mod sweep;
pub mod token;
pub mod up;
pub mod verify;
pub mod waive;
pub mod zoo;
