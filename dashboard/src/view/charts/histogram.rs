//! How far apart the differing elements lie.

use congruence_schema::grouped;
use leptos::prelude::AnyView;
use plotters::prelude::*;

use super::{BAR, figure, least_ulp, styled};

/// `counts` is by the bit length of the ULP distance.
pub(crate) fn histogram(counts: &[u64]) -> Option<AnyView> {
    let counts = counts.get(..=u64::BITS as usize).unwrap_or(counts);
    let most = *counts.iter().max()?;
    let first = counts.iter().position(|&count| count > 0)?.min(counts.len().saturating_sub(6));
    let caption = format!(
        "The {} differing elements with no NaN, by their distance in ULP. Each bar runs up to twice its label, and the height is logarithmic.",
        grouped(counts.iter().copied().fold(0, u64::saturating_add))
    );
    let label = |bucket: &SegmentValue<usize>| match *bucket {
        SegmentValue::CenterOf(bucket) => least_ulp(bucket),
        _ => String::new(),
    };
    let bars = counts.iter().enumerate().filter(|(_, count)| **count > 0);
    let spoken =
        bars.clone().map(|(at, &count)| format!("{} from {} ULP", grouped(count), least_ulp(at)));
    figure("ULP histogram", Vec::from_iter(spoken).join(", "), caption, |area| {
        let mut chart = ChartBuilder::on(area)
            .margin(8)
            .x_label_area_size(28)
            .y_label_area_size(14 + 8 * grouped(most.max(10)).len() as u32)
            .build_cartesian_2d(
                (first..counts.len().max(6) - 1).into_segmented(),
                (0.5..(2.0 * most as f64).max(10.0)).log_scale(),
            )?;
        styled(&mut chart.configure_mesh())
            .x_labels(9)
            .x_label_formatter(&label)
            .y_labels(5)
            .y_label_formatter(&|count| grouped(count.round() as u64))
            .draw()?;
        chart.draw_series(bars.map(|(bucket, &count)| {
            let [left, right] = [bucket, bucket + 1].map(SegmentValue::Exact);
            let mut bar = Rectangle::new([(left, 0.5), (right, count as f64)], BAR.filled());
            bar.set_margin(0, 0, 1, 1);
            bar
        }))?;
        Ok(())
    })
}
