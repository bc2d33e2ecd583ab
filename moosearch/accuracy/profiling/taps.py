"""Watching the products that a module computes with its weights, whatever kind of layer holds them.

A dense layer, an expert and a recurrent mixer's projection all come down to inputs times a matrix. Each
is known here by where its matrix lies in memory, so no architecture needs code of its own.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from moosearch.accuracy.profiling.weights import Weight
from moosearch.inputs.extras import require


@dataclass(frozen=True)
class Product:
    """One multiplication, after its backward pass. Each array has a row for each token."""

    expert: int
    inputs: Any
    output_gradient: Any
    input_gradient: Any


@dataclass(frozen=True)
class Tap:
    """What to do while a module runs inside `watching`."""

    weights: Sequence[Weight]
    #: Called with the result of each product, in order.
    keep: Callable[[Any], None] | None = None
    #: The results that an earlier pass kept, which spare this one the arithmetic.
    replay: Iterator[Any] | None = None
    #: What the products are computed in, if not in the module's own precision.
    precision: Any = None
    #: Called before each product with the expert and the very array that it is given.
    on_input: Callable[[Weight, int, Any], None] | None = None
    on_product: Callable[[Weight, Product], None] | None = None
    #: Called with keys or values as [head, token, width], their gradient, and whether they are keys.
    on_cached: Callable[[Any, Any, bool], None] | None = None

    def watching(self) -> Any:
        return _mode_class()(self)


@cache
def _mode_class() -> Any:
    """Made on first use, since PyTorch is optional."""
    torch = require("torch", "profile")
    functional = torch.nn.functional
    matmuls = (torch.matmul, torch.Tensor.matmul, torch.Tensor.__matmul__)

    class Multiply(torch.autograd.Function):  # type: ignore[name-defined,misc]
        """Its backward pass leaves out the matrix's own gradient, which is a third of the usual work."""

        @staticmethod
        def forward(context: Any, inputs: Any, matrix: Any, result: Callable[[], Any], report: Any) -> Any:
            context.save_for_backward(inputs, matrix)
            context.report = report
            return result()

        @staticmethod
        def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
            inputs, matrix = context.saved_tensors
            passed_on = (gradient.to(matrix.dtype) @ matrix).to(gradient.dtype)
            context.report(
                *(part.detach().reshape(-1, part.shape[-1]) for part in (inputs, gradient, passed_on))
            )
            return passed_on, None, None, None

    class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined,misc]
        def __init__(self, tap: Tap) -> None:
            super().__init__()
            self.tap = tap
            # Stacked experts keep gate and up in one matrix, so a place can belong to two tensors.
            self.owners: dict[tuple[int, int], list[tuple[Weight, int]]] = defaultdict(list)
            self.converted: dict[tuple[int, int], Any] = {}
            for weight in tap.weights:
                stack = weight.parameter if weight.parameter.ndim == 3 else weight.parameter[None]
                for expert, matrix in enumerate(stack):
                    self.owners[matrix.data_ptr(), matrix.numel()].append((weight, expert))

        def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            kwargs = kwargs or {}
            if function is functional.linear and self.is_watched(args[1]):
                return self.multiply(args[0], args[1], args[2] if len(args) > 2 else kwargs.get("bias"))
            if function is torch.addmm and self.is_watched(args[2]):
                return self.multiply(args[1], args[2].T, args[0])
            if function in matmuls and self.is_watched(args[1]):
                return self.multiply(args[0], args[1].T, None)
            if function is functional.scaled_dot_product_attention and self.tap.on_cached and len(args) > 2:
                args = (args[0], self.cached(args[1], True), self.cached(args[2], False), *args[3:])
            return function(*args, **kwargs)

        def is_watched(self, matrix: Any) -> bool:
            return matrix.ndim == 2 and (matrix.data_ptr(), matrix.numel()) in self.owners

        def multiply(self, inputs: Any, matrix: Any, bias: Any) -> Any:
            tap, owners = self.tap, self.owners[matrix.data_ptr(), matrix.numel()]
            if tap.on_input:
                for weight, expert in owners:
                    tap.on_input(weight, expert, inputs)

            matrix = self.in_precision(matrix)

            def result() -> Any:
                if tap.replay is not None:
                    return next(tap.replay)
                return functional.linear(inputs.to(matrix.dtype), matrix).to(inputs.dtype)

            def report(values: Any, gradient: Any, passed_on: Any) -> None:
                for weight, expert in owners:
                    if tap.on_product:
                        tap.on_product(weight, Product(expert, values, weight.outputs(gradient), passed_on))

            output = Multiply.apply(inputs, matrix, result, report)
            if tap.keep:
                tap.keep(output)
            return output if bias is None else output + bias

        def in_precision(self, matrix: Any) -> Any:
            place = (matrix.data_ptr(), matrix.numel())
            if place not in self.converted:
                self.converted[place] = matrix.to(self.tap.precision or matrix.dtype)
            return self.converted[place]

        def cached(self, values: Any, are_keys: bool) -> Any:
            own, plain, report = values.view_as(values), values.detach()[0], self.tap.on_cached
            if report and own.requires_grad:
                own.register_hook(lambda gradient: report(plain, gradient[0], are_keys))
            return own

    return Mode
