//! The current cells as a JUnit report, with a suite for each collector and backend.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use congruence_schema::{Outcome, RecordedCell, WaiverStanding, WaiverState};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::{ExportFilter, Standing, States};

struct Case<'a> {
    recorded: &'a RecordedCell,
    /// The element that says that it did not pass, and its message.
    remark: Option<(&'static str, String)>,
}

pub(super) fn write(
    filter: &ExportFilter,
    cells: &[RecordedCell],
    (standing, states): (&Standing, &States),
    output: impl Write,
) -> io::Result<()> {
    // A filtered export may have other cells than the current ones.
    let waivers = Vec::from_iter(standing.waivers.iter().map(|it| it.waiver.clone()));
    let standings = WaiverStanding::of(&waivers, cells, standing.now);
    let active = standings.iter().filter(|it| it.state == WaiverState::Active);
    let waived: HashMap<_, _> = active.map(|it| (it.waiver.key, it)).collect();
    let mut suites = BTreeMap::<String, Vec<Case>>::new();
    for recorded in cells {
        let place = recorded.runtime().map_or("migration", |it| it.backend.as_str());
        let is_stale = states.of(recorded).is_stale();
        let case = Case::of(recorded, waived.get(&recorded.key).copied(), is_stale);
        suites.entry(format!("{}.{place}", recorded.cell.collector)).or_default().push(case);
    }

    let mut xml = Writer::new_with_indent(output, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let name = match filter.is_empty() {
        true => "congruence".to_owned(),
        false => format!("congruence, only {filter}"),
    };
    let all = counted(&mut xml, "testsuites", &name, suites.values().flatten());
    all.write_inner_content(|xml| {
        suites.iter().try_for_each(|(name, cases)| {
            let suite = counted(xml, "testsuite", name, cases.iter());
            let each =
                |xml: &mut Writer<_>| cases.iter().try_for_each(|case| case.write(xml, name));
            suite.write_inner_content(each).map(drop)
        })
    })?;
    writeln!(xml.get_mut())
}

fn counted<'a, W: Write>(
    xml: &'a mut Writer<W>,
    element: &'a str,
    name: &str,
    cases: impl Iterator<Item = &'a Case<'a>> + Clone,
) -> quick_xml::writer::ElementWriter<'a, W> {
    let count = |element| cases.clone().filter(|it| it.element() == Some(element)).count();
    let counts = [
        ("tests", cases.clone().count()),
        ("failures", count("failure")),
        ("errors", count("error")),
        ("skipped", count("skipped")),
    ];
    let element = xml.create_element(element).with_attribute(("name", &*legal(name)));
    counts.iter().fold(element, |it, (name, count)| it.with_attribute((*name, &*count.to_string())))
}

impl<'a> Case<'a> {
    /// JUnit has no amber. A cell within its tolerance passes; one that could not have failed, that is
    /// out of date, or whose failure is waived, is skipped and so never counted as passed.
    fn of(recorded: &'a RecordedCell, waiver: Option<&WaiverStanding>, is_stale: bool) -> Self {
        let finding = &recorded.cell.finding;
        let element = match recorded.outcome {
            Outcome::Identical | Outcome::Close => None,
            Outcome::Failed => Some("failure"),
            Outcome::Inconclusive if finding.is_suspected() => Some("failure"),
            Outcome::Error => Some("error"),
            Outcome::Inconclusive | Outcome::Skipped => Some("skipped"),
        };
        let remark = element.map(|element| match waiver {
            Some(waiver) => ("skipped", waiver.sentence()),
            None => (element, finding.sentence()),
        });
        let doubt = match recorded.cell.time() {
            Some(at) => is_stale.then(|| format!("It is stale: it was last measured at {at:.0}.")),
            None => Some("Its age is unknown.".to_owned()),
        };
        Self { recorded, remark: remark.or(doubt.map(|why| ("skipped", why))) }
    }

    fn element(&self) -> Option<&str> {
        self.remark.as_ref().map(|(element, _)| *element)
    }

    fn write(&self, xml: &mut Writer<impl Write>, suite: &str) -> io::Result<()> {
        let RecordedCell { id, key, cell, .. } = self.recorded;
        let (finding, key) = (&cell.finding, key.to_string());
        // CI servers tell cases apart by name, and two may differ only in an attribute or a device.
        let name = format!("{} [{}]", finding.subject(), &key[..8]);
        let said = format!("{}: {} Cell {id}.", finding.status(), finding.sentence());
        let names = [("classname", &*legal(suite)), ("name", &*legal(&name))];
        xml.create_element("testcase").with_attributes(names).write_inner_content(|xml| {
            if let Some((element, message)) = &self.remark {
                let remark = xml.create_element(*element);
                remark.with_attribute(("message", &*legal(message))).write_empty()?;
            }
            xml.create_element("system-out").write_text_content(BytesText::new(&legal(&said)))?;
            Ok(())
        })?;
        Ok(())
    }
}

/// XML 1.0 has no way to write most control characters, escaped or not.
fn legal(text: &str) -> String {
    let is_illegal = |c| matches!(c, '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    text.replace(is_illegal, "\u{fffd}")
}
