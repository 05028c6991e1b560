//! Charts, as inline SVG. They hold numbers and fixed words only, and never a user's text.

mod histogram;
mod history;
mod map;
mod slices;
mod spectra;
mod timing;
mod truth;

use leptos::prelude::*;
use plotters::chart::MeshStyle;
use plotters::coord::Shift;
use plotters::prelude::*;

pub(crate) use self::histogram::histogram;
pub(crate) use self::history::history;
pub(crate) use self::map::error_map;
pub(crate) use self::slices::slices;
pub(crate) use self::spectra::spectra;
pub(crate) use self::timing::timing;
pub(crate) use self::truth::against_truth;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

const SIZE: (u32, u32) = (520, 250);

/// Plotters sets text a fifth smaller than it is asked to.
const FONT: (&str, u32) = ("sans-serif", 15);

/// A grey and a blue that read on a light page and on a dark one.
const RULE: RGBColor = RGBColor(135, 146, 163);
const BAR: RGBColor = RGBColor(74, 123, 208);

/// `summary` says in words what the picture shows.
fn figure(
    title: &'static str,
    summary: String,
    caption: String,
    draw: impl FnOnce(&Area) -> Drawn,
) -> Option<AnyView> {
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    draw(&area).and_then(|()| area.present()).ok()?;
    drop(area);
    Some(panel(title, summary, caption, svg))
}

fn panel(title: &'static str, summary: String, caption: String, svg: String) -> AnyView {
    let panel = view! {
        <section class="panel">
            <h2>{title}</h2>
            <figure class="chart">
                <div role="img" aria-label=summary inner_html=svg></div>
                <figcaption>{caption}</figcaption>
            </figure>
        </section>
    };
    panel.into_any()
}

/// The axes and level rules that every chart has.
fn styled<'m, 'a, 'b, X: Ranged, Y: Ranged, B: DrawingBackend>(
    mesh: &'m mut MeshStyle<'a, 'b, X, Y, B>,
) -> &'m mut MeshStyle<'a, 'b, X, Y, B> {
    mesh.disable_x_mesh().max_light_lines(1).light_line_style(TRANSPARENT);
    mesh.bold_line_style(RULE.mix(0.25)).axis_style(RULE).label_style(FONT)
}

/// The least ULP distance that has this bit length.
fn least_ulp(bits: usize) -> String {
    match bits {
        0 => "0".to_owned(),
        1..=10 => (1_u64 << (bits - 1)).to_string(),
        _ => {
            let raised = |digit: u8| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth((digit - b'0').into());
            format!("2{}", String::from_iter((bits - 1).to_string().bytes().filter_map(raised)))
        }
    }
}
