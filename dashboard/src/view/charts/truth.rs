//! The kernel's error beside the oracle's.

use congruence_schema::{Real, Verdict, grouped};
use leptos::prelude::AnyView;
use plotters::prelude::*;

use super::{Area, BAR, Drawn, FONT, RULE, figure};

/// Where the bars begin, and how long the longest is.
const LEFT: i32 = 64;
const LENGTH: f64 = 330.0;

pub(crate) fn against_truth(verdict: &Verdict) -> Option<AnyView> {
    let errors = [verdict.mean_abs_err_ours?, verdict.mean_abs_err_stock?];
    let rounded = [verdict.correctly_rounded_ours?, verdict.correctly_rounded_stock?];
    let total = verdict.total_floats.filter(|&total| total > 0)?;
    let finite = errors.iter().map(|it| it.0).filter(|it| it.is_finite());
    let most = finite.fold(f64::MIN_POSITIVE, f64::max);
    let summary = format!(
        "Mean error: kernel {}, oracle {}. Correctly rounded: kernel {}, oracle {}.",
        errors[0],
        errors[1],
        grouped(rounded[0]),
        grouped(rounded[1]),
    );
    let caption = format!("{}. {}", verdict.accuracy_class, verdict.accuracy_class.meaning());
    figure("Error against truth", summary, caption, |area| {
        // An error that is not finite has the longest bar, and the other is then no match for it.
        let scale = if errors.iter().all(|it| it.0.is_finite()) { most } else { 20.0 * most };
        let error = |it: Real| (if it.0.is_finite() { it.0 / scale } else { 1.0 }, it.to_string());
        pair(area, 14, "Mean absolute error (less is better)", errors.map(error))?;
        let share = |count: u64| (count as f64 / total as f64, grouped(count));
        let title = format!("Correctly rounded, of {} (more is better)", grouped(total));
        pair(area, 134, &title, rounded.map(share))
    })
}

/// Each bar is a share of the longest possible, and a label.
fn pair(area: &Area, top: i32, title: &str, bars: [(f64, String); 2]) -> Drawn {
    area.draw(&Text::new(title, (4, top), FONT))?;
    let sides = [("kernel", BAR), ("oracle", RULE)];
    for (nth, ((share, label), (side, colour))) in (0..).zip(bars.into_iter().zip(sides)) {
        let (top, end) = (top + 24 + 34 * nth, LEFT + 1 + (LENGTH * share.clamp(0.0, 1.0)) as i32);
        area.draw(&Text::new(side, (4, top + 8), FONT))?;
        area.draw(&Rectangle::new([(LEFT, top), (end, top + 26)], colour.filled()))?;
        area.draw(&Text::new(label, (end + 8, top + 8), FONT))?;
    }
    Ok(())
}
