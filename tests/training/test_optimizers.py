import pytest
import torch

from vocabkit.training.optimizers import Float32Muon


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_float32_muon_matches_torch_muon(shape):
    def compute_update(optimizer_class):
        torch.manual_seed(0)
        matrix = torch.nn.Parameter(torch.randn(shape) / 10)
        start, optimizer = (
            matrix.detach().clone(),
            optimizer_class([matrix], lr=0.1, adjust_lr_fn="match_rms_adamw"),
        )
        for _ in range(3):
            matrix.grad = torch.randn(shape)
            optimizer.step()
        return matrix.detach() - start

    actual, expected = compute_update(Float32Muon), compute_update(torch.optim.Muon)
    assert (actual - expected).norm() < 0.03 * expected.norm()
