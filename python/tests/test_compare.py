"""`compare` on functions that the catalogue lacks, and on those that it has."""

import copy
import math
import shlex

import numpy as np
import pytest

from congruence import compare

torch = pytest.importorskip("torch")
functional = torch.nn.functional

DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


def draw(dtype, *shape, scale=1.0):
    return (scale * torch.randn(shape)).to(dtype)


def wide(x):
    return x.to(torch.promote_types(x.dtype, torch.float32))


def capped_attention(q, k, v):
    scores = 5 * torch.tanh(wide(q) @ wide(k).mT / 8 / 5)
    return (scores.softmax(-1) @ wide(v)).to(q.dtype)


def streaming(q, k, v, cap=5.0, keys=None):
    total = out = 0
    for some, values in zip(
        k[..., :keys, :].split(32, -2), v[..., :keys, :].split(32, -2), strict=True
    ):
        weights = torch.exp(cap * torch.tanh(wide(q) @ wide(some).mT * (0.125 / cap)))
        total, out = (
            total + weights.sum(-1, keepdim=True),
            out + wide(weights.to(q.dtype)) @ wide(values),
        )
    return (out / total).to(q.dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_another_algorithm_passes_and_its_faults_fail(dtype):
    inputs = [draw(dtype, 2, 128, 64) for _ in range(3)]
    assert compare(streaming, capped_attention, inputs, backward=True)
    for fault in ({"cap": 6.0}, {"keys": 127}):
        report = compare(lambda *x, fault=fault: streaming(*x, **fault), capped_attention, inputs)
        assert not report.agrees
        assert "The candidate is the wrong side" in str(report)


def gated_norm(x, gate, weight):
    h = wide(x) * functional.silu(wide(gate))
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-6) * weight).to(x.dtype)


@pytest.mark.parametrize("own", [slice(0, 8), slice(-8, None)])
def test_rows_that_share_most_terms_may_share_their_error(own):
    a, b = torch.randn(1, 1024).repeat(512, 1), draw(torch.float32, 1024, 128, scale=0.05)
    a[:, own] = draw(torch.float32, 512, 8, scale=0.3)

    def in_order(a, b):
        return sum(column[:, None] * row for column, row in zip(a.T, b, strict=True))

    options = {"recognise": False, "strides": False}
    assert compare(in_order, torch.matmul, [a, b], **options)
    for wrong in (lambda a, b: a @ b * 1.00005, lambda a, b: a @ b.half().float()):
        assert not compare(wrong, torch.matmul, [a, b], **options)


def test_a_direction_shows_below_one_rounding():
    inputs = [
        draw(torch.bfloat16, 256, 512),
        draw(torch.bfloat16, 256, 512),
        draw(torch.bfloat16, 512),
    ]

    def stepwise(x, gate, weight):
        return functional.rms_norm(x * functional.silu(gate), [512], eps=1e-6) * weight

    assert compare(stepwise, gated_norm, inputs)
    for factor in (0.997, 1.003, 1.005):
        report = compare(
            lambda x, gate, w, by=factor: gated_norm(x, gate, w.float() * by), gated_norm, inputs
        )
        assert (report.agrees, report.cause) == (False, "scale_or_offset")


def test_truth_is_f64_though_the_reference_casts_to_f32():
    def variance(x):
        x = x.float()
        return (x * x).mean(-1) - x.mean(-1) ** 2

    x = torch.randn(64, 256) + 300
    report = compare(lambda x: x.var(-1, correction=0), variance, [x])
    [cell] = report.cells
    due = (x.var(-1, correction=0) - x.double().var(-1, correction=0)).abs().mean().item()
    assert cell["mean_abs_err_ours"] == pytest.approx(due, rel=0.01)
    assert report.agrees
    assert "The reference is the wrong side" in str(report)


def test_a_reference_that_overflows_is_the_wrong_side():
    def length(x):
        return (x * x).sum(-1).sqrt()

    report = compare(
        lambda x: length(x.float()).half(), length, [draw(torch.float16, 32, 64, scale=200)]
    )
    assert report.agrees
    assert "The reference is the wrong side" in str(report)


@pytest.mark.parametrize(
    ("kernel", "reference", "shapes", "op", "cause"),
    [
        (
            lambda x: functional.gelu(x, approximate="tanh"),
            functional.gelu,
            [(4096,)],
            "gelu_erf",
            "wrong_variant",
        ),
        (
            lambda w, x: x[:, :-3] @ w[:, :-3].T,
            lambda w, x: x @ w.T,
            [(24, 99), (16, 99)],
            "matmul",
            "tail",
        ),
        (
            lambda x: functional.layer_norm(x, [64], eps=1e-5),
            lambda x: functional.layer_norm(x, [64], eps=3e-3),
            [(32, 64)],
            "layer_norm",
            "wrong_variant",
        ),
    ],
)
def test_a_catalogue_op_is_recognised_with_its_attributes(kernel, reference, shapes, op, cause):
    inputs = [torch.randn(shape) for shape in shapes]
    report = compare(kernel, reference, inputs)
    assert (report.agrees, report.cells[0]["op"], report.cause) == (False, op, cause)
    report = compare(kernel, reference, inputs, recognise=False)
    assert (report.agrees, report.cells[0]["op"]) == (False, None)


def test_a_function_that_is_only_near_an_op_is_not_taken_for_it():
    def near(x):
        return x * torch.sigmoid(1.00001 * x)

    assert compare(near, near, [torch.randn(2000)]).cells[0]["op"] is None


class WrongGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, a, b):
        context.save_for_backward(a, b)
        return a.sin() * b

    @staticmethod
    def backward(context, grad):
        a, b = context.saved_tensors
        return grad * a.cos() * b, grad * a


def test_each_gradient_is_a_cell_and_only_the_wrong_one_fails():
    inputs = [torch.randn(40, 50), torch.randn(40, 50)]
    assert compare(WrongGradient.apply, lambda a, b: a.sin() * b, inputs)
    report = compare(WrongGradient.apply, lambda a, b: a.sin() * b, inputs, backward=True)
    failed = {cell["kernel"]: cell["outcome"] == "failed" for cell in report.cells}
    assert failed == {"output": False, "grad of inputs[0]": False, "grad of inputs[1]": True}
    assert not any(it.requires_grad for it in inputs)
    assert not compare(
        lambda a, b: (a.sin() * b).detach(), lambda a, b: a.sin() * b, inputs, backward=True
    )


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_a_modules_parameters_have_gradients_too(dtype):
    layers = (
        torch.nn.Conv2d(3, 8, 3),
        torch.nn.GroupNorm(2, 8),
        torch.nn.GELU(),
        torch.nn.AvgPool2d(2),
    )
    reference = torch.nn.Sequential(*layers).to(dtype)
    kernel = copy.deepcopy(reference).to(memory_format=torch.channels_last)
    report = compare(kernel, reference, [draw(dtype, 4, 3, 12, 12)], backward=True)
    assert report.agrees, report
    assert "grad of 0.weight" in [cell["kernel"] for cell in report.cells]


def test_nested_outputs_integers_and_keywords():
    def reference(x, *, scale):
        return {"sum": [x.sum(-1) * scale], "best": x.argmax(-1), "count": (x > 0).sum().item()}

    inputs = {"x": torch.randn(50, 30), "scale": 0.3}
    assert compare(
        lambda x, scale: reference(x, scale=scale) | {"sum": [(x * scale).sum(-1)]},
        reference,
        inputs,
    )
    for wrong in (
        {"best": torch.zeros(50).long()},
        {"count": 0},
        {"sum": []},
        {"more": torch.ones(1)},
    ):
        assert not compare(
            lambda x, scale, wrong=wrong: reference(x, scale=scale) | wrong, reference, inputs
        )


def test_a_value_at_the_edge_of_a_step_may_go_either_way():
    def quantised(x):
        return (x / (x.abs().amax(-1, keepdim=True) / 127)).round().to(torch.int8)

    def by_reciprocal(x):
        return (x * (127 / x.abs().amax(-1, keepdim=True))).round().to(torch.int8)

    x = torch.randn(1024, 1024)
    assert not torch.equal(quantised(x), by_reciprocal(x))
    assert compare(by_reciprocal, quantised, [x], strides=False)
    assert not compare(
        lambda x: (x * (127 / x.abs().amax(-1, keepdim=True))).to(torch.int8), quantised, [x[:64]]
    )


def test_writes_through_views_and_complex_numbers_are_replayed():
    turns = torch.polar(torch.ones(32, 8), torch.randn(32, 8))

    def rotated(x):
        return (
            torch.view_as_real(torch.view_as_complex(x.float().contiguous().view(32, 8, 2)) * turns)
            .flatten(1)
            .to(x.dtype)
        )

    def by_parts(x, sign=1):
        out = torch.empty_like(x)
        out[:, 0::2] = x[:, 0::2] * turns.real - sign * x[:, 1::2] * turns.imag
        out[:, 1::2] = x[:, 0::2] * turns.imag
        out[:, 1::2] += x[:, 1::2] * turns.real
        return out

    for x in (draw(torch.float32, 32, 16), draw(torch.bfloat16, 32, 16)):
        for report in (compare(by_parts, rotated, [x]), compare(rotated, by_parts, [x])):
            assert report.agrees, report
            assert report.cells[0]["mean_abs_err_ours"] > 0
        assert not compare(lambda x: by_parts(x, -1), rotated, [x])


def test_a_changed_input_fails_unless_the_reference_changes_it_too():
    x = torch.randn(2000)
    before = x.clone()
    report = compare(torch.relu_, torch.relu, [x])
    assert not report.agrees
    assert "input_modified" in report.cells[0]["flags"]
    assert compare(lambda x: x.clamp_(min=0), torch.relu_, [x])
    assert not compare(torch.relu, torch.relu_, [x])
    assert torch.equal(x, before)


def test_nondeterminism_is_named():
    report = compare(
        lambda x: x[:, torch.randperm(512)].sum(-1), lambda x: x.sum(-1), [torch.randn(64, 512)]
    )
    assert (report.agrees, report.cause) == (True, "nondeterminism")


def test_dependence_on_the_batch_is_flagged_and_fails_if_it_is_wrong():
    x = torch.randn(64, 512)
    report = compare(
        lambda x: x.sum(1) if len(x) > 1 else x.sum(1) * (1 + 2**-23), lambda x: x.sum(1), [x]
    )
    assert report.agrees
    assert "batch_dependent" in report.cells[0]["flags"]
    report = compare(lambda x: x.sum(1) * (len(x) / 64), lambda x: x.sum(1), [x])
    assert "the first row by itself" in str(report)
    assert not report.agrees
    assert "batch_dependent" not in compare(*[lambda x: x - x.mean(0)] * 2, [x]).cells[0]["flags"]


def test_a_kernel_that_ignores_strides_fails_and_one_that_refuses_them_does_not():
    def flat(x):
        return x.as_strided(x.shape, (x.shape[1], 1)).exp()

    def careful(x):
        assert x.is_contiguous()
        return flat(x)

    x = torch.randn(30, 40)
    assert "not contiguous" in str(report := compare(flat, torch.exp, [x]))
    assert not report.agrees
    assert compare(flat, torch.exp, [x], strides=False)
    assert compare(careful, torch.exp, [x])


def test_a_random_function_has_no_truth():
    x = torch.randn(2000)
    report = compare(
        lambda x: x * (torch.rand(2000) > 0.5) * 2, lambda x: functional.dropout(x, 0.5), [x]
    )
    assert not report.agrees
    assert "no truth" in str(report)
    assert "no truth" in str(report := compare(functional.dropout, functional.dropout, [x]))
    assert report.agrees


def test_a_reference_that_leaves_pytorch_has_no_truth_and_is_still_compared():
    def reference(x):
        return torch.from_numpy(np.tanh(x.numpy())) * 2

    assert "no truth" in str(
        report := compare(lambda x: 2 * x.tanh(), reference, [torch.randn(2000)])
    )
    assert report.agrees
    assert not compare(lambda x: 2.01 * x.tanh(), reference, [torch.randn(2000)])


def rows(rows=8, cols=64):
    return [torch.randn(rows, cols)]


def test_a_failure_at_a_ragged_size_is_shrunk_and_saved(tmp_path, command):
    def by_sixteens(x):
        return x[:, : max(16, x.shape[1] // 16 * 16)].sum(-1)

    assert compare(by_sixteens, lambda x: x.sum(-1), rows())
    report = compare(by_sixteens, lambda x: x.sum(-1), rows)
    assert (report.agrees, report.sizes) == (False, {"rows": 1, "cols": 17})
    assert report.inputs[0].shape == (1, 17)
    checked = command(*shlex.split(report.save(tmp_path))[1:])
    assert (checked.returncode, checked.stdout.split()[:3]) == (1, ["FAIL", "reduce_sum", "1x17"])


@pytest.mark.parametrize(
    ("kernel", "reference", "special"),
    [
        (lambda x: torch.where(x > 0, x, 0), torch.relu, "a NaN"),
        (
            lambda x: x.exp() / x.exp().sum(-1, keepdim=True),
            lambda x: x.softmax(-1),
            "large values",
        ),
    ],
)
def test_special_values_find_what_normal_samples_do_not(kernel, reference, special):
    assert compare(kernel, reference, rows, special=False)
    assert special in str(report := compare(kernel, reference, rows))
    assert not report.agrees


@pytest.mark.parametrize("dtype", DTYPES[1:])
@pytest.mark.parametrize("recognise", [True, False])
def test_a_correct_kernel_passes_every_size_and_special_value(dtype, recognise):
    def make(rows=4, cols=40):
        return [draw(dtype, rows, cols), draw(dtype, cols)]

    def kernel(x, w):
        return (
            x.float() / (x.float().square().sum(-1, keepdim=True) / x.shape[1] + 1e-6).sqrt()
        ).to(dtype) * w

    report = compare(
        kernel, lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6), make, recognise=recognise
    )
    assert report.agrees, report
    assert len(report.cells) > 15


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_numpy_functions_have_truth(dtype):
    def reference(x, w):
        h = x.astype(np.promote_types(dtype, np.float32)) @ w
        return np.tanh(
            (h - h.mean(-1, keepdims=True)) / np.sqrt(np.var(h, -1, keepdims=True))
        ).astype(dtype)

    random = np.random.default_rng(0)
    inputs = [random.standard_normal(shape).astype(dtype) for shape in [(40, 300), (300, 50)]]
    report = compare(lambda x, w: reference(x[:, ::-1].copy(), w[::-1].copy()), reference, inputs)
    assert report.agrees, report
    assert report.cells[0]["mean_abs_err_ours"] is not None
    assert not compare(lambda x, w: reference(x[:, 1:], w[1:]), reference, inputs)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_functions_have_truth_and_gradients(dtype):
    jax = pytest.importorskip("jax")

    def reference(x):
        return (jax.nn.softmax(x.astype("float32")) * jax.nn.silu(x.astype("float32"))).astype(
            dtype
        )

    def kernel(x, slope=1.0):
        weights = jax.numpy.exp(x.astype("float32"))
        return (weights * x / (1 + weights**-slope) / weights.sum(-1, keepdims=True)).astype(dtype)

    x = jax.random.normal(jax.random.key(0), (32, 100), dtype)
    report = compare(kernel, reference, [x], backward=True)
    assert report.agrees, report
    assert [cell["mean_abs_err_ours"] > 0 for cell in report.cells] == [True, True]
    assert not compare(lambda x: kernel(x, 1.05), reference, [x])


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x: x.half(),
        lambda x: x.double(),
        lambda x: x[None],
        lambda x: None,
        lambda x: x * math.nan,
    ],
)
def test_another_dtype_shape_or_no_result_does_not_agree(kernel):
    assert not compare(kernel, lambda x: x + 0, [torch.randn(9)])


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"kernel": 1}, "kernel"),
        ({"reference_fn": None}, "reference_fn"),
        ({"reference_fn": lambda x: "text"}, "reference_fn"),
        ({"inputs": 3}, "inputs"),
        ({"inputs": [np.ones(3)], "backward": True}, "backward"),
        ({"sizes": {"n": 3}}, "sizes"),
        ({"inputs": rows, "sizes": {"n": 3}}, "sizes"),
        ({"inputs": rows, "sizes": {"rows": 0}}, "sizes"),
    ],
)
def test_bad_input_names_its_argument(keywords, words):
    with pytest.raises((TypeError, ValueError), match=words):
        compare(**{"kernel": abs, "reference_fn": abs, "inputs": [torch.ones(3)]} | keywords)


@pytest.mark.parametrize(
    "shapes", [[(48, 32), (3, 32, 16)], [(3, 16, 32), (32, 48)], [(16, 48), (48, 32)]]
)
def test_a_grouped_product_has_truth(shapes):
    ends = torch.tensor([16, 24, 48], dtype=torch.int32)

    def grouped(a, b, ends=ends):
        return torch._grouped_mm(a, b, ends)

    inputs = [draw(torch.bfloat16, *shape) for shape in shapes]
    report = compare(lambda a, b: grouped(a.float(), b.float()).bfloat16(), grouped, inputs)
    assert report.agrees, report
    assert 0 < report.cells[0]["mean_abs_err_stock"] < 0.02
    assert not compare(lambda a, b: grouped(a, b, ends - 8 * (ends == 16).int()), grouped, inputs)


def test_a_scaled_fp8_product_has_truth():
    def scaled(a, b, rows, cols):
        return torch._scaled_mm(a, b.T, rows, cols, out_dtype=torch.bfloat16)

    def decoded(a, b, rows, cols):
        return ((a.float() * rows) @ (b.float().T * cols)).bfloat16()

    inputs = [
        *(draw(torch.float8_e4m3fn, 48, 64) for _ in "ab"),
        torch.tensor(0.3),
        torch.tensor(1.7),
    ]
    report = compare(decoded, scaled, inputs)
    assert report.agrees, report
    assert 0 < report.cells[0]["mean_abs_err_stock"] < 0.02
    assert not compare(lambda a, b, rows, cols: decoded(a, b, rows, cols * 1.01), scaled, inputs)


def test_an_op_that_has_no_f64_runs_in_f32_and_says_so():
    @torch.library.custom_op("test::cube", mutates_args=())
    def cube(x: torch.Tensor) -> torch.Tensor:
        if x.dtype == torch.float64:
            raise NotImplementedError
        return x * x * x

    x = draw(torch.bfloat16, 4000)
    report = compare(lambda x: (x.float() ** 3).sin().bfloat16(), lambda x: cube(x).sin(), [x])
    assert report.agrees, report
    assert "Truth takes cube from f32" in str(report)
    assert not compare(
        lambda x: (x.float() ** 3).sin().bfloat16() * 0.9, lambda x: cube(x).sin(), [x]
    )
