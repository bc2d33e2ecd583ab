"""The problem htp: a precision for each layer of a network on a Snapdragon's Hexagon tensor processor.

`inputs` reads the model and costs every option of every layer. It does a table of layers itself, and leaves
an ONNX `graph` or a `language` model to `network_inputs`. The result is what a run keeps, as `stored` defines
it. The `space`, the `cost_model` and the `proposer` work from that alone, whichever kind the model was.
"""

from .problem import HTPProblem

__all__ = ["HTPProblem"]
