//! `--markdown`: a summary for a pull request's comment or a CI job's page.

mod escape;
mod page;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, anyhow, ensure};

pub use self::page::Page;
use crate::args::Shared;
use crate::destination::{self, unwritable};
use crate::output;

type Writer = Box<dyn Fn(&Page) -> std::io::Result<()>>;

#[derive(Debug, Clone, clap::Args)]
pub struct MarkdownArgs {
    /// Also write a summary for a pull request, whatever the verdict. With `-` it is printed in place of the report
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
}

impl MarkdownArgs {
    /// Whether the summary takes the report's place.
    pub fn takes_stdout(&self) -> bool {
        self.markdown.as_deref() == Some(Path::new("-"))
    }

    /// Does a verb's work, and writes its summary or else why there is none.
    pub fn around(
        &self,
        shared: &Shared,
        work: impl FnOnce() -> anyhow::Result<(ExitCode, Page)>,
    ) -> anyhow::Result<ExitCode> {
        let Some(named) = &self.markdown else { return Ok(work()?.0) };
        let write: Writer = if self.takes_stdout() {
            ensure!(
                !shared.json,
                "--json and --markdown - both take standard output\nhelp: give --markdown a file"
            );
            Box::new(|page| output::result(false, &(), || page.to_string()))
        } else if let Some(stream) = destination::stream(named)? {
            Box::new(move |page| write!(&stream, "{page}"))
        } else {
            let path = destination::replaceable(named, &shared.ledger, "--markdown")?;
            let write = move |page: &Page| write!(File::create(&path)?, "{page}");
            // If this process is killed, an earlier run's pass must not be left to speak for it.
            write(&Page::no_verdict("The command has not finished."))
                .with_context(|| unwritable(named))?;
            Box::new(write)
        };
        match work() {
            // As an `io::Error`, a broken pipe would exit 0 whatever the gate said.
            Ok((code, page)) => {
                write(&page).map(|()| code).map_err(|why| anyhow!("{}: {why}", unwritable(named)))
            }
            Err(error) => {
                let _ =
                    write(&Page::no_verdict(&congruence_runners::redact(&format!("{error:#}"))));
                Err(error)
            }
        }
    }
}
