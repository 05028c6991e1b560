//! Text with too few digits.

use crate::*;

fn verdict(text: &str, of: Dtype) -> Option<String> {
    read("a.txt", text, &dtype(of)).coarse.map(|coarse| coarse.to_string())
}

/// Values of many sizes, with every bit in use.
fn values() -> impl Iterator<Item = f64> {
    (1..400).map(|step| f64::from(step).sin() * 4_f64.powi(step % 7 - 2))
}

fn printed(print: impl Fn(f64) -> String) -> String {
    values().map(print).collect::<Vec<_>>().join("\n")
}

/// `%g`, which drops zeros at the end.
fn general(value: f64, digits: usize) -> String {
    format!("{value:.*e}", digits - 1).parse::<f64>().unwrap().to_string()
}

fn single(value: f64) -> f64 {
    (value as f32).into()
}

#[test]
fn formats_that_lose_bits_are_named() {
    use Dtype::{Float32, Float64};
    for (text, of, phrase) in [
        (printed(|x| format!("{x:.6}")), Float32, "6 decimals"),
        (printed(|x| format!("{x:.2}")), Float32, "2 decimals"),
        (printed(|x| format!("{x:.4e}")), Float32, "5 significant digits"),
        (printed(|x| general(x, 6)), Float32, "6 significant digits"),
        (printed(|x| general(single(x), 8)), Float32, "8 significant digits"),
        (printed(|x| general(x, 9)), Float64, "9 significant digits"),
        (printed(|x| format!("{x:.15e}")), Float64, "16 significant digits"),
        ("1.500000 0.100000 nan".to_owned(), Float32, "6 decimals"),
        ("1.5 -0 nan inf 1.4013e-45 0.1".to_owned(), Float32, "6 significant digits"),
        ("3.14159".to_owned(), Float32, "6 significant digits"),
        ("[0.84147098 0.90929743 0.04112001 0.5]".to_owned(), Float64, "8 decimals"),
    ] {
        assert_eq!(verdict(&text, of).as_deref(), Some(phrase));
    }
}

#[test]
fn text_that_round_trips_is_not_coarse() {
    use Dtype::{Float16, Float32, Float64};
    for (text, of) in [
        (printed(|x| format!("{:?}", x as f32)), Float32),
        (printed(|x| format!("{:?}", single(x))), Float32),
        (printed(|x| general(single(x), 9)), Float32),
        (printed(|x| format!("{:.8e}", single(x))), Float32),
        (printed(|x| format!("{x:?}")), Float64),
        (printed(|x| format!("{x:.18e}")), Float64),
        (printed(|x| general(x, 6)), Float16),
        ("1.500000 -0.000000 0.250000".to_owned(), Float64),
        ("0.1 0.2 0.3 1e-45 1024.5".to_owned(), Float32),
        ("0.12345678 ".repeat(100), Float32),
    ] {
        assert_eq!(verdict(&text, of), None, "{:.40}", text);
    }
}

#[test]
fn the_resolution_is_half_the_last_printed_place() {
    let resolution = |text, value: f32| {
        read("a.txt", text, &dtype(Dtype::Float32)).coarse.unwrap().resolution(value.into())
    };
    for (text, value, expected) in [
        ("0.100000", 1000.0, 5e-7),
        ("0.100000", 0.0, 5e-7),
        ("3.14159", -314.0, 5e-4),
        ("3.14159", 0.01, 5e-8),
        ("3.14159", 0.0, 0.0),
        ("3.14159", f32::INFINITY, 0.0),
    ] {
        assert!((resolution(text, value) - expected).abs() <= expected * 1e-12, "{text} {value}");
    }
}
