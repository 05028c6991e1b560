//! What convolutions and pools share, for any list of axes such as `"height", "width"`.

use congruence_schema::Suite;

use crate::draw::Template;

/// A tensor's declaration: a start, and then each axis with a prefix.
macro_rules! tensor {
    ($start:literal, $prefix:literal; $($axis:literal),+) => { concat!($start, $(", ", $prefix, $axis,)+ "]") };
}

/// An attribute with a value for each axis.
macro_rules! along {
    ($name:literal, $least:literal, $default:expr; $($axis:literal),+) => {
        crate::Attribute::per_axis($name, &[$(concat!($name, "_", $axis)),+], $least, $default)
    };
}

/// What goes before each axis, and then what goes after each, as in ONNX.
macro_rules! padding {
    ($($axis:literal),+) => {
        crate::Attribute::per_axis(
            "padding",
            &[$(concat!("padding_", $axis),)+ $(concat!("padding_after_", $axis)),+],
            0,
            crate::Implied::Each(0),
        )
    };
}

/// How far a window can move along a padded axis.
macro_rules! room {
    ($axis:literal) => {
        concat!(
            "(",
            $axis,
            " + padding_",
            $axis,
            " + padding_after_",
            $axis,
            " - dilation_",
            $axis,
            " * (kernel_",
            $axis,
            " - 1) - 1)"
        )
    };
}

/// The condition that it fits there.
macro_rules! fits {
    ($axis:literal) => {
        (
            concat!("0 <= ", room!($axis)),
            concat!(
                "a window of {dilation_",
                $axis,
                " * (kernel_",
                $axis,
                " - 1) + 1} does not fit a ",
                $axis,
                " of {",
                $axis,
                "} and its padding"
            ),
        )
    };
}

/// Lines of a formula that give `at_AXIS`, where a window's tap lies in x.
macro_rules! taps {
    ($($axis:literal),+) => {
        concat!($(
            "at_", $axis, " = @out_", $axis, " * stride_", $axis, " + @kernel_", $axis, " * dilation_", $axis,
            " - padding_", $axis, "\n",
        )+)
    };
}

/// Each axis with a prefix, as further arguments.
macro_rules! each {
    ($prefix:literal; $($axis:literal),+) => { concat!($(", ", $prefix, $axis),+) };
}

pub(super) use {along, each, fits, padding, room, taps, tensor};

pub(super) const IMAGES: &str = tensor!("x[batch, channels", ""; "height", "width");

impl Template {
    pub(super) fn stride_and_padding(self, stride: u32, padding: u32) -> Self {
        self.attribute("stride", stride).attribute("padding", padding)
    }
}

/// The axes of an image of this rank and width, whose others are short.
pub(super) fn image(suite: Suite, rank: usize, width: usize) -> Vec<usize> {
    let short = if suite == Suite::Normal { [4, 8] } else { [5, 7] };
    [&short[3 - rank..], &[width]].concat()
}
