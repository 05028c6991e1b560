//! A key's greatest ULP distance, run by run.

use congruence_schema::{Outcome, RecordedCell, Timeline};
use leptos::prelude::AnyView;
use plotters::prelude::*;

use super::{RULE, figure, least_ulp, styled};

const GREEN: RGBColor = RGBColor(44, 160, 92);
const AMBER: RGBColor = RGBColor(214, 150, 20);
const RED: RGBColor = RGBColor(224, 62, 52);

pub(crate) fn history(timeline: &Timeline) -> Option<AnyView> {
    let cells = &timeline.cells;
    // 0 ULP is at 0, 1 at 1, 2 at 2, 4 at 3, and so on.
    let height = |it: &RecordedCell| {
        let ulp = it.verdict()?.max_ulp?;
        Some(if ulp == 0 { 0.0 } else { (ulp as f64).log2() + 1.0 })
    };
    let top = cells.iter().filter_map(height).reduce(f64::max)?.max(3.0) + 1.0;
    let first_bad = timeline.blamed();
    let is_one_day =
        cells.last()?.cell.measured_at.duration_since(cells[0].cell.measured_at).as_hours() < 24;
    let when = |at: &i32| {
        let time = usize::try_from(*at).ok().and_then(|at| cells.get(at)?.cell.time());
        let format = if is_one_day { "%b %-d %H:%M" } else { "%b %-d" };
        time.map(|time| time.strftime(format).to_string()).unwrap_or_default()
    };
    let mut caption = "Max ULP of each run, dated in UTC. A dot is the same bits, a triangle amber and a cross red.".to_owned();
    if cells.iter().any(|it| height(it).is_none()) {
        caption += " A ring is a run that gave no figure.";
    }
    if first_bad.is_some() {
        caption += " The upright line is the first bad run.";
    }
    let summary = format!("{} runs. {}", cells.len(), timeline.trend().meaning());
    figure("Over time", summary, caption, |area| {
        let mut chart = ChartBuilder::on(area)
            .margin(8)
            .margin_right(24)
            .x_label_area_size(28)
            .y_label_area_size(48)
            .build_cartesian_2d(-1..cells.len() as i32, -0.08 * top..top)?;
        let ulp = |bits: &f64| {
            if bits.fract() == 0.0 { least_ulp(*bits as usize) } else { String::new() }
        };
        styled(&mut chart.configure_mesh())
            .x_labels(if is_one_day { 4 } else { 7 })
            .x_label_formatter(&when)
            .y_labels(6)
            .y_label_formatter(&ulp)
            .draw()?;
        let upright =
            |at: usize| PathElement::new([(at as i32, -0.08 * top), (at as i32, top)], RED);
        chart.draw_series(first_bad.map(upright))?;
        let points = (0..).zip(cells).filter_map(|(at, it)| Some((at, height(it)?)));
        chart.draw_series([PathElement::new(Vec::from_iter(points), RULE.mix(0.6))])?;
        let (plot, size) = (chart.plotting_area(), if cells.len() > 60 { 2 } else { 4 });
        for (at, recorded) in (0..).zip(cells) {
            let Some(point) = height(recorded).map(|height| (at, height)) else {
                let colour = if recorded.outcome == Outcome::Skipped { RULE } else { RED };
                plot.draw(&Circle::new((at, top * 0.96), size, colour.stroke_width(2)))?;
                continue;
            };
            match recorded.outcome {
                Outcome::Identical => plot.draw(&Circle::new(point, size, GREEN.filled()))?,
                Outcome::Close | Outcome::Inconclusive => {
                    plot.draw(&TriangleMarker::new(point, size + 2, AMBER.filled()))?;
                }
                _ => plot.draw(&Cross::new(point, size, RED.stroke_width(2)))?,
            }
        }
        Ok(())
    })
}
