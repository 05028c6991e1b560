//! Taking a status file's rows into the ledger, as claims.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use congruence_ledger::{
    Error, Ledger, LooseRun, RecentRuns, Trust, VerifyError, now, verify_file,
};
use congruence_schema::{
    Aliases, Cell, Disagreement, Entry, Id, JoinState, Matrix, RecordedCell, Run, RunOpening,
    StatusFile, StatusFileError, Summary, assign_tracks, status_file,
};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::Collector;

/// The collector of imported cells, and how the name of a named checker's begins.
const IMPORTED: &str = "imported";

/// The most characters of a checker's name that are kept.
const NAME_LENGTH: usize = 100;

const KEPT_APART: &str = "Some of its rows stand beside another file's, so that neither hides a \
    failure. If the files are successive reports of one machine, give them one name with --checker \
    or a `checker` field, and retire the earlier claims.";

/// A status file that has been read, and is in no ledger yet.
#[derive(Debug)]
pub struct Import {
    file: StatusFile,
    source: String,
    /// When the file was last written. It says nothing of when its rows were measured.
    pub(crate) written: Timestamp,
}

/// A file that could not be taken for a status file.
#[derive(Debug, thiserror::Error)]
#[error("{name} {problem}")]
pub struct ImportError {
    name: String,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("is a folder\nhelp: name a file in it; `congruence serve --watch` takes a folder")]
    Folder,
    #[error("cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error(transparent)]
    Invalid(#[from] StatusFileError),
    #[error("is an audit export that does not verify: {0}")]
    Unverified(#[from] VerifyError),
}

/// What a file claims, and what the ledger has made of it.
#[derive(Debug, Serialize)]
pub struct Imported {
    /// The file.
    pub source: String,
    /// How many cells were appended.
    pub added: usize,
    /// The run that holds the file's cells, from this import or an earlier one.
    pub run: Option<Run>,
    /// How many of that run's cells are not current, since a later result stands in their place.
    pub superseded: u64,
    /// How many rows came out of this very ledger, and were left out.
    pub already_here: usize,
    /// Counts over the file's rows.
    pub summary: Summary,
    /// How many of their ops are in each state of the join.
    pub by_op: BTreeMap<JoinState, usize>,
    /// The kernels whose names map to no op.
    pub unmapped: Vec<String>,
    /// Where the file's header says otherwise than its rows.
    pub disagreements: Vec<Disagreement>,
    /// What was assumed, or deserves a look; a sentence each.
    pub warnings: Vec<String>,
    /// The cells that were appended.
    pub cells: Vec<RecordedCell>,
    /// Every row as a cell, appended or not.
    #[serde(skip)]
    pub rows: Vec<RecordedCell>,
}

impl Import {
    /// Reads a status file or an audit export, or standard input if the path is `-`.
    pub fn read(path: &Path, aliases: &Aliases) -> Result<Self, ImportError> {
        if path == Path::new("-") {
            let source = "standard input".to_owned();
            return match parse(io::stdin(), &source, aliases) {
                Ok(file) => Ok(Self { file, source, written: now() }),
                Err(problem) => Err(ImportError { name: source, problem }),
            };
        }
        let read = || {
            let file = File::open(path)?;
            let found = file.metadata()?;
            if found.is_dir() {
                return Err(Problem::Folder);
            }
            let written = Timestamp::try_from(found.modified()?).ok().filter(|&at| at <= now());
            let source = std::path::absolute(path)?.display().to_string();
            let file = match parse(&file, &source, aliases) {
                Err(Problem::Invalid(StatusFileError::Audit)) if found.is_file() => {
                    of_audit(&file, &source, aliases)?
                }
                read => read?,
            };
            Ok(Self { file, source, written: written.unwrap_or(Timestamp::MIN) })
        };
        read().map_err(|problem| ImportError { name: path.display().to_string(), problem })
    }

    /// Names the checker that wrote it. Claims replace only those of the same checker.
    pub fn by(mut self, checker: Option<String>) -> Self {
        self.file.checker = checker.or(self.file.checker);
        self
    }

    fn collector(&self) -> String {
        let words = self.file.checker.iter().flat_map(|name| name.split_whitespace());
        match words.collect::<Vec<_>>().join(" ") {
            name if name.is_empty() => IMPORTED.to_owned(),
            name => format!("{IMPORTED}/{name:.NAME_LENGTH$}"),
        }
    }

    /// Whether a file that was imported before has come back after another. Where no time orders
    /// the two, it is the later word: a kernel that fails, is mended and fails again must be red.
    fn has_returned(
        &self,
        rows: &[RecordedCell],
        seen: &RecentRuns,
        current: &[RecordedCell],
    ) -> bool {
        let since: HashMap<Id, Timestamp> =
            seen.since.iter().map(|run| (run.id, run.opening.started_at)).collect();
        let keys: HashSet<Id> = rows.iter().map(|row| row.key).collect();
        let times: HashSet<_> = rows.iter().map(|row| row.cell.time()).collect();
        current.iter().any(|other| {
            let Some(&imported_at) = since.get(&other.cell.run) else { return false };
            let same_file = other.cell.finding.claim().is_some_and(|it| it.source == self.source);
            let written_since = self.written > imported_at && keys.contains(&other.key);
            let at = other.cell.time();
            let unordered = at.is_none() || times.contains(&None) || times.contains(&at);
            unordered && (same_file || written_since)
        })
    }
}

fn parse(reader: impl Read, source: &str, aliases: &Aliases) -> Result<StatusFile, Problem> {
    let mut bytes = Vec::new();
    reader.take(StatusFile::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(StatusFile::parse(&bytes, source, aliases)?)
}

/// The current cells of another ledger. They are claims here, whoever signed them.
fn of_audit(file: &File, source: &str, aliases: &Aliases) -> Result<StatusFile, Problem> {
    let verified = verify_file(file, &Trust::default())?;
    let mut claims = parse(status_file(&verified.cells).as_bytes(), source, aliases)?;
    let signer = verified.fingerprint.map_or("unsigned".to_owned(), |it| format!("signed by {it}"));
    let part = verified.filter.map(|it| format!(" and limited to {it}")).unwrap_or_default();
    let said = format!("It is an audit export, {signer}{part}. Its current cells are taken.");
    claims.warnings.push(said);
    Ok(claims)
}

impl Collector {
    /// Appends the file's rows as one whole run, unless the ledger has them already.
    pub async fn import(&self, import: &Import, ledger: &Ledger) -> Result<Imported, Error> {
        loop {
            if let Some(imported) = self.try_import(import, ledger).await? {
                return Ok(imported);
            }
        }
    }

    /// Gives nothing if another import came between its look at the ledger and its append.
    async fn try_import(
        &self,
        import: &Import,
        ledger: &Ledger,
    ) -> Result<Option<Imported>, Error> {
        let (file, collector) = (&import.file, import.collector());
        let profile = format!("{}{}", RunOpening::IMPORT, file.digest);
        let seen = ledger.recent_runs(&collector, &profile).await?;
        let before = ledger.current_of(&collector).await?;
        // Claims with no time are ordered by this one, so a clock that was set back must not show.
        let previous = seen.since.first().or(seen.found.as_ref());
        let next = previous.map(|run| run.opening.started_at + SignedDuration::from_micros(1));
        let started_at = next.map_or_else(now, |next| next.max(now()));

        let rows = file.cells(file.digest, &collector, started_at).into_iter();
        let (mut rows, ids): (Vec<_>, Vec<_>) =
            rows.map(|(cell, id)| (RecordedCell::new(id.unwrap_or(file.digest), cell), id)).unzip();
        if collector == IMPORTED {
            assign_tracks(&mut rows, &before);
        }
        let mut foreign = Vec::new();
        for (row, id) in rows.iter().zip(ids) {
            if !came_from(ledger, row, id).await? {
                foreign.push(row.cell.clone());
            }
        }
        let already_here = rows.len() - foreign.len();

        let (mut run, mut cells, mut after) = (seen.found.clone(), Vec::new(), None);
        if !foreign.is_empty() && (run.is_none() || import.has_returned(&rows, &seen, &before)) {
            let opening = self.opening(&profile, foreign.len() as u64);
            let body = |run| foreign.into_iter().map(move |cell| Entry::Cell(Cell { run, ..cell }));
            let whole = LooseRun::new(
                RunOpening { collector: collector.clone(), started_at, ..opening },
                body,
            );
            if !ledger.append_after(&seen, &whole.entries).await? {
                return Ok(None);
            }
            (run, cells) = (ledger.run(whole.entries[0].id()).await?, whole.cells);
            after = Some(ledger.current_of(&collector).await?);
        }

        let after = after.as_ref().unwrap_or(&before);
        let superseded = run.as_ref().map_or(0, |run| {
            let current = after.iter().filter(|it| it.cell.run == run.id).count();
            run.recorded_cells.saturating_sub(current as u64)
        });
        let mut warnings = file.warnings.clone();
        let ahead = rows.iter().find_map(|row| row.cell.finding.claim()?.dated_ahead);
        warnings.extend(
            ahead.map(|at| format!("Its time, {at}, is still to come, so the age is unknown.")),
        );
        if cells.iter().any(|it| it.cell.finding.claim().is_some_and(|it| it.track > Some(0))) {
            warnings.push(KEPT_APART.to_owned());
        }
        let matrix = Matrix::of(&rows, congruence_numerics::Op::names());
        Ok(Some(Imported {
            source: import.source.clone(),
            added: cells.len(),
            run,
            superseded,
            already_here,
            by_op: JoinState::ALL.iter().map(|&state| (state, matrix.count(state))).collect(),
            summary: matrix.summary,
            unmapped: matrix.unmapped.into_keys().collect(),
            disagreements: file.disagreements(&rows),
            warnings,
            cells,
            rows,
        }))
    }
}

/// Whether a row is a cell that this ledger exported, which would else be counted twice.
async fn came_from(ledger: &Ledger, row: &RecordedCell, id: Option<Id>) -> Result<bool, Error> {
    let origin = row.cell.finding.claim().and_then(|claim| claim.origin);
    for id in BTreeSet::from_iter(id.into_iter().chain(origin)) {
        if ledger.cell(id).await?.is_some_and(|own| own.outcome == row.outcome) {
            return Ok(true);
        }
    }
    Ok(false)
}
