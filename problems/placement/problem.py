"""A device, a precision and a pruning level for each layer, among the unlike devices of one machine."""

from typing import Any

from moosearch.arrays import Genes
from moosearch.inputs.schema import validate
from moosearch.search.configurable import Choice, FormulatedProblem, Inputs
from moosearch.search.problem import Formulation
from moosearch.simulators.placement.costs import Costs
from moosearch.simulators.placement.simulator import Simulator

from ..demand import WITHOUT_DEMAND
from .cost_model import PlacementCostModel
from .inputs import gather_inputs
from .proposer import PlacementProposer
from .settings import PlacementSettings, strategy_name
from .space import PlacementSpace
from .stored import NetworkOnMachine, PlacementInputs


class PlacementProblem(FormulatedProblem[PlacementSettings]):
    """A language model or an ONNX graph, spread over a host and its accelerators.

    The keywords are the config's keys: ``PlacementProblem(model="llama-3.1-70b", hardware="rtx-4090")``.
    """

    settings_type = PlacementSettings
    absent = WITHOUT_DEMAND

    def gather(self) -> Inputs:
        return gather_inputs(self.settings)

    def formulate(self) -> Formulation:
        # A user's strategies have placed their baselines by now, and functions cannot be stored or pickled.
        if self.settings.strategy:
            names = [strategy_name(strategy) for strategy in self.settings.strategy]
            self.settings = self.settings.model_copy(update={"strategy": names})
        stored, arrays = self.inputs.read(PlacementInputs), self.inputs.arrays
        simulator = Simulator(Costs.from_arrays(arrays), stored.machine, stored.pipeline)
        network = NetworkOnMachine(stored, self.settings, simulator, arrays["parameters"])
        space = PlacementSpace(network, arrays)
        model = PlacementCostModel(space)
        return Formulation(space, model, PlacementProposer(model))

    @classmethod
    def for_estimate(cls, choice: Choice, keys: dict[str, Any]) -> tuple["PlacementProblem", Genes]:
        """Layers to which a plan gives no ``device`` are placed by the key ``strategy``."""
        config = {key: value for key, value in keys.items() if key not in ("objectives", "constraints")}
        problem = cls(inputs=gather_inputs(validate(PlacementSettings, config), choice), **keys)
        # An estimate's inputs hold one strategy and one plan.
        [(_, [genes])] = problem.formulation.space.baselines()
        return problem, genes
