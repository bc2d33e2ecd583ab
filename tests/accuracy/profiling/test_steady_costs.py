"""Some real tensors owe nearly all their cost to one row on one token. Its luck must not rank the formats."""

from types import SimpleNamespace

import numpy as np
import pytest

from moosearch.accuracy.compensation.feedback import no_feedback
from moosearch.accuracy.compensation.rounding import round_compensated
from moosearch.accuracy.profiling.compensated_costs import compensated_costs
from moosearch.accuracy.profiling.costs import rounding_costs
from moosearch.accuracy.profiling.curvature import Curvature, Visit
from moosearch.accuracy.quantisers import ggml
from moosearch.design.formats import family_formats

pytestmark = pytest.mark.real

ROWS, WIDTH = 64, 256
FORMATS = [family_formats("ggml")[name] for name in ("Q6_K", "Q5_K", "Q4_K", "IQ3_S", "IQ3_XXS", "Q2_K")]


class PlainRounder:
    def round(self, tensor, expert, rows, fmt):
        return round_compensated(rows, fmt, no_feedback(WIDTH), decoded=True).values


@pytest.mark.parametrize("seed", range(4))
def test_fewer_bits_cost_more_where_one_row_and_one_token_decide_the_cost(seed):
    import torch

    torch.manual_seed(seed)
    matrices, inputs, gradients = torch.randn(1, ROWS, WIDTH), torch.randn(200, WIDTH), torch.randn(200, ROWS)
    inputs[0] *= 100
    gradients[0, 0] = 1000
    stakes = (inputs.square().sum(1) @ gradients.square()).double().numpy()[None]
    curvature = Curvature(None, None, None, [Visit(0, 0, inputs, gradients)], stakes)
    weight = SimpleNamespace(tensor=SimpleNamespace(name="blk.0.ffn_gate", block=0), matrices=matrices)
    costs = compensated_costs(weight, curvature, FORMATS, PlainRounder())
    assert (np.diff(np.log(costs)) > 0.2).all()


def test_a_codebook_pays_for_the_other_rows_when_it_is_lucky_with_the_one_that_matters_most():
    values = np.random.default_rng(0).normal(size=(ROWS, WIDTH)).astype(np.float32)
    fisher = np.ones((1, ROWS, WIDTH), np.float32)
    # The first row matters most, in a block of its own that every format holds exactly.
    values = np.hstack([values, np.zeros_like(values)])
    fisher = np.concatenate([fisher, np.zeros_like(fisher)], axis=2)
    fisher[0, 0, WIDTH:] = 1e6
    [[cost]] = rounding_costs(Curvature(np.zeros(ROWS, int), values, fisher), [FORMATS[3]], None)
    errors = ggml.round_trip(values, FORMATS[3].name) - values
    assert cost == pytest.approx((fisher * np.square(errors)).sum() / 2, rel=0.15)
