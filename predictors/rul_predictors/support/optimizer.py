"""AdamW, without the side effects of `torch.optim.AdamW`.

That class initialises CUDA even for parameters on the CPU, and imports torch's compiler, which takes seconds. Its
arithmetic is a plain function that does neither.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_EPSILON = 1e-8  # Torch's default.


class AdamW:
    """Updates parameters from their `grad`, in one fused kernel that a CUDA graph can capture.

    Args:
        parameters: All on one device.
        betas: The rates of decay for the mean gradient and its square.
        weight_decay: The share of each weight that is taken off at each step, at a learning rate of 1.
    """

    def __init__(self, parameters: Iterable[Tensor], betas: tuple[float, float], weight_decay: float) -> None:
        self._parameters = list(parameters)
        self._betas = betas
        self._weight_decay = weight_decay
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._mean_squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = [parameter.new_zeros((), dtype=torch.float32) for parameter in self._parameters]

    def zero_grad(self) -> None:
        """Drop the gradients."""
        for parameter in self._parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self, learning_rate: float | Tensor) -> None:
        """Update each parameter that has a gradient.

        Args:
            learning_rate: A number, or a scalar tensor on the parameters' GPU.
        """
        gradients = {n: parameter.grad for n, parameter in enumerate(self._parameters) if parameter.grad is not None}
        adamw(
            params=[self._parameters[n] for n in gradients],
            grads=list(gradients.values()),
            exp_avgs=[self._means[n] for n in gradients],
            exp_avg_sqs=[self._mean_squares[n] for n in gradients],
            max_exp_avg_sqs=[],
            state_steps=[self._steps[n] for n in gradients],
            fused=True,
            amsgrad=False,
            beta1=self._betas[0],
            beta2=self._betas[1],
            lr=learning_rate,
            weight_decay=self._weight_decay,
            eps=_EPSILON,
            maximize=False,
        )
