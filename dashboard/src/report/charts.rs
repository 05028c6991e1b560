//! The error map and the ULP histogram, as inline SVG. They hold numbers only, and no user's text.

use congruence_numerics::ErrorMap;
use congruence_schema::{Real, grouped};
use leptos::prelude::*;
use plotters::coord::Shift;
use plotters::prelude::*;

type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

const SIZE: (u32, u32) = (720, 340);

/// Greys and blues that read on a light page and on a dark one.
const RULE: RGBColor = RGBColor(135, 146, 163);
const BAR: RGBColor = RGBColor(74, 123, 208);
const NOT_FINITE: RGBColor = RGBColor(150, 80, 225);

/// The most powers of ten that the map's colours span.
const DECADES: f64 = 8.0;

fn figure(
    title: &'static str,
    caption: String,
    draw: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Drawn,
) -> Option<AnyView> {
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    draw(&area).and_then(|()| area.present()).ok()?;
    drop(area);
    let label = caption.clone();
    let panel = view! {
        <section class="panel">
            <h2>{title}</h2>
            <figure class="chart">
                <div role="img" aria-label=label inner_html=svg></div>
                <figcaption>{caption}</figcaption>
            </figure>
        </section>
    };
    Some(panel.into_any())
}

/// From yellow for the least difference to dark red for the greatest.
fn heat(share: f64) -> RGBColor {
    let mix = |low: f64, high: f64| (low + (high - low) * share.clamp(0.0, 1.0)) as u8;
    RGBColor(mix(250.0, 178.0), mix(218.0, 24.0), mix(120.0, 43.0))
}

pub(super) fn error_map(map: &ErrorMap) -> Option<AnyView> {
    let ([rows, cols], [down, across]) = (map.size, map.tile);
    let gaps = || map.tiles.iter().flatten().flatten().copied();
    let finite = || gaps().filter(|gap| (f64::MIN_POSITIVE..f64::INFINITY).contains(gap));
    let most = finite().fold(0.0, f64::max);
    let least = finite().fold(most / 10.0, f64::min).max(most / 10_f64.powf(DECADES));
    let share = |gap: f64| (gap / least).log10() / (most / least).log10();

    let mut caption = match map.wrapped {
        true => format!("The tensor in rows of {}.", grouped(cols as u64)),
        false => "Columns are the last axis, and rows all the others.".to_owned(),
    };
    caption += &match down * across {
        1 => " Each square is one element's absolute difference.".to_owned(),
        _ => {
            format!(" Each tile is the largest absolute difference among {down}×{across} elements.")
        }
    };
    caption += " Blank means the same bits.";
    if gaps().any(f64::is_infinite) {
        caption += " Violet is a NaN or an infinity on one side only.";
    }
    figure("Error map", caption, |area| {
        let (plot, legend) = area.split_horizontally(SIZE.0 - 96);
        // Row 0 is at the top, so the axis counts down from zero.
        let mut chart = ChartBuilder::on(&plot)
            .margin(10)
            .top_x_label_area_size(24)
            .y_label_area_size(52)
            .build_cartesian_2d(0..cols as i64, -(rows as i64)..0)?;
        chart
            .configure_mesh()
            .disable_mesh()
            .axis_style(RULE)
            .label_style(("sans-serif", 15))
            .x_labels(8)
            .y_labels(8)
            .y_label_formatter(&|row| row.abs().to_string())
            .draw()?;
        let corner = |row: usize, col: usize| {
            ((col * across).min(cols) as i64, -((row * down).min(rows) as i64))
        };
        chart.draw_series([Rectangle::new(
            [(0, 0), (cols as i64, -(rows as i64))],
            RULE.mix(0.1).filled(),
        )])?;
        for (row, line) in map.tiles.iter().enumerate() {
            chart.draw_series(line.iter().enumerate().filter_map(|(col, gap)| {
                let colour = if (*gap)?.is_infinite() { NOT_FINITE } else { heat(share((*gap)?)) };
                Some(Rectangle::new([corner(row, col), corner(row + 1, col + 1)], colour.filled()))
            }))?;
        }
        if most > 0.0 {
            for step in 0..24 {
                let top = 58 + 10 * step;
                legend.draw(&Rectangle::new(
                    [(14, top), (32, top + 10)],
                    heat(1.0 - f64::from(step) / 23.0).filled(),
                ))?;
            }
            legend.draw(&Text::new(Real(most).to_string(), (14, 38), ("sans-serif", 15)))?;
            legend.draw(&Text::new(Real(least).to_string(), (14, 306), ("sans-serif", 15)))?;
        }
        Ok(())
    })
}

/// `counts` is by the bit length of the ULP distance.
pub(super) fn histogram(counts: &[u64]) -> Option<AnyView> {
    let most = *counts.iter().max()?;
    let first = counts.iter().position(|&count| count > 0)?.min(counts.len().saturating_sub(6));
    let caption = format!(
        "The {} differing elements with no NaN, by their distance in ULP. Each bar runs up to twice its label, and the height is logarithmic.",
        grouped(counts.iter().sum())
    );
    let label = |bucket: &SegmentValue<usize>| match *bucket {
        SegmentValue::CenterOf(0) => "0".to_owned(),
        SegmentValue::CenterOf(bucket @ 1..=10) => (1_u64 << (bucket - 1)).to_string(),
        SegmentValue::CenterOf(bucket) => format!("2^{}", bucket - 1),
        _ => String::new(),
    };
    figure("ULP histogram", caption, |area| {
        let mut chart = ChartBuilder::on(area)
            .margin(10)
            .x_label_area_size(28)
            .y_label_area_size(72)
            .build_cartesian_2d(
                (first..counts.len().max(6) - 1).into_segmented(),
                (0.5..(2.0 * most as f64).max(10.0)).log_scale(),
            )?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(1)
            .light_line_style(TRANSPARENT)
            .bold_line_style(RULE.mix(0.25))
            .axis_style(RULE)
            .label_style(("sans-serif", 15))
            .x_labels(12)
            .x_label_formatter(&label)
            .y_labels(5)
            .y_label_formatter(&|count| grouped(count.round() as u64))
            .draw()?;
        chart.draw_series(counts.iter().enumerate().filter(|(_, count)| **count > 0).map(
            |(bucket, &count)| {
                let corners = [
                    (SegmentValue::Exact(bucket), 0.5),
                    (SegmentValue::Exact(bucket + 1), count as f64),
                ];
                let mut bar = Rectangle::new(corners, BAR.filled());
                bar.set_margin(0, 0, 1, 1);
                bar
            },
        ))?;
        Ok(())
    })
}
