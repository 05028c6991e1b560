//! A pandas Series, whose header and index look like numbers.

use crate::*;

const VALUES: [f32; 3] = [1.5, 2.0, -3.25];

/// What `Series.to_csv` writes, with and without an index, a header and names.
const SERIES: &[&str] = &[
    ",0\n0,1.5\n1,2.0\n2,-3.25\n",
    ",layer 1/out\n0,1.5\n1,2.0\n2,-3.25\n",
    ",3\n0,1.5\n1,2.0\n2,-3.25\n",
    "i,0\n0,1.5\n1,2.0\n2,-3.25\n",
    "i,y\n0,1.5\n1,2.0\n2,-3.25\n",
    "\t0\n0\t1.5\n1\t2.0\n2\t-3.25\n",
    "0,1.5\n1,2.0\n2,-3.25\n",
    "0\n1.5\n2.0\n-3.25\n",
    "y\n1.5\n2.0\n-3.25\n",
    "layer 1/out\n1.5\n2.0\n-3.25\n",
    "1.5\n2.0\n-3.25\n",
];

/// The outcome and the count of elements.
fn compared(reference: (&str, Vec<u8>), name: &str, text: &str) -> Option<(Outcome, u64)> {
    let set = |check: &mut FileCheck| check.dtype = Some(Dtype::Float32);
    let result = check_with(&[reference, (name, text.into())], set).ok()?;
    Some((result.outcome(), result.tensors()[0].verdict().total_floats?))
}

#[test]
fn every_form_of_a_series_has_its_values_and_no_more() {
    for text in SERIES {
        let same = Some((Outcome::Identical, 3));
        assert_eq!(compared(("r.npy", npy(&VALUES)), "c.csv", text), same, "{text}");
        assert_eq!(compared(("r.npy", npy(&VALUES)), "c.txt", text), same, "{text}");
        for other in SERIES {
            assert_eq!(compared(("r.csv", (*other).into()), "c.csv", text), same, "{other}{text}");
        }
        let wrong = compared(("r.npy", npy(&VALUES)), "c.csv", &text.replace("1.5", "9.5"));
        assert_eq!(wrong, Some((Outcome::Failed, 3)), "{text}");
    }
    let whole = compared(("r.npy", npy(&[0.0, 5.0])), "c.csv", "0\n0\n5\n");
    assert_eq!(whole, Some((Outcome::Identical, 2)));
}

#[test]
fn a_zero_or_a_count_is_data_where_the_other_file_has_it_too() {
    let first_zero = |first| compared(("r.npy", npy(&[first, 1.5, 2.5])), "c.csv", "0\n1.5\n2.5\n");
    assert_eq!(first_zero(0.0), Some((Outcome::Identical, 3)));
    assert_eq!(first_zero(7.0), Some((Outcome::Failed, 3)));
    let from_one = compared(("r.csv", "0,1.5\n1,2.5\n".into()), "c.csv", "1,1.5\n2,2.5\n");
    assert_eq!(from_one, Some((Outcome::Failed, 4)));
    assert_eq!(compared(("r.npy", npy(&[1.5, 2.5])), "c.csv", "7\n1.5\n2.5\n"), None);
    assert_eq!(compared(("r.npy", npy(&[1.0, 3.0])), "c.txt", "0\n1\n3\n"), None);
}
