//! Text and CSV.

use crate::*;

const GRID: &str = "[2, 3] [1.5, 2.0, 3.0, 4.0, 5.0, -6.5]";

fn floats(text: impl AsRef<[u8]>) -> Loaded {
    read("a.csv", text, &dtype(Dtype::Float32))
}

#[track_caller]
fn bits(word: &str, of: Dtype) -> u64 {
    read("a.txt", word, &dtype(of)).tensor.bits(0)
}

#[test]
fn layouts_of_one_table_read_alike() {
    for text in [
        "# made by savetxt\n1.5e+00 2.0e+00 3.0e+00\n4.0e+00 5.0e+00 -6.5e+00\n",
        "1.5,2,3\r\n\r\n4,5,-6.5",
        "1.5; 2; 3\r4; 5; -6.5\r",
        "1.5\t2\t3\n4\t5\t-6.5\n",
        "\u{feff}\"1.5\",\"2\",\"3\"\n\"4\",\"5\",\"-6.5\"\n",
        "  +1.5   2.  3 # a remark, with commas\n  4  .5e1  −6.5\n",
        "0x1.8p+0 0x1p+1 0X1.8P+1\n0x1p2 0x1.4000000000000p+2 -0x1.ap+2\n",
        "[[ 1.5  2.   3. ]\n [ 4.   5.\n  -6.5]]\n",
        "[1.5, 2, 3]\n[4, 5, -6.5]\n",
        "tensor([[ 1.5000,  2.0000,  3.0000],\n [ 4.0000,  5.0000, -6.5000]], device='cuda:0')\n",
    ] {
        let loaded = floats(text);
        assert_eq!((shown(&loaded).as_str(), &loaded.notes[..]), (GRID, &[][..]), "{text}");
    }
    let utf16 = "\u{feff}1.5 2 3\r\n4 5 -6.5\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    assert_eq!(shown(&floats(utf16.collect::<Vec<_>>())), GRID);
}

#[test]
fn a_header_or_an_empty_column_is_dropped_only_with_a_note() {
    for (text, phrase) in [
        ("1.5,2,3,\n4,5,-6.5,\n", "separator at the edge"),
        ("\t1.5\t2\t3\t\n\t4\t5\t-6.5\t\n", "separator at the edge"),
        ("a,b,c\n1.5,2,3\n4,5,-6.5\n", "`a,b,c` on line 1"),
        ("0,1,2\n1.5,2.0,3.0\n4.0,5.0,-6.5\n", "pandas' header"),
        (",0,1,2\n0,1.5,2.0,3.0\n1,4.0,5.0,-6.5\n", "an index column"),
        ("\tx\ty\tz\n0\t1.5\t2.0\t3.0\n1\t4.0\t5.0\t-6.5\n", "an index column"),
    ] {
        assert_eq!(shown(&floats(text)), GRID, "{text}");
        noted(&floats(text), phrase);
    }
}

#[test]
fn what_may_be_a_label_is_kept_with_a_note() {
    for (text, count, phrase) in [
        ("0,1,2\n3,4,5\n", 6, "read as data"),
        ("0\n1.5\n2\n", 3, "read as data"),
        ("0,1.5\n1,2\n", 4, "counts the rows"),
        ("1,5\n-2,25\n", 4, "decimal comma"),
    ] {
        assert_eq!(floats(text).tensor.len(), count, "{text}");
        noted(&floats(text), phrase);
    }
    assert_eq!(floats("nan,inf\n1,2\n").tensor.len(), 4);
}

#[test]
fn what_cannot_be_read_is_refused_with_its_line() {
    for (text, phrase) in [
        ("1 2 3\n\n4 5\n", "2 on line 3, but 3 on line 1"),
        ("1;2\r\n1,5;2,5\r\n", "`1,5` on line 2"),
        ("1,5 2,5\n", "decimal comma"),
        ("1,,3\n", "empty field on line 1"),
        ("1,2,3\n4,5,\n", "empty field on line 2"),
        ("1,2,\n4,5,6\n", "unequal length"),
        (",1\n2,3\n", "empty field on line 1"),
        ("1\n#N/A\n3\n", "`#N/A` on line 2"),
        ("NA\n1\n", "`NA` on line 1"),
        ("1.5x\n1\n", "`1.5x` on line 1"),
        ("1,2\nx,y\n", "`x` on line 2"),
        ("results\n1 2\n", "does not name its 2 columns"),
        (",a\n7,1.5\n", "`7` on line 2"),
        ("0x3f800000\n", "a float's bits"),
        ("[1. 2. ... 8. 9.]", "left out"),
        ("[[1 2]\n [3]]", "ragged or too deeply nested arrays on line 2"),
        ("[[1 2]\n [3 4]", "never closed"),
        ("# nothing\n", "no numbers"),
        ("1\n1e39\n", "`1e39` on line 2, at [1], which float32 cannot hold"),
    ] {
        refused("a.csv", text, &dtype(Dtype::Float32), phrase);
    }
    refused("a.txt", "1", &Hints::default(), "add --dtype");
}

#[test]
fn a_decimal_is_rounded_once() {
    // Each lies a hair from a tie, on which a detour through f64 would land.
    assert_eq!(bits("1.00000005960464477539062500001", Dtype::Float32), 0x3f80_0001);
    assert_eq!(bits("1.00048828125000000000000001", Dtype::Float16), 0x3c01);
    assert_eq!(bits("1.00048828125", Dtype::Float16), 0x3c00);
    assert_eq!(bits("-1.01171874999999999999999999", Dtype::Bfloat16), 0xbf81);
    assert_eq!(bits("1.01171875", Dtype::Bfloat16), 0x3f82);
    assert_eq!(bits("65519.99999999999999999999", Dtype::Float16), 0x7bff);
    assert_eq!(bits("0x0.0000000000001p-1022", Dtype::Float64), 1);
    assert_eq!(bits("-0", Dtype::Float8E4m3), 0x80);
    for word in ["inf", "500"] {
        refused("a.txt", word, &dtype(Dtype::Float8E4m3), "cannot hold");
    }
}

#[test]
fn every_spelling_of_nan_and_infinity_keeps_its_sign() {
    for (words, expected) in [
        ("nan NaN +NAN nan(snan) 1.#QNAN0", 0x7fc0_0000),
        ("-nan -nan(ind) -1.#IND00", 0xffc0_0000),
        ("inf Infinity +INF 1.#INF 1.#INF00e+000", 0x7f80_0000),
        ("-inf -Infinity -1.#INF00", 0xff80_0000),
    ] {
        for word in words.split(' ') {
            assert_eq!(bits(word, Dtype::Float32), expected, "{word}");
        }
    }
}

#[test]
fn integers_are_exact_or_refused() {
    assert_eq!(bits("9007199254740993", Dtype::Int64), (1 << 53) + 1);
    assert_eq!(bits("1.8446744073709551615e19", Dtype::Uint64), u64::MAX);
    assert_eq!(bits("3.000000000000000000e+00", Dtype::Int32), 3);
    assert_eq!(bits("0xEF46DB3751D8E999", Dtype::Uint64), 0xef46_db37_51d8_e999);
    assert_eq!(bits("-128.0", Dtype::Int8), 0x80);
    assert_eq!(read("a.txt", "True false 1 0", &dtype(Dtype::Bool)).tensor.bytes(), [1, 0, 1, 0]);
    for word in ["128", "-129", "1.5", "1.00000000000000000000001", "1e99", "nan", "inf", "true"] {
        refused("a.txt", format!("0\n{word}"), &dtype(Dtype::Int8), "on line 2");
    }
    refused("a.txt", "2", &dtype(Dtype::Bool), "cannot hold");
}

#[test]
fn a_shape_is_taken_only_where_printing_could_have_lost_it() {
    let shape = |text, hint: &[usize]| read("a.txt", text, &shaped(hint)).tensor.shape().to_vec();
    assert_eq!(shape("1 2 3 4 5 6", &[3, 2]), [3, 2]);
    assert_eq!(shape("1\n2\n3\n4\n5\n6", &[2, 3]), [2, 3]);
    assert_eq!(shape("1 2 3\n4 5 6", &[2, 1, 3]), [2, 1, 3]);
    assert_eq!(shape("1 2 3\n4 5 6", &[3, 2]), [2, 3]);
    assert_eq!(shape("1 2 3", &[2, 2]), [3]);
    assert_eq!(shape("1", &[]), [0; 0]);
    noted(&read("a.txt", "1 2", &shaped(&[2, 1])), "is laid out as [2], and is read as [2, 1]");
}
