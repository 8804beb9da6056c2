import torch

from rul_predictors.support.optimizer import AdamW


def test_it_is_torchs_and_passes_over_a_parameter_with_no_gradient():
    generator = torch.Generator().manual_seed(0)
    ours = [torch.randn(size, generator=generator) for size in (5, 3)]
    theirs = [parameter.clone() for parameter in ours]
    optimizer = AdamW(ours, betas=(0.8, 0.95), weight_decay=0.1)
    oracle = torch.optim.AdamW(theirs, lr=0.05, betas=(0.8, 0.95), weight_decay=0.1)
    for step in range(10):
        optimizer.zero_grad()
        oracle.zero_grad()
        for n in range(1 + step % 2):
            ours[n].grad = torch.randn(len(ours[n]), generator=generator)
            theirs[n].grad = ours[n].grad.clone()
        optimizer.step(0.05)
        oracle.step()
    torch.testing.assert_close(ours, theirs)
