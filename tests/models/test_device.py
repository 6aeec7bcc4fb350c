"""No GPU runs here: GPU behavior is tested against mocks of torch's device queries."""

import pytest
import torch

from vocabkit.errors import VocabkitError
from vocabkit.models import device
from vocabkit.models.device import create_device_config, seed_torch, select_device
from vocabkit.models.layers import QuickDropout

CPU = torch.device("cpu")


@pytest.fixture
def mock_hardware(monkeypatch):
    def install_mocks(capability=None, mps=False):
        monkeypatch.delenv("VOCABKIT_DEVICE", raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: capability is not None)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (capability, 0))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Some Card")
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)

    return install_mocks


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"capability": 9}, "Some Card (cuda) in bf16"),
        ({"capability": 7}, "Some Card (cuda) in fp16"),
        ({"capability": 6}, "Some Card (cuda) in fp32"),
        ({"mps": True}, "Apple's GPU (mps) in fp32"),
    ],
)
def test_fastest_device_and_precision_are_selected_and_logged(mock_hardware, options, expected, capsys):
    mock_hardware(**options)
    create_device_config().log_device()
    stderr = capsys.readouterr().err
    assert expected in stderr and "not used" not in stderr


def test_log_device_reports_unused_gpu(mock_hardware, monkeypatch, capsys):
    mock_hardware(capability=8)
    monkeypatch.setenv("VOCABKIT_DEVICE", "CPU")
    create_device_config().log_device()
    assert "not used: VOCABKIT_DEVICE" in capsys.readouterr().err
    mock_hardware()
    monkeypatch.setattr(device, "_has_nvidia_gpu", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", None)
    create_device_config().log_device()
    assert "built without CUDA" in capsys.readouterr().err


def test_unavailable_precision_and_device_are_rejected(mock_hardware, monkeypatch):
    mock_hardware(capability=7)
    for precision in ("bf16", "tf32"):
        with pytest.raises(VocabkitError, match=precision):
            create_device_config(precision)
    monkeypatch.setenv("VOCABKIT_DEVICE", "cuda:2")
    with pytest.raises(VocabkitError, match=r"VOCABKIT_DEVICE.*cuda:2.*cuda, cuda:0, cuda:1, cpu"):
        select_device()


def test_tf32_is_restored_after_block(mock_hardware):
    mock_hardware(capability=8)
    before = torch.backends.cuda.matmul.fp32_precision
    with create_device_config("tf32").configure_runtime(""):
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    assert torch.backends.cuda.matmul.fp32_precision == before


def test_only_out_of_memory_errors_are_translated():
    configure_runtime = create_device_config(device=CPU).configure_runtime
    with pytest.raises(VocabkitError, match=r"cpu.*use less"), configure_runtime("use less"):
        torch.empty(2**60, dtype=torch.uint8)  # more than can be addressed, so nothing is allocated
    with pytest.raises(RuntimeError, match="must match"), configure_runtime("use less"):
        torch.ones(2) + torch.ones(3)


def test_autocast_dtype_and_grad_scaler_follow_precision():
    for precision, dtype in {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}.items():
        config = create_device_config(precision, CPU)
        with config.autocast():
            assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == dtype
        assert config.create_grad_scaler().is_enabled() == (precision == "fp16")


def test_seed_torch_restores_random_state():
    state = torch.get_rng_state()
    with seed_torch(3):
        first = torch.rand(4)
    with seed_torch(3):
        assert torch.equal(first, torch.rand(4))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.slow
def test_quick_dropout_compiles_to_one_graph():
    graphs = []
    dropout = torch.compile(QuickDropout(0.5), fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
    first, second, third = (dropout(torch.ones(200)) for _ in range(3))
    assert len(graphs) == 1 and not torch.equal(first, second) and set(third.tolist()) == {0, 2}
