"""Two vyre kernels as a differentiable PyTorch operator, which runs under `torch.compile`."""

from typing import Any

import torch

import vyre


@vyre.kernel
def compute_softsign(x: vyre.In[vyre.f32], out: vyre.Out[vyre.f32]) -> None:
    i = vyre.invocation_id()
    out[i] = x[i] / (1 + abs(x[i]))


@vyre.kernel
def compute_softsign_gradient(
    x: vyre.In[vyre.f32], out_gradient: vyre.In[vyre.f32], x_gradient: vyre.Out[vyre.f32]
) -> None:
    i = vyre.invocation_id()
    x_gradient[i] = out_gradient[i] / (1 + abs(x[i])) ** 2


@torch.library.custom_op("vyre_example::softsign", mutates_args=())
def softsign(x: torch.Tensor) -> torch.Tensor:
    out = x.new_empty(x.shape)
    compute_softsign[x.numel()](x.flatten(), out.view(-1))
    return out


# The backward pass is traced too, so its kernel also needs an operator.
@torch.library.custom_op("vyre_example::softsign_backward", mutates_args=())
def softsign_backward(x: torch.Tensor, out_gradient: torch.Tensor) -> torch.Tensor:
    x_gradient = x.new_empty(x.shape)
    inputs = x.flatten(), out_gradient.flatten()
    compute_softsign_gradient[x.numel()](*inputs, x_gradient.view(-1))
    return x_gradient


def create_fake_result(x: torch.Tensor, *_: torch.Tensor) -> torch.Tensor:
    """Give the compiler the shape, dtype and strides of either operator's result on `x`."""
    return x.new_empty(x.shape)


def save_input(ctx: Any, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs)


def propagate_gradient(ctx: Any, out_gradient: torch.Tensor) -> Any:
    return softsign_backward(*ctx.saved_tensors, out_gradient)


softsign.register_fake(create_fake_result)
softsign_backward.register_fake(create_fake_result)
softsign.register_autograd(propagate_gradient, setup_context=save_input)


@torch.compile(fullgraph=True)
def apply_layer(x: torch.Tensor, bias: torch.Tensor) -> Any:
    return 3 * softsign(x + bias)


device = "cuda" if torch.cuda.is_available() else "cpu"
x = torch.randn(300, 70, device=device, requires_grad=True)
bias = torch.randn(70, device=device, requires_grad=True)
out_gradient = torch.randn_like(x)

actual = apply_layer(x, bias)
expected = 3 * torch.nn.functional.softsign(x + bias)

torch.testing.assert_close(actual, expected)
torch.testing.assert_close(
    torch.autograd.grad(actual, (x, bias), out_gradient),
    torch.autograd.grad(expected, (x, bias), out_gradient),
    rtol=1e-4,  # the gradient of `bias` is a sum, whose order differs
    atol=1e-4,
)
print(f"values and gradients on {device} match PyTorch's softsign")
