import pytest
import torch

from coffea_jetsym.training.scoring import use_scoring_kernels


@pytest.mark.parametrize("jet_count", [0, 1, 2000])
@pytest.mark.parametrize("bias", [True, False])
def test_linear_layers_keep_float32_accuracy(jet_count, bias):
    torch.manual_seed(0)
    layer = torch.nn.Linear(96, 50, bias=bias).requires_grad_(False)
    flat, tokens, strided = (
        torch.randn(jet_count, 96),
        torch.randn(jet_count, 3, 96),
        torch.randn(96, 2, jet_count).permute(2, 1, 0),
    )
    with use_scoring_kernels(torch.device("cpu")):
        outputs = [layer(values) for values in (flat, tokens, strided)]
    for output, values in zip(outputs, (flat, tokens, strided), strict=True):
        torch.testing.assert_close(output.double(), layer.double()(values.double()), atol=5e-6, rtol=0)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch was built without oneDNN")
def test_private_onednn_linear_operator_equals_linear():
    torch.manual_seed(0)
    values, weight, bias = torch.randn(5, 4), torch.randn(3, 4), torch.randn(3)
    output = torch.ops.mkldnn._linear_pointwise(values, weight, bias, "none", [], "")
    torch.testing.assert_close(output, torch.nn.functional.linear(values, weight, bias))
