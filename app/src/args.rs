//! The flags that every verb takes, and parsers for the values that several take.

use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use clap::Args;
use congruence_schema::{Attributes, InvalidTime, TypedTime, Value};
use jiff::Timestamp;

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Options for every verb")]
pub struct Shared {
    /// The ledger
    #[arg(long, global = true, value_name = "FILE", default_value = "congruence.db")]
    pub ledger: PathBuf,
    /// The config file [default: congruence.toml, if present]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// Text that goes into the ledger for good, of at most `MAX` characters.
pub fn words<const MAX: usize>(typed: &str) -> anyhow::Result<String> {
    let text = typed.trim();
    ensure!(!text.is_empty(), "it is empty");
    ensure!(text.chars().count() <= MAX, "the limit is {MAX} characters");
    Ok(text.to_owned())
}

pub fn attribute(text: &str) -> anyhow::Result<(String, Value)> {
    let (name, value) = text.split_once('=').context("write NAME=VALUE, such as eps=1e-6")?;
    Ok((name.trim().to_owned(), value.trim().parse()?))
}

pub fn attributes(given: Vec<(String, Value)>) -> anyhow::Result<Attributes> {
    let mut all = Attributes::new();
    for (name, value) in given {
        ensure!(all.insert(name.clone(), value).is_none(), "--attr {name} was given twice");
    }
    Ok(all)
}

pub fn expiry(typed: &str) -> Result<Timestamp, InvalidTime> {
    TypedTime::expiry(typed, Timestamp::now())
}
