//! An image, or three slices of a volume: the oracle's, the kernel's, and their difference.

use congruence_schema::{Plane, Slices, grouped};
use leptos::prelude::AnyView;
use plotters::style::RGBColor;

use super::map::{NOT_FINITE, heat};
use super::{RULE, SIZE, panel};

/// The room for one picture, and for the words above it.
const SIDE: f64 = 160.0;
const LABEL: f64 = 22.0;

pub(crate) fn slices(slices: &Slices) -> Option<AnyView> {
    let Slices { index, low, high, top, planes } = slices;
    let (mut drawn, mut down) = (String::new(), 0.0);
    for plane in planes.iter().take(3) {
        let ([rows, cols], [ours, stock, residual]) = plane.levels()?;
        let scale = SIDE / rows.max(cols) as f64;
        let place = |(axis, at): (usize, &usize)| {
            if plane.axes.contains(&axis) { ":".to_owned() } else { at.to_string() }
        };
        let at = Vec::from_iter(index.iter().enumerate().map(place)).join(", ");
        let pictures = [
            (format!("oracle [{at}]"), stock),
            ("kernel".into(), ours),
            ("difference".into(), residual),
        ];
        for (nth, (name, levels)) in (0..).zip(pictures) {
            let left = 4.0 + f64::from(nth) * (SIDE + 14.0);
            drawn += &format!(
                "<text x='{left}' y='{}' font-family='sans-serif' font-size='12' fill='currentColor'>{name}</text>\
                 <g transform='translate({left} {}) scale({scale})' shape-rendering='crispEdges'>{}\
                 <rect width='{cols}' height='{rows}' fill='none' stroke='{}' stroke-width='{}'/></g>",
                down + LABEL - 6.0,
                down + LABEL,
                pixels(&levels, cols, nth == 2),
                hex(RULE),
                1.0 / scale,
            );
        }
        down += LABEL + scale * rows as f64 + 4.0;
    }
    let (width, height) = (SIZE.0, down.ceil());
    let svg = format!(
        "<svg width='{width}' height='{height}' viewBox='0 0 {width} {height}'>{drawn}</svg>"
    );
    let summary = format!("The largest difference shown is {top}.");
    let pooled = match planes.iter().map(|it| it.step).max()? {
        1 => String::new(),
        step => format!(
            " A pixel is the element that differs most among up to {0}×{0}.",
            grouped(step as u64)
        ),
    };
    let has_gaps =
        planes.iter().flat_map(|it| [&it.ours, &it.stock]).any(|it| it.contains(Plane::NOT_FINITE));
    let gaps = if has_gaps { " Violet is a value that is not finite." } else { "" };
    let caption = format!(
        "Through the worst element, {index:?}. Greys run from {low} to {high}, and differences from yellow up to {top} in dark red.{pooled}{gaps}"
    );
    Some(panel(if planes.len() == 1 { "Image" } else { "Slices" }, summary, caption, svg))
}

/// One path for each level, of a line for each run of pixels. That is a tenth the size of a rectangle for each.
fn pixels(levels: &[Option<u32>], cols: usize, is_residual: bool) -> String {
    let mut paths = std::collections::BTreeMap::<_, String>::new();
    for (row, line) in levels.chunks(cols).enumerate() {
        let mut col = 0;
        for run in line.chunk_by(|a, b| a == b) {
            *paths.entry(run[0]).or_default() += &format!("M{col} {row}.5h{}", run.len());
            col += run.len();
        }
    }
    let grey = |it| RGBColor(it, it, it);
    let path = |(level, lines): (Option<u32>, String)| {
        let colour = match level.map(|it| f64::from(it) / f64::from(Plane::LEVELS - 1)) {
            None => NOT_FINITE,
            Some(0.0) if is_residual => return None,
            Some(share) if is_residual => heat(share),
            Some(share) => grey((255.0 * share) as u8),
        };
        Some(format!("<path stroke='{}' d='{lines}'/>", hex(colour)))
    };
    paths.into_iter().filter_map(path).collect()
}

fn hex(RGBColor(red, green, blue): RGBColor) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}
