"""`bisect` on a small transformer and a small convolutional network."""

import copy
import math
from collections import OrderedDict

import pytest

import congruence

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional

pytestmark = pytest.mark.filterwarnings("ignore")
IDS = torch.arange(48).reshape(2, 24) * 7 % 50


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out, self.scale = nn.Linear(64, 192), nn.Linear(64, 64), 0.5

    def forward(self, x, mask):
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, 16)).permute(2, 0, 3, 1, 4)
        if mask is None:
            mixed = functional.scaled_dot_product_attention(
                q, k, v, is_causal=True, scale=self.scale
            )
        else:
            mixed = (q @ k.transpose(-1, -2) * self.scale + mask).softmax(-1) @ v
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.attention, self.share = nn.LayerNorm(64), Attention(), 1.0
        self.mlp = nn.Sequential(nn.Linear(64, 128), nn.SiLU(), nn.Linear(128, 64))

    def forward(self, x, mask):
        x = x + self.attention(self.norm(x), mask=mask)
        return self.share * x + self.mlp(x)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.layers = nn.Embedding(50, 64), nn.ModuleList(Block() for _ in range(3))
        self.is_fused = False

    def forward(self, ids):
        x = self.embed(ids)
        lowest = torch.full((24, 24), torch.finfo(x.dtype).min, dtype=x.dtype)
        for layer in self.layers:
            x = layer(x, None if self.is_fused else lowest.triu(1))
        return {"hidden": x}


@pytest.fixture
def model():
    return Model().eval()


def port(model, dtype=torch.float32, is_fused=False):
    ported = copy.deepcopy(model).to(dtype)
    ported.is_fused = is_fused
    return ported


@pytest.mark.parametrize(
    ("dtype", "is_fused"),
    [
        (torch.float32, True),
        (torch.bfloat16, False),
        (torch.bfloat16, True),
        (torch.float16, False),
        (torch.float64, True),
    ],
)
def test_a_healthy_port_passes(model, dtype, is_fused):
    report = congruence.bisect(model, port(model, dtype, is_fused), (IDS,))
    assert report.agrees, report
    assert (report.first, report.unpaired) == (None, {})
    assert report.layers[-1].carried > 0


def test_a_port_under_autocast_passes(model):
    ported = port(model)
    ported.forward = torch.autocast("cpu", torch.bfloat16)(ported.forward)
    assert congruence.bisect(model, ported, (IDS,))


def attribute(name, value):
    return lambda module: setattr(module, name, value)


FAULTS = [
    ("layers.1.mlp.1", "gelu", attribute("forward", functional.gelu)),
    ("layers.2.norm", "layer_norm", attribute("eps", 0.03)),
    ("layers.0.attention", "scaled_dot_product_attention", attribute("scale", 0.53)),
    ("layers.1", "mul", attribute("share", 1.02)),
    ("layers.2.mlp.2", "mul", lambda it: it.register_forward_hook(lambda _, __, out: out * 1.01)),
    ("layers.0.mlp.0", "linear", lambda it: it.weight.data[5].neg_()),
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("module", "op", "plant"), FAULTS)
def test_a_fault_is_placed_and_no_later_module_is_blamed(model, dtype, module, op, plant):
    ported = port(model, dtype, is_fused=True)
    plant(ported.get_submodule(module))
    report = congruence.bisect(model, ported, {"ids": IDS})
    assert not report.agrees
    assert [it.module for it in report.faults] == [module], report
    assert report.first.op == op


def test_a_module_that_passes_on_the_wrong_tensor_is_blamed_with_no_op(model):
    ported = port(model, torch.float16)
    block = ported.layers[1]
    block.forward = lambda x, mask: [block.norm(x), block.attention(x, mask=mask), block.mlp(x)][-1]
    first = congruence.bisect(model, ported, (IDS,)).first
    assert (first.module, first.op) == ("layers.1", None)
    assert first.tensor == "x of layers.1.attention"


def test_the_models_are_left_as_they_were(model):
    ported, before = port(model, torch.bfloat16), copy.deepcopy(model.state_dict())
    congruence.bisect(model, ported, IDS)
    assert all(torch.equal(it, before[name]) for name, it in model.state_dict().items())
    assert not any(
        it._forward_hooks or it._forward_pre_hooks for it in [*model.modules(), *ported.modules()]
    )


def test_a_name_map_pairs_renamed_modules_and_the_rest_are_listed():
    def network(first, activation):
        return nn.Sequential(OrderedDict([(first, nn.Sequential(nn.Linear(32, 32), activation))]))

    reference, ported = network("encoder", nn.Tanh()), network("body", nn.Hardtanh())
    ported.body.load_state_dict(reference.encoder.state_dict())
    x = torch.randn(64, 32)
    report = congruence.bisect(reference, ported, x)
    assert report.first.module == ""
    assert {"encoder.1", "body.1"} <= report.unpaired.keys()
    for names in (
        {"encoder": "body"},
        {"encoder.*": "body.*"},
        lambda it: it.replace("encoder", "body"),
    ):
        assert congruence.bisect(reference, ported, x, names=names).first.module == "encoder.1"
    assert (
        congruence.bisect(
            reference, ported, x, names={"encoder": "body", "encoder.1": None}
        ).first.module
        == "encoder"
    )


def test_a_compiled_port_is_judged_inside_and_as_it_ships(model):
    ported = port(model)
    assert congruence.bisect(model, torch.compile(ported, backend="eager"), IDS)

    def miscompiling(graph, _):
        return lambda *args: [1.01 * it for it in graph(*args)]

    ported.layers[1].mlp = torch.compile(ported.layers[1].mlp, backend=miscompiling)
    report = congruence.bisect(model, ported, IDS)
    assert report.first.module == "layers.1.mlp"
    assert "module by module, it is right" in str(report)
    ported.layers[0].norm.eps = 1e-3
    assert (
        congruence.bisect(model, torch.compile(ported, backend="eager"), IDS).first.module
        == "layers.0.norm"
    )


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.bn, self.relu = (
            nn.Conv2d(8, 8, 3, padding=1),
            nn.BatchNorm2d(8),
            nn.ReLU(inplace=True),
        )
        self.bn.running_var.uniform_(0.5, 2)

    def forward(self, x):
        out = self.relu(self.bn(self.conv(x)))
        out += x
        self.relu(out)
        return out


@pytest.fixture
def convolutional():
    return nn.Sequential(Residual(), Residual(), nn.AdaptiveAvgPool2d(2)).eval()


def test_writes_in_place_and_a_module_that_is_called_twice(convolutional):
    x = torch.randn(2, 8, 12, 12)
    assert congruence.bisect(convolutional, port(convolutional, torch.bfloat16), x)
    ported = port(convolutional, torch.bfloat16)
    ported[1].bn.eps = 0.05
    assert [it.module for it in congruence.bisect(convolutional, ported, x).faults] == ["1.bn"]


@pytest.mark.parametrize("dynamo", [False, True])
def test_an_onnx_file_is_paired_by_the_scopes_of_its_nodes(model, convolutional, dynamo, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")

    def exported(module, x):
        torch.onnx.export(module, (x,), tmp_path / "model.onnx", dynamo=dynamo, verbose=False)
        return tmp_path / "model.onnx"

    ported = port(model)
    assert congruence.bisect(model, runtime.InferenceSession(exported(ported, IDS)), IDS)
    ported.layers[1].norm.eps = 1e-3
    report = congruence.bisect(model, exported(ported, IDS), IDS)
    assert [(it.module, it.op) for it in report.faults] == [("layers.1.norm", "LayerNormalization")]

    x, ported = torch.randn(2, 8, 12, 12), port(convolutional)
    assert congruence.bisect(convolutional, exported(ported, x), x)
    ported[1].conv.weight.data *= 1.001
    assert [
        it.module for it in congruence.bisect(convolutional, exported(ported, x), x).faults
    ] == ["1.conv"]


def test_tensors_past_the_room_in_memory_wait_in_a_file(model, monkeypatch):
    monkeypatch.setattr("congruence._spill.IN_MEMORY", 0)
    ported = port(model, torch.bfloat16)
    ported.layers[2].share = 1.02
    assert [it.module for it in congruence.bisect(model, ported, IDS).faults] == ["layers.2"]


def test_another_shape_or_no_output_does_not_pass(model):
    assert not congruence.bisect(model, lambda ids: model(ids)["hidden"][0], IDS)
    assert not congruence.bisect(model, lambda ids: None, IDS)
    assert not congruence.bisect(model, lambda ids: model(ids)["hidden"] * math.nan, IDS)
    assert congruence.bisect(model, lambda ids: model(ids)["hidden"], IDS)


def test_the_page_plots_each_call_and_keeps_names_as_text(tmp_path):
    reference, ported = (nn.Sequential() for _ in range(2))
    reference.add_module("<script>", nn.Tanh())
    ported.add_module("<script>", nn.Sigmoid())
    congruence.bisect(reference, ported, torch.randn(2000)).save_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script>" not in page
    assert page.count("<title>&lt;script&gt;</title>") == 1
    assert "<polyline" in page


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"reference_model": abs}, "reference_model"),
        ({"reference_model": nn.Dropout(0.5)}, "reference_model"),
        ({"ported_model": 3}, "ported_model"),
        ({"ported_model": __file__}, "ported_model"),
        ({"ported_model": "missing.onnx"}, "ported_model"),
        ({"inputs": 3}, "inputs"),
        ({"names": ["a"]}, "names"),
        ({"names": {"nowhere": "a"}}, "names"),
    ],
)
def test_bad_input_names_its_argument(keywords, words):
    given = {"reference_model": nn.Tanh(), "ported_model": nn.Tanh(), "inputs": torch.ones(99)}
    with pytest.raises((ImportError, TypeError, ValueError), match=words):
        congruence.bisect(**given | keywords)


class WideResidual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.share = nn.Linear(64, 64), nn.Linear(64, 64), 1.0

    def forward(self, x):
        dtype = self.first.weight.dtype
        x = x.float() + self.first(x.to(dtype))
        return self.share * x + self.second(x.to(dtype))


def test_a_residual_may_stay_wider_than_the_modules_that_read_it():
    model, x = nn.Sequential(WideResidual(), WideResidual()), torch.randn(128, 64)
    ported = port(model, torch.bfloat16)
    assert congruence.bisect(model, ported, x)
    ported[1].share = 1.02
    assert [it.module for it in congruence.bisect(model, ported, x).faults] == ["1"]


def test_pytorchs_own_encoder_with_a_padded_batch():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 96, batch_first=True), 2).eval()
    padding = torch.arange(24) >= torch.tensor([[24], [17]])
    inputs = {"src": torch.randn(2, 24, 64), "src_key_padding_mask": padding}
    ported = port(model, torch.bfloat16)
    assert congruence.bisect(model, ported, inputs)
    ported.layers[1].norm1.eps = 0.05
    assert congruence.bisect(model, ported, inputs).first.module == "layers.1.norm1"
    assert ported.use_nested_tensor


def test_a_wrong_module_of_one_call_is_held_to_that_calls_op():
    torch.manual_seed(0)
    reference = nn.Sequential(nn.Conv2d(4, 6, 3, groups=2), nn.AvgPool2d(3, 2, 1)).eval()
    port = copy.deepcopy(reference)
    port[1].count_include_pad = False
    report = congruence.bisect(reference, port, [torch.randn(2, 4, 17, 19)])
    assert [(it.module, it.cause) for it in report.faults] == [("1", "wrong_variant")]
    assert "count_include_pad" in str(report)
