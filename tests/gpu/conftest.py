import pytest
import torch


@pytest.fixture(autouse=True)
def exact_float32(monkeypatch):
    """Until the product itself asks for TF32, float32 is as exact as a CPU's."""
    torch.set_float32_matmul_precision("highest")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.compiler.reset()
    torch.manual_seed(0)
