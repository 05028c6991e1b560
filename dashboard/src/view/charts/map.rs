//! Where in a tensor the errors lie.

use congruence_numerics::ErrorMap;
use congruence_schema::{Real, grouped};
use leptos::prelude::AnyView;
use plotters::prelude::*;

use super::{FONT, RULE, SIZE, figure, styled};

pub(super) const NOT_FINITE: RGBColor = RGBColor(150, 80, 225);

/// The most powers of ten that the colours span.
const DECADES: f64 = 8.0;

/// From yellow for the least difference to dark red for the greatest.
pub(super) fn heat(share: f64) -> RGBColor {
    let mix = |low: f64, high: f64| (low + (high - low) * share.clamp(0.0, 1.0)) as u8;
    RGBColor(mix(250.0, 178.0), mix(218.0, 24.0), mix(120.0, 43.0))
}

/// `is_sketch` says that it is the coarse one that a ledger keeps.
pub(crate) fn error_map(map: &ErrorMap, is_sketch: bool) -> Option<AnyView> {
    let ([rows, cols], [down, across]) = (map.size, map.tile);
    // A ledger may hold any sizes, and past these the axes' arithmetic would overflow.
    rows.checked_mul(cols).filter(|&count| count < 1 << 48)?;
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
    if is_sketch {
        caption += " Differences are rounded up to a power of two.";
    }
    caption += " Blank means the same bits.";
    if gaps().any(f64::is_infinite) {
        caption += " Violet is a NaN or an infinity on one side only.";
    }
    let (differing, all) = (gaps().count(), map.tiles.iter().flatten().count());
    let summary = format!("{differing} of {all} tiles hold a difference.");
    figure("Error map", summary, caption, |area| {
        let (plot, legend) = area.split_horizontally(SIZE.0 - 72);
        // Row 0 is at the top, so the axis counts down from zero.
        let mut chart = ChartBuilder::on(&plot)
            .margin(8)
            .top_x_label_area_size(24)
            .y_label_area_size(48)
            .build_cartesian_2d(0..cols as i64, -(rows as i64)..0)?;
        styled(&mut chart.configure_mesh())
            .disable_y_mesh()
            .x_labels(6)
            .y_labels(6)
            .y_label_formatter(&|row| row.abs().to_string())
            .draw()?;
        let corner = |row: usize, col: usize| {
            ((col * across).min(cols) as i64, -((row * down).min(rows) as i64))
        };
        let whole = [(0, 0), (cols as i64, -(rows as i64))];
        chart.draw_series([Rectangle::new(whole, RULE.mix(0.1).filled())])?;
        for (row, line) in map.tiles.iter().enumerate() {
            chart.draw_series(line.iter().enumerate().filter_map(|(col, gap)| {
                let colour = if (*gap)?.is_infinite() { NOT_FINITE } else { heat(share((*gap)?)) };
                Some(Rectangle::new([corner(row, col), corner(row + 1, col + 1)], colour.filled()))
            }))?;
        }
        if most > 0.0 {
            for step in 0..24 {
                let (top, colour) = (50 + 7 * step, heat(1.0 - f64::from(step) / 23.0));
                legend.draw(&Rectangle::new([(8, top), (24, top + 7)], colour.filled()))?;
            }
            legend.draw(&Text::new(Real(most).to_string(), (8, 33), FONT))?;
            legend.draw(&Text::new(Real(least).to_string(), (8, 226), FONT))?;
        }
        Ok(())
    })
}
