//! Ops on images and volumes, against results that are worked out by hand or by brute force.

use congruence_numerics::{Call, Check, Dtype, Library, Tensor};
use congruence_schema::Confidence::Proven;
use congruence_schema::Suite::Normal;
use itertools::{Itertools, iproduct};

use crate::{
    check, drawn, first, given, integers, normal, op, passes, reference, refusal, stored, tensor,
};

fn of<const N: usize>(name: &str, inputs: [Tensor; N], attributes: &str) -> Call {
    let mut names = op(name).signature().inputs.iter().map(|it| it.name);
    stored(op(name), inputs.map(|it| (names.next().unwrap(), it)), &given(attributes))
}

/// Rows of digits.
fn drawing(rows: &str) -> Tensor {
    let digits =
        rows.bytes().filter(u8::is_ascii_digit).map(|it| i64::from(it - b'0')).collect_vec();
    let height = rows.split(' ').count();
    integers(Dtype::Uint8, &[height, digits.len() / height], digits)
}

/// The reference, which must be inside its own bound.
fn result(call: &Call) -> Vec<f32> {
    assert!(passes(call, &call.reference()), "{}", call.op());
    reference(call)
}

#[test]
fn each_edge_rule_reads_what_scipy_reads() {
    let weights = [tensor(&[1], [1.0]), tensor(&[5], [100.0, 10.0, 0.0, 0.0, 0.0])];
    let two_before = |mode| {
        let inputs = [drawing("1234"), weights[0].clone(), weights[1].clone()];
        result(&of("separable2d", inputs, &format!("mode={mode}")))[0] / 10.0
    };
    assert_eq!(
        ["reflect", "constant", "nearest", "wrap", "mirror"].map(two_before),
        [21., 0., 11., 34., 32.]
    );
}

#[test]
fn a_dilation_turns_its_footprint_about_and_an_even_median_is_the_higher() {
    let (point, hook) = (drawing("000 010 000"), drawing("110 010 000"));
    for name in ["grey_dilation", "binary_dilation"] {
        assert_eq!(
            result(&of(name, [point.clone(), hook.clone()], "")),
            Vec::from_iter(hook.values().map(|it| it as f32))
        );
    }
    for name in ["grey_erosion", "binary_erosion"] {
        assert_eq!(
            result(&of(
                name,
                [hook.clone(), hook.clone()],
                if name == "grey_erosion" { "mode=constant" } else { "" }
            )),
            [0., 0., 0., 0., 1., 0., 0., 0., 0.]
        );
    }
    let median = of("median_filter", [drawing("19 35")], "size=2");
    assert_eq!(result(&median), [1., 9., 3., 5.]);
    // Two images of integers that agree are still held to truth.
    assert!(!check(&median, &drawing("11 13"), &drawing("11 13")).agrees());
}

#[test]
fn the_distance_transform_is_the_least_over_every_zero() {
    let sides = [5, 13, 17];
    let x =
        integers(Dtype::Uint8, &sides, normal(&sides, 3).values().map(|it| i64::from(it < 2.3)));
    let places = iproduct!(0..5, 0..13, 0..17)
        .map(|(z, y, x)| [2.5 * f64::from(z), f64::from(y), 0.75 * f64::from(x)])
        .collect_vec();
    let call = of("distance_transform", [x.clone()], "spacing_depth=2.5 spacing_width=0.75");
    for ((place, truth), found) in
        places.iter().zip(call.truth(Library::Standard)).zip(reference(&call))
    {
        let zeros = places.iter().zip(x.values()).filter(|it| it.1 == 0.0);
        let least = zeros
            .map(|(other, _)| (0..3).map(|axis| (other[axis] - place[axis]).powi(2)).sum::<f64>())
            .fold(1e9, f64::min);
        assert_eq!([truth.value as f32, found], [least.sqrt() as f32; 2]);
    }
    let far = call.reference().values().position_max_by(f64::total_cmp).unwrap();
    let mut wrong = call.reference();
    wrong.as_f32_mut().unwrap()[far] *= 1.0001;
    let checked = check(&call, &call.reference(), &wrong);
    assert!(!checked.agrees());
    let in_voxels = of("distance_transform", [x], "").reference();
    assert!(
        check(&call, &call.reference(), &in_voxels)
            .to_string()
            .contains("spacing_depth, spacing_width at their defaults")
    );

    let slices = checked.verdict().excerpt.as_ref().unwrap().slices.as_ref().unwrap();
    assert_eq!(
        (&slices.index, slices.planes.iter().map(|it| it.size).collect_vec()),
        (&checked.verdict().worst[0].index, vec![[13, 17], [5, 17], [5, 13]])
    );
    for plane in &slices.planes {
        let at = slices.index[plane.axes[0]] * plane.size[1] + slices.index[plane.axes[1]];
        assert_eq!(
            (plane.residual.trim_matches('0'), plane.residual.find('v'), &plane.stock[at..=at]),
            ("v", Some(at), "v")
        );
    }
}

#[test]
fn surface_distances_have_both_libraries_conventions() {
    // From a they are 0, 1, 2, 3 and 4, and from b only 0.
    let masks = || [drawing("11111 00000"), drawing("10000 00000")];
    let measured = |name, attributes| result(&of(name, masks(), attributes))[0];
    let hausdorff =
        ["", "percentile=50", "percentile=50 pooled=true", "percentile=87.5 spacing_width=2"];
    assert_eq!(hausdorff.map(|it| measured("hausdorff_distance", it)), [4.0, 2.0, 1.5, 7.0]);
    assert_eq!(
        ["", "pooled=false"].map(|it| measured("mean_surface_distance", it)),
        [10.0 / 6.0, 1.0]
    );
    let call = of("hausdorff_distance", masks(), "percentile=50");
    let checked = check(&call, &call.reference(), &tensor(&[], [1.5]));
    assert!(!checked.agrees() && checked.to_string().contains("pooled = true"), "{checked}");
    // The middle of a square is no part of its surface.
    assert_eq!(
        result(&of("hausdorff_distance", [drawing("111 111 111"), drawing("111 101 111")], "")),
        [0.0]
    );
}

#[test]
fn each_label_has_its_overlap_statistics_and_box() {
    let (labels, other) = (drawing("1103 0133"), drawing("1000 0033"));
    let dice = of("dice", [labels.clone(), other.cast(Dtype::Float64)], "");
    assert_eq!(result(&dice), [0.5, 1.0, 0.8]);
    assert!(
        passes(&dice, &tensor(&[3], [0.5, f32::NAN, 0.8]))
            && !passes(&dice, &tensor(&[3], [0.5001, 1.0, 0.8]))
    );
    assert_eq!(
        result(&of("label_boxes", [labels.clone()], "")),
        [0., 0., 2., 2., 0., 0., 0., 0., 0., 2., 2., 4.]
    );
    let statistics = of("label_statistics", [drawing("2598 9888"), labels], "");
    let of_first = |output| result(&statistics.clone().for_output(output).unwrap())[0];
    assert_eq!(
        ["mean", "variance", "minimum", "maximum", "count"].map(of_first),
        [5., 6., 2., 8., 3.]
    );
}

#[test]
fn components_may_have_any_labels_but_that_of_the_background() {
    let call = of("label_components", [drawing("101 101 010")], "");
    assert_eq!(result(&call), [1., 0., 2., 1., 0., 2., 0., 3., 0.]);
    assert_eq!(
        first(&check(&call, &call.reference().reshaped(&[3, 3]).unwrap(), &drawing("709 709 010"))),
        ("tie", Proven)
    );
    let is_right = |rows| passes(&call, &drawing(rows).reshaped(&[1, 3, 3]).unwrap());
    assert_eq!(
        ["201 201 030", "101 101 030", "102 102 000", "213 213 141"].map(is_right),
        [true, false, false, false]
    );
    let merged = check(&call, &drawing("102 102 030"), &drawing("101 101 030")).to_string();
    assert!(
        merged.contains("the label 1 to both [0, 0] and [0, 2], which are not connected"),
        "{merged}"
    );
    assert_eq!(
        result(&of("label_components", [drawing("101 101 010")], "connectivity=2")),
        [1., 0., 1., 1., 0., 1., 0., 1., 0.]
    );
}

#[test]
fn an_affine_map_leads_from_the_output_to_the_input() {
    let (x, shift) = (drawing("048"), || tensor(&[3, 3], [1., 0., 0., 0., 1., 0.25, 0., 0., 1.]));
    let moved = |attributes| result(&of("affine_transform", [x.clone(), shift()], attributes));
    assert_eq!(
        ["cval=-4", "mode=nearest", "mode=grid-constant", "order=0 mode=nearest"].map(moved),
        [[1., 5., -4.], [1., 5., 8.], [1., 5., 6.], [0., 4., 8.]]
    );
    // No rounding puts the last voxel of an identity outside.
    let same = of("affine_transform", [x, tensor(&[2, 3], [1., 0., 0., 0., 1., 0.])], "");
    assert!(!passes(&same, &tensor(&[1, 3], [0., 4., 0.])));
}

#[test]
fn a_region_of_a_ramp_has_the_value_at_each_bins_centre() {
    let ramp = tensor(&[1, 1, 8, 8], (0..64).map(|at| at as f32));
    let pooled = |attributes| {
        result(&of("roi_align", [ramp.clone(), tensor(&[1, 5], [0., 2., 4., 10., 8.])], attributes))
    };
    assert_eq!(pooled("output_size=1,2 spatial_scale=0.5"), [26., 28.]);
    assert_eq!(pooled("output_size=1,2 spatial_scale=0.5 aligned=true"), [21.5, 23.5]);
}

#[test]
fn a_histogram_holds_its_top_edge_and_gives_the_information_in_nats() {
    let call = of(
        "joint_histogram",
        [tensor(&[5], [0., 0.5, 1., 1.5, f32::NAN]), tensor(&[5], [0., 1., 0.75, 0., 0.])],
        "bins=2",
    );
    assert_eq!(result(&call), [1., 0., 0., 2.]);
    // NumPy gives its counts as floats.
    assert!(
        passes(&call, &call.reference().cast(Dtype::Float64)) && !passes(&call, &drawing("11 01"))
    );
    let information = |counts, attributes| {
        of("mutual_information", [drawing(counts)], attributes).truth(Library::Standard)[0].value
    };
    let found = [
        information("30 03", ""),
        information("12 24", ""),
        information("30 03", "normalized=true"),
    ];
    assert!(
        found.iter().zip([2_f64.ln(), 0.0, 2.0]).all(|(a, b)| (a - b).abs() < 1e-12),
        "{found:?}"
    );
}

#[test]
fn a_cell_with_one_corner_set_has_its_bit_and_three_vertices() {
    // Bourke's corner 2 is the one across the first slice.
    let x = || [tensor(&[2, 2, 2], [3., 3., 3., -1., 3., 3., 3., 1.])];
    assert_eq!(
        ["", "above=true"].map(|it| result(&of("marching_cubes_cases", x(), it))),
        [[4.0], [251.0]]
    );
    assert_eq!(
        result(&of("marching_cubes_vertices", x(), "spacing_width=2")),
        [0., 0.75, 2., 0., 1., 1.5, 0.5, 1., 2.]
    );
}

#[test]
fn vertices_may_come_in_any_order_but_each_once() {
    let call = drawn("marching_cubes_vertices", Normal);
    let all =
        reference(&call).chunks(3).filter(|it| it[0] >= 0.0).map(<[f32]>::to_vec).collect_vec();
    let list = |all: &[Vec<f32>]| tensor(&[all.len(), 3], all.concat());
    let mut backward = all.iter().rev().cloned().collect_vec();
    for dtype in [Dtype::Float32, Dtype::Bfloat16] {
        assert_eq!(
            first(&check(&call, &list(&all), &list(&backward).cast(dtype))),
            ("tie", Proven)
        );
    }
    assert!(!passes(&call, &list(&backward[1..])));
    let oracle = list(&backward);
    backward[7] = backward[8].clone();
    assert!(!check(&call, &oracle, &list(&backward)).agrees());
    backward[7] = all[all.len() - 8].iter().map(|it| it + 1e-4).collect();
    assert!(!check(&call, &oracle, &list(&backward)).agrees());
}

#[test]
fn suppression_is_greedy_and_equal_scores_are_a_tie() {
    // Each box has an IoU of 1/3 with the next.
    let boxes = || tensor(&[3, 4], [0., 0., 2., 1., 1., 0., 3., 1., 2., 0., 4., 1.]);
    let kept = |all: &[i64]| integers(Dtype::Int64, &[all.len()], all.to_vec());
    let call = of("nms", [boxes(), tensor(&[3], [0.9, 0.8, 0.7])], "iou_threshold=0.3");
    assert_eq!(result(&call), [0., 2., -1.]);
    assert_eq!(
        [&[0, 2][..], &[0], &[2, 0], &[0, 2, 1], &[1]].map(|it| passes(&call, &kept(it))),
        [true, false, false, false, false]
    );
    assert!(
        check(&call, &kept(&[0, 2]), &kept(&[0, 1]))
            .to_string()
            .contains("keeps box 1 after box 0, and their IoU is 0.333")
    );
    let tied = of("nms", [boxes(), tensor(&[3], [0.9, 0.9, 0.7])], "iou_threshold=0.3");
    assert_eq!(first(&check(&tied, &kept(&[0, 2]), &kept(&[1]))), ("tie", Proven));
    let counts = |call: Call| {
        [0, 1, 2, 3].map(|it| {
            passes(&call.clone().for_output("count").unwrap(), &integers(Dtype::Int32, &[], [it]))
        })
    };
    assert_eq!(counts(call), [false, false, true, false]);
    assert_eq!(counts(tied)[1..3], [true; 2]);
    let cube = |corner| tensor(&[1, 6], [corner, corner, corner, 2., 2., 2.]);
    assert_eq!(result(&of("box_iou3d", [cube(0.), cube(1.)], "")), [0.125]);
}

#[test]
fn data_that_an_op_cannot_take_is_refused_with_its_cause() {
    let cube = |value| tensor(&[2, 2, 2], [value; 8]);
    for (name, inputs, why) in [
        ("distance_transform", vec![drawing("11 11")], "x has no zero"),
        ("distance_transform", vec![tensor(&[1, 2, 2, 2], [0.0; 8])], "one image or one volume"),
        ("hausdorff_distance", vec![drawing("10 00"), drawing("00 00")], "mask 0 of b is empty"),
        (
            "median_filter",
            vec![drawing("12 34"), drawing("00 00")],
            "footprint has no element that is true",
        ),
        ("affine_transform", vec![cube(1.0), drawing("100 010")], "matrix must be [3, 4]"),
        ("dice", vec![cube(0.5), cube(1.0)], "a must hold labels"),
        ("marching_cubes_vertices", vec![cube(f32::NAN)], "x must be finite"),
        ("mutual_information", vec![drawing("00 00")], "histogram 0 is empty"),
        (
            "box_iou3d",
            vec![drawing("000111"), drawing("555111")],
            "box 0 of b must be its least corner",
        ),
    ] {
        let found = refusal(name, inputs);
        assert!(found.contains(why), "{found}");
    }
}

#[test]
fn a_separable_filter_may_take_its_axes_in_either_order() {
    let x =
        tensor(&[32, 32], normal(&[32, 32], 5).values().map(|it| (1_000.0 + it).round() as f32));
    let [edge, blur] = [[-1.0, 0.0, 1.0], [0.27, 0.45, 0.28]].map(|it| tensor(&[3], it));
    for dtype in [Dtype::Float32, Dtype::Float16] {
        let filter = |x: &Tensor, down: &Tensor, across: &Tensor| {
            of("separable2d", [x.clone(), down.clone(), across.clone()], "")
                .stored_as(dtype)
                .unwrap()
        };
        let (call, same) = (filter(&x, &edge, &blur), tensor(&[1], [1.0]));
        let blurred = filter(&x, &same, &blur).reference();
        let checked = check(&call, &call.reference(), &filter(&blurred, &edge, &same).reference());
        assert!(checked.agrees() && checked.verdict().diverged_count > Some(0), "{checked}");
    }
}

#[test]
fn a_mistake_that_both_sides_share_fails_in_any_dtype() {
    let is_passed = |call: &Call, output: Tensor| check(call, &output, &output).agrees();
    let wide = |value| Tensor::from_f64(&[1], vec![value]).unwrap();
    let dice = of("dice", [drawing("110"), drawing("100")], "");
    assert_eq!([2.0 / 3.0, 0.9].map(|it| is_passed(&dice, wide(it))), [true, false]);
    // The bound of f32 does not excuse two f64 results that are as far apart as f32 would leave them.
    assert!(!check(&dice, &wide(2.0 / 3.0), &wide((2.0_f32 / 3.0).into())).agrees());
    let nearest = of("affine_transform", [drawing("12 34"), drawing("100 010")], "order=0");
    assert_eq!(["12 34", "99 99"].map(|it| is_passed(&nearest, drawing(it))), [true, false]);
    let (labels, odd) =
        (of("label_components", [drawing("10")], ""), tensor(&[1, 2], [f32::NAN, 0.0]));
    assert!(Check::new(&odd, &odd).of(&labels).run().is_err());
}

#[test]
fn no_bound_is_wide_enough_for_a_plain_mistake() {
    let edges = of(
        "joint_histogram",
        [tensor(&[4], [0.1, 0.1, 0.7, 0.7]), tensor(&[4], [0.05; 4])],
        "bins=10",
    );
    let counts = |rows: [usize; 2]| {
        integers(
            Dtype::Int32,
            &[10, 10],
            (0..100).map(|at| 2 * i64::from(rows.map(|it| 10 * it).contains(&at))),
        )
    };
    assert_eq!([[0, 7], [1, 6], [0, 1]].map(|it| passes(&edges, &counts(it))), [true, true, false]);

    let at_the_threshold = tensor(&[2, 4], [0., 0., 200., 200., 0., 0., 200., 100.]);
    let call = of("nms", [at_the_threshold, tensor(&[2], [0.9, 0.8])], "iou_threshold=0.5");
    assert!(!passes(&call, &integers(Dtype::Int32, &[1], [0])));

    let sparse = integers(
        Dtype::Uint8,
        &[512, 512],
        normal(&[512, 512], 1).values().map(|it| i64::from(it < 2.0)),
    );
    let call = of("distance_transform", [sparse], "spacing_height=0.7 spacing_width=0.7");
    assert!(!passes(&call, &call.reference().cast(Dtype::Float16).cast(Dtype::Float32)));

    let counts =
        tensor(&[64, 64], normal(&[64, 64], 2).values().map(|it| (60.0 + 8.0 * it).round() as f32));
    let call = of("mutual_information", [counts], "");
    assert!(!passes(&call, &tensor(&[], [1.1 * result(&call)[0]])));
}

#[test]
fn kept_boxes_may_be_unsigned_and_must_be_as_many_as_their_count() {
    let boxes = tensor(&[3, 4], [0., 0., 10., 10., 0., 0., 10., 6., 0., 4., 10., 10.]);
    let call = of("nms", [boxes, tensor(&[3], [0.9; 3])], "iou_threshold=0.5");
    let kept = integers(Dtype::Uint16, &[2], [1, 2]);
    assert!(check(&call, &kept, &kept).agrees());
    let with_count = |count| {
        call.mismatch(&[
            integers(Dtype::Int32, &[3], [0, -1, -1]),
            integers(Dtype::Int32, &[], [count]),
        ])
    };
    assert_eq!([1, 2].map(|it| with_count(it).is_none()), [true, false]);
}

#[test]
fn a_distance_may_be_the_difference_of_two_places_in_millimetres() {
    let line = integers(Dtype::Uint8, &[1, 400], (0..400).map(|at| i64::from(at != 390)));
    let call = of("distance_transform", [line], "spacing_width=0.977");
    assert!(passes(
        &call,
        &tensor(&[1, 400], (0..400).map(|at| (at as f32 * 0.977 - 390.0 * 0.977).abs()))
    ));
}
