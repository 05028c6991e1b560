//! A check's result for a person: the verdict first, then why, then the figures.

use std::fmt::{self, Formatter};

use congruence_schema::{AccuracyClass, Element, Flag, Outcome, Real, Status, grouped};

use super::{Checked, Dump, FilesChecked};
use crate::element_value;

/// How many tensors of a dump get a line each, and how many names of each kind are listed.
const LISTED: usize = 40;

fn line(f: &mut Formatter, label: &str, text: impl fmt::Display) -> fmt::Result {
    writeln!(f, "{label:<16}{text}")
}

impl Checked {
    /// The verdict in a word: the status, unless a flag overrules it. The same bits are a `FAIL`
    /// where truth finds both sides wrong.
    pub fn word(&self) -> &'static str {
        match self.verdict().outcome() {
            Outcome::Failed => Status::Fail.as_str(),
            Outcome::Inconclusive if !self.agrees() => "INCONCLUSIVE",
            _ => self.verdict().status.as_str(),
        }
    }

    /// What was compared and what came of it, in one line.
    pub fn headline(&self) -> String {
        let (cell, verdict) = (&self.cell, self.verdict());
        let Some(total) = verdict.total_floats.map(grouped) else {
            return verdict.reason.as_deref().unwrap_or_default().replace("\nhelp:", ";");
        };
        let shape =
            cell.shape.as_deref().map(|shape| if shape.is_empty() { "scalar" } else { shape });
        let subject = [cell.op.as_deref(), shape, cell.dtype.map(|dtype| dtype.as_str())];
        let subject = subject.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let worst = verdict
            .worst
            .first()
            .map(|worst| format!(", worst at {:?}", worst.index))
            .unwrap_or_default();
        let (has, same) = (|flag| verdict.flags.contains(&flag), verdict.diverged_count == Some(0));
        let failed = verdict.failed_count.map(|count| format!("{} of {total}", grouped(count)));
        let tolerance = match verdict.tolerance.as_deref() {
            Some("bound") => "the bound".to_owned(),
            other => format!("the tolerance {}", other.unwrap_or_default()),
        };
        let found = match failed {
            _ if has(Flag::AttributeInDoubt) => {
                "the reference fits an attribute that was not given".to_owned()
            }
            _ if same && verdict.outcome() == Outcome::Failed => {
                format!("all {total} have the same bits, and both sides are wrong{worst}")
            }
            _ if has(Flag::NoContent) => {
                format!("all {total} are NaN or have overflowed, so nothing was checked")
            }
            _ if same && has(Flag::CoarseText) => {
                format!("all {total} print alike, which does not show their bits")
            }
            _ if same => format!("all {total} have the same bits"),
            Some(failed) if has(Flag::ExcessError) || has(Flag::ProvenFault) => {
                format!("{failed} further off than rounding explains{worst}")
            }
            None if has(Flag::ExcessError) || has(Flag::ProvenFault) => {
                format!("all {total} within {tolerance}, but they show a fault{worst}")
            }
            Some(failed) if has(Flag::UnwrittenOutput) && verdict.max_ulp == Some(0) => {
                format!("{failed} never written{worst}")
            }
            Some(failed) if verdict.status != Status::Fail => {
                format!("{failed} outside the bound{worst}")
            }
            Some(failed) if verdict.tolerance.as_deref() == Some("exact") => {
                format!("{failed} differ{worst}")
            }
            Some(failed) => format!("{failed} outside {tolerance}{worst}"),
            None if verdict.status == Status::Fail => {
                let size = Some(self.relative_error).filter(|it| !it.is_nan());
                let size = size.map(|it| format!("{}, ", Real(it))).unwrap_or_default();
                format!("the RMS difference of all {total} is {size}outside {tolerance}{worst}")
            }
            None => format!("all {total} within {tolerance}"),
        };
        format!("{subject}: {found}")
    }

    /// Which side truth finds wrong, in a sentence.
    pub fn blame(&self) -> Option<String> {
        let verdict = self.verdict();
        let ours = verdict.outside_bound_count?;
        let outside =
            format!("{} of the candidate's elements lie outside the bound", grouped(ours));
        let has = |flag| verdict.flags.contains(&flag);
        let fault = match (has(Flag::ProvenFault), has(Flag::ExcessError)) {
            _ if ours > 0 => Some(outside),
            (true, _) => Some("the candidate is inside the bound on these inputs, but a proven fault outranks that".to_owned()),
            (_, true) => Some("the candidate is inside the worst-case bound, but its errors are not those of a correct kernel".to_owned()),
            _ => None,
        };
        Some(match (fault, has(Flag::OracleOutsideBound)) {
            _ if has(Flag::AttributeInDoubt) => "Neither side is blamed, since the call itself is in doubt.".to_owned(),
            (Some(fault), true) => format!("Both sides are wrong: {fault}, and the reference is too far from truth too. Check the op, its inputs and its attributes."),
            (Some(fault), false) if ours > 0 => format!("The candidate is the wrong side: {fault}, and none of the reference's."),
            (Some(fault), false) => format!("The candidate is the wrong side: {fault}."),
            (None, true) => "The reference is the wrong side: it is further from truth than a correct kernel is, and the candidate is not.".to_owned(),
            (None, false) if has(Flag::SuspectedFault) => {
                "The candidate looks wrong, but on sums this long the bound is too wide to say so. Check a shorter or a sparser case.".to_owned()
            }
            (None, false) => "Both sides are inside the default bound around truth.".to_owned(),
        })
    }

    fn element(&self, element: &Element) -> String {
        let value = |bits: &str| {
            format!(
                "{} ({bits})",
                self.cell.dtype.and_then(|dtype| element_value(dtype, bits)).unwrap_or_default()
            )
        };
        let mut text = format!(
            "{:?} candidate {}, reference {}",
            element.index,
            value(&element.ours),
            value(&element.stock)
        );
        if let Some(ulp) =
            element.ulp.filter(|_| self.cell.dtype.is_some_and(|dtype| dtype.is_float()))
        {
            text += &format!(", {} ULP", grouped(ulp));
        }
        if let Some((truth, allowance)) = element.truth.zip(element.allowance) {
            text += &format!("; truth {:?} ± {allowance}", truth.0);
        }
        text
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let verdict = self.verdict();
        writeln!(f, "{}  {}", self.word(), self.headline())?;
        self.blame().map_or(Ok(()), |blame| line(f, "against truth", blame))?;
        for (at, cause) in verdict.causes.iter().enumerate() {
            line(
                f,
                &format!("cause ({})", cause.confidence),
                format_args!("{}: {}", cause.cause, cause.evidence),
            )?;
            if verdict.causes[..at].iter().all(|earlier| earlier.remedy != cause.remedy) {
                line(f, "remedy", &cause.remedy)?;
            }
        }
        let differs = verdict.diverged_count.is_some_and(|count| count > 0);
        for (label, element) in
            [("first", verdict.first.as_ref()), ("worst", verdict.worst.first())]
        {
            if let Some(element) = element.filter(|_| differs || !self.agrees()) {
                line(f, label, self.element(element))?;
            }
        }
        if differs {
            let [differing, all] =
                [verdict.diverged_count, verdict.total_floats].map(|it| grouped(it.unwrap_or(0)));
            line(f, "other bits", format_args!("{differing} of {all} differ"))?;
            let ulp =
                verdict.max_ulp.filter(|_| self.cell.dtype.is_some_and(|dtype| dtype.is_float()));
            let ulp = ulp.map(|ulp| format!("{} ULP, ", grouped(ulp))).unwrap_or_default();
            line(
                f,
                "largest gap",
                format_args!("{ulp}{} absolute", verdict.abs_max.unwrap_or(Real(f64::NAN))),
            )?;
            let met = match verdict.status {
                _ if verdict.flags.contains(&Flag::AttributeInDoubt) => "not decided",
                _ if verdict.flags.contains(&Flag::ProvenFault) => "outranked",
                Status::Fail => "missed",
                _ => "met",
            };
            line(
                f,
                "tolerance",
                format_args!("{}, {met}", verdict.tolerance.as_deref().unwrap_or_default()),
            )?;
            let none = match verdict.flags.contains(&Flag::AttributeInDoubt) {
                true => "none, until the attribute is given",
                false => "none: a NaN or an infinity stands on one side only",
            };
            line(
                f,
                "would pass",
                if verdict.tightest.is_empty() {
                    none.to_owned()
                } else {
                    verdict.tightest.join("  ")
                },
            )?;
        }
        let means = verdict.mean_abs_err_ours.zip(verdict.mean_abs_err_stock);
        if let (Some((ours, stock)), Some(rounded)) =
            (means, verdict.correctly_rounded_ours.zip(verdict.correctly_rounded_stock))
        {
            let (class, [our_count, stock_count]) =
                (verdict.accuracy_class, [rounded.0, rounded.1].map(grouped));
            if class == AccuracyClass::Matched {
                line(
                    f,
                    "accuracy",
                    format_args!("{class}: mean error {ours}, {our_count} correctly rounded"),
                )?;
            } else {
                let text = format!(
                    "{class}: mean error {ours} against the reference's {stock}, {our_count} correctly rounded against {stock_count}"
                );
                line(f, "accuracy", text)?;
            }
        }
        if let Some(cost) = verdict.rounding_cost {
            line(f, "rounding cost", format_args!("{cost} times the RMS error of one rounding"))?;
        }
        let told = [
            Flag::OutsideBound,
            Flag::OracleOutsideBound,
            Flag::ProvenFault,
            Flag::AttributeInDoubt,
        ];
        for flag in verdict.flags.iter().filter(|flag| !told.contains(flag)) {
            line(f, "flag", format_args!("{flag}: {}", flag.meaning()))?;
        }
        verdict.notes.iter().try_for_each(|note| line(f, "note", note))
    }
}

impl Dump {
    /// The verdict in a word: that of the worst tensor.
    pub fn word(&self) -> &'static str {
        let badness = |checked: &&Checked| {
            (
                checked.verdict().flags.iter().any(|flag| flag.withholds_a_pass()),
                checked.map.is_some(),
            )
        };
        match (self.outcome(), self.tensors.iter().max_by_key(badness)) {
            (Outcome::Failed, _) => Status::Fail.as_str(),
            (Outcome::Error, _) => Status::Error.as_str(),
            (_, Some(worst)) if badness(&worst) != (false, false) => worst.word(),
            _ => Status::BitIdentical.as_str(),
        }
    }

    /// How many tensors came to each end, in one line.
    pub fn headline(&self) -> String {
        let count = |outcome| {
            self.tensors.iter().filter(|checked| checked.verdict().outcome() == outcome).count()
        };
        let counts = [
            (count(Outcome::Failed), "failed"),
            (count(Outcome::Error), "could not be compared"),
            (count(Outcome::Close), "within tolerance"),
            (count(Outcome::Inconclusive), "inconclusive"),
            (count(Outcome::Identical), "bit-identical"),
            (count(Outcome::Skipped), "empty"),
            (self.only_in_reference.len(), "missing from the candidate"),
            (self.only_in_candidate.len(), "only in the candidate"),
            (self.not_compared.len(), "not compared"),
        ];
        let counts = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{} {what}", grouped(*count as u64)));
        format!("tensors: {}", counts.collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{}  {}", self.word(), self.headline())?;
        let first = self.first_divergent();
        if let Some(first) = first {
            let caveat = if self.by_name {
                " (in order of name; these files do not keep the order of execution, which --order gives)"
            } else {
                ""
            };
            line(f, "first divergent", format_args!("{}{caveat}", first.cell.kernel))?;
        }
        for (label, names) in [
            ("reference only", &self.only_in_reference),
            ("candidate only", &self.only_in_candidate),
            ("not compared", &self.not_compared),
        ] {
            if !names.is_empty() {
                let more = if names.len() > LISTED { ", …" } else { "" };
                line(
                    f,
                    label,
                    format_args!("{}{more}", names[..names.len().min(LISTED)].join(", ")),
                )?;
            }
        }

        // Of a long dump, only the tensors around the one that matters.
        let shown = |checked: &&Checked| {
            self.tensors.len() <= LISTED || checked.verdict().outcome() != Outcome::Identical
        };
        let shown: Vec<&Checked> = self.tensors.iter().filter(shown).collect();
        let matters = |checked: &&Checked| {
            first.map_or(!checked.agrees(), |first| std::ptr::eq(*checked, first))
        };
        let from = shown
            .iter()
            .position(matters)
            .unwrap_or(0)
            .saturating_sub(LISTED / 4)
            .min(shown.len().saturating_sub(LISTED));
        let shown = &shown[from..shown.len().min(from + LISTED)];
        let width = shown
            .iter()
            .map(|checked| checked.cell.kernel.chars().count())
            .fold(6, usize::max)
            .min(200);
        if !shown.is_empty() {
            writeln!(f, "\n{:<width$}  {:<18}  {:<10}  finding", "tensor", "verdict", "rms error")?;
        }
        for checked in shown {
            let (verdict, error) = (checked.verdict(), Real(checked.relative_error).to_string());
            let error = if verdict.total_floats.is_some() { &error } else { "" };
            let cause = verdict
                .causes
                .first()
                .map(|cause| format!("; {}", cause.cause))
                .unwrap_or_default();
            writeln!(
                f,
                "{:<width$}  {:<18}  {error:<10}  {}{cause}",
                checked.cell.kernel,
                checked.word(),
                checked.headline()
            )?;
        }
        if shown.len() < self.tensors.len() {
            writeln!(
                f,
                "and {} more; --json lists every one",
                grouped((self.tensors.len() - shown.len()) as u64)
            )?;
        }
        if let Some(first) = first {
            write!(f, "\n{}\n{first}", first.cell.kernel)?;
        }
        let told = first.map_or(&[][..], |first| &first.verdict().notes);
        // The limit that one tensor missed means nothing without its name.
        let notes = std::collections::BTreeSet::from_iter(self.tensors.iter().flat_map(|it| {
            it.verdict().notes.iter().filter(|&note| Some(note) != it.missed.as_ref())
        }));
        notes
            .into_iter()
            .filter(|note| !told.contains(note))
            .take(LISTED)
            .try_for_each(|note| line(f, "note", note))
    }
}

impl fmt::Display for FilesChecked {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::One(checked) => checked.fmt(f),
            Self::Many(dump) => dump.fmt(f),
        }
    }
}
