//! Formulas on words and on 64-bit integers give what Rust's own operators give.

use congruence_numerics::{Declaration, Dtype, Op, Registry};
use itertools::iproduct;

use crate::{given, integers, stored};

const VALUES: [i64; 14] = [
    0,
    1,
    -1,
    31,
    32,
    33,
    63,
    0xffff_ffff,
    0x8000_0000,
    1 << 32,
    i64::MIN,
    i64::MAX,
    0x1234_5678_9abc_def0,
    -0x0fed_cba9_8765_4321,
];

fn declared(dtype: Dtype, formula: &str) -> Result<Op, String> {
    let tensors = |names: &[&str]| names.iter().map(|name| format!("{name}[n]: {dtype}")).collect();
    let (name, formula) = ("mine".to_owned(), Some(formula.to_owned()));
    let declaration = Declaration {
        name,
        inputs: tensors(&["a", "b"]),
        outputs: tensors(&["out"]),
        formula,
        ..Declaration::default()
    };
    Registry::default().declare(declaration).map_err(|it| it.to_string())
}

macro_rules! same {
    ($dtype:expr, $rust:ty) => {
        let operators: [(&str, fn($rust, $rust) -> $rust); 12] = [
            ("a + b", <$rust>::wrapping_add),
            ("a - b", <$rust>::wrapping_sub),
            ("-a * b", |a, b| a.wrapping_neg().wrapping_mul(b)),
            ("a & b | xor(a, 5) << 1", |a, b| a & b | (a ^ 5) << 1),
            ("a << b", |a, b| a.wrapping_shl(b as u32)),
            ("a >> b", |a, b| a.wrapping_shr(b as u32)),
            ("(a < b) + 2 * (a >= b) + 4 * (a == b) + 8 * (a > 0)", |a, b| {
                [a < b, a >= b, a == b, a > 0]
                    .into_iter()
                    .rfold(0, |all, it| 2 * all + <$rust>::from(it))
            }),
            ("max(a, b) - min(a, b)", |a, b| a.max(b).wrapping_sub(a.min(b))),
            ("choose(int32(a & 3), a, b, 7)", |a, b| [a, b, 7, 7][(a & 3) as usize]),
            ("a * 0x9e3779b1 + int32(b)", |a, b| {
                a.wrapping_mul(0x9e37_79b1_u32 as $rust).wrapping_add(b as i32 as $rust)
            }),
            ("var x = a; var y = b; x = x + y; y = x - y; x * y", |a, b| {
                a.wrapping_add(b).wrapping_mul(a)
            }),
            ("a + b + (0xffffffff + 0x2 << 31)", |a, b| a.wrapping_add(b).wrapping_add(1 << 31)),
        ];
        operators.into_iter().for_each(|(formula, due)| {
            agrees($dtype, formula, |a, b| due(a as $rust, b as $rust) as i64)
        });
    };
}

fn agrees(dtype: Dtype, formula: &str, due: impl Fn(i64, i64) -> i64) {
    let each = |function: &dyn Fn(i64, i64) -> i64| {
        integers(dtype, &[196], iproduct!(VALUES, VALUES).map(|(a, b)| function(a, b)))
    };
    let call = stored(
        declared(dtype, formula).unwrap(),
        [("a", each(&|a, _| a)), ("b", each(&|_, b| b))],
        &given(""),
    );
    assert_eq!(call.reference(), each(&due), "{dtype}: {formula}");
}

#[test]
fn each_operator_wraps_as_rusts_does() {
    same!(Dtype::Uint32, u32);
    same!(Dtype::Uint64, u64);
    same!(Dtype::Int64, i64);
    agrees(Dtype::Uint64, "rotl(a, b)", |a, b| a.rotate_left(b as u32));
    agrees(Dtype::Uint32, "rotr(a, b)", |a, b| (a as u32).rotate_right(b as u32).into());
    let divided = |a: u32, b| a.checked_div(b).map_or(0, |it| it + a % b);
    agrees(Dtype::Uint32, "a // b + a % b", |a, b| divided(a as u32, b as u32).into());
}

#[test]
fn what_would_lose_bits_is_refused() {
    for (dtype, formula, why) in [
        (Dtype::Uint32, "a ^ b", "`xor(a, b)`"),
        (Dtype::Uint32, "uint64(a) * b", "may not fit here"),
        (Dtype::Int64, "a // b", "64-bit integers are not divided"),
        (Dtype::Float32, "a & b", "only integers have bits"),
        (Dtype::Uint64, "a + b + 0x10000000000000000", "is not a number"),
    ] {
        let found = declared(dtype, formula).unwrap_err();
        assert!(found.contains(why), "{found}");
    }
}
