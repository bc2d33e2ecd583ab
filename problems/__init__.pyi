from .htp import HTPProblem as HTPProblem
from .placement import PlacementProblem as PlacementProblem
from .serving import ServingProblem as ServingProblem
from .tiers import TierProblem as TierProblem
