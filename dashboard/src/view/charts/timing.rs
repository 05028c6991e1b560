//! Every timed run of a kernel and of its baseline, on one scale from zero.

use congruence_schema::Timing;
use leptos::prelude::AnyView;
use plotters::prelude::*;

use super::{BAR, FONT, RULE, figure};

/// Where the scale begins, and how long it is.
const LEFT: i32 = 80;
const LENGTH: f64 = 380.0;

/// The height of the scale.
const AXIS: i32 = 210;

pub(crate) fn timing(timing: &Timing, span: fn(u64) -> String) -> Option<AnyView> {
    let rows = [
        ("kernel", &timing.kernel.samples_ns, BAR),
        ("baseline", &timing.baseline.samples_ns, RULE),
        ("recheck", &timing.recheck_ns, RULE),
    ];
    let longest = rows.iter().flat_map(|(_, times, _)| *times).copied().max()?.max(1);
    let across = |time: u64| LEFT + (LENGTH * time as f64 / longest as f64) as i32;
    let caption = format!("{} Each dot is one run.", timing.sentence());
    figure("Time", timing.sentence(), caption, |area| {
        for (nth, (name, times, colour)) in (0..).zip(rows) {
            let middle = 40 + 62 * nth;
            area.draw(&Text::new(name, (4, middle - 6), FONT))?;
            let line = [(LEFT, middle), (across(longest), middle)];
            area.draw(&PathElement::new(line, RULE.mix(0.25)))?;
            // Runs of about the same time would hide each other on one line.
            for (&time, lift) in times.iter().zip([0, -8, 8, -16, 16].into_iter().cycle()) {
                let centre = (across(time), middle + lift);
                area.draw(&Circle::new(centre, 4, colour.mix(0.8).filled()))?;
            }
        }
        area.draw(&PathElement::new([(LEFT, 12), (LEFT, AXIS), (across(longest), AXIS)], RULE))?;
        for time in [0, longest / 2, longest] {
            area.draw(&PathElement::new([(across(time), AXIS), (across(time), AXIS + 5)], RULE))?;
            let left = across(time) - if time == 0 { 3 } else { 20 };
            area.draw(&Text::new(span(time), (left, AXIS + 12), FONT))?;
        }
        Ok(())
    })
}
