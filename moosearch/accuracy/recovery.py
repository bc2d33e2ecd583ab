"""From KL divergence to the share of a task's score that a compressed model keeps."""

from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats
from moosearch.inputs.documents import read_package_data
from moosearch.inputs.schema import from_plain
from moosearch.uncertainty import Ratio


@dataclass(frozen=True)
class RecoveryCurve:
    """The share kept is exp(-scale x KL ^ exponent). The defaults are the rule of runs that store none.

    >>> RecoveryCurve(scale=0.5, exponent=2.0).share(np.array([0.0, 0.2])).round(3).tolist()
    [1.0, 0.98]
    """

    scale: float = 1.0
    exponent: float = 1.0
    #: The real loss of score over the predicted one.
    ratio: Ratio | None = None

    def share(self, kl: Floats) -> Floats:
        return np.asarray(np.exp(-self.scale * np.maximum(kl, 0) ** self.exponent))


def fitted_recovery() -> RecoveryCurve:
    return from_plain(RecoveryCurve, read_package_data(__package__, "prior.yaml")["recovery"])
