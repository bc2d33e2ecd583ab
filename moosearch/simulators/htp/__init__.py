"""What a design costs on the Hexagon tensor processor (HTP) of a Snapdragon.

Three kinds of model end in the same arrays, which `costs` defines:

- A table of layers has its figures multiplied by the `factors` of each precision and pruning level.
- An ONNX graph is cut into groups by `fusion` and into `layers`. `graph_costs` times each group by the fitted
  `kernels`, which count work in `tiles`, and `memory_pool` plans its activations.
- A language model takes its time and memory from the serving simulator, in `language_costs`.

`dataflow` says which activations pass between the layers of a graph, and `reward` scores a design.
"""
