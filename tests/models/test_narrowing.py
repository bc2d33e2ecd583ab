"""A narrowed model must have the shapes that its edited config describes."""

from dataclasses import replace

import pytest

from moosearch.errors import InputError
from moosearch.inputs.documents import read_package_data
from moosearch.inputs.schema import from_plain, to_plain
from moosearch.models.catalogue import find_model
from moosearch.models.language import WHOLE, LanguageModel, Narrowing
from moosearch.models.narrowing import (
    kept_experts,
    main_width,
    narrowed,
    routed_experts,
    usual_expert_shares,
    usual_mlp_shares,
)
from moosearch.models.readers.config import language_model_from_config

CATALOGUE = read_package_data("moosearch.models", "catalogue.yaml")


def from_config(name, **changes):
    return language_model_from_config(CATALOGUE[name]["config"] | changes, name=name, source=name, place=name)


@pytest.mark.parametrize(
    ("name", "narrowing", "changes"),
    [
        ("llama-3.1-8b", Narrowing(0.75), {"intermediate_size": 10752}),
        ("gpt2", Narrowing(0.5), {"n_inner": 1536}),
        ("mixtral-8x7b", Narrowing(1, 0.75), {"num_local_experts": 6}),
        # Biases on every matrix and on the router.
        ("gpt-oss-20b", Narrowing(0.8, 0.75), {"intermediate_size": 2304, "num_local_experts": 24}),
        # Dense first blocks, a shared expert, routing groups, and a correction of the router's scores.
        (
            "deepseek-v3",
            Narrowing(0.75, 0.7),
            {"intermediate_size": 13824, "moe_intermediate_size": 1536, "n_routed_experts": 176},
        ),
        # Two shared experts, and a dense block whose width is no multiple of theirs.
        ("deepseek-v2-lite", Narrowing(0.75), {"intermediate_size": 7936, "moe_intermediate_size": 1024}),
    ],
)
def test_it_is_the_model_of_the_edited_config(name, narrowing, changes):
    original = from_config(name)
    model = narrowed(original, narrowing)
    assert replace(model, narrowing=WHOLE, original=None) == replace(
        from_config(name, **changes), has_mtp_head=False
    )
    assert model.unpruned is original


@pytest.mark.parametrize("name", CATALOGUE)
def test_the_stated_shares_give_the_same_model_again(name):
    original = find_model(name)
    assert narrowed(original, WHOLE) is original
    of_channels = [Narrowing(mlp_kept=share) for share in usual_mlp_shares(original)]
    of_experts = [Narrowing(experts_kept=share) for share in usual_expert_shares(original)]
    for narrowing in of_channels + of_experts:
        model = narrowed(original, narrowing)
        assert model.narrowing == narrowing
        assert model.parameters < original.parameters
        assert main_width(model) % 32 == 0 or main_width(original) % 32
        assert routed_experts(model) % original.routing.groups == 0


def test_a_share_moves_to_a_width_that_engines_load():
    model = narrowed(find_model("qwen3-30b-a3b"), Narrowing(0.8, 0.9))
    assert (main_width(model), routed_experts(model)) == (640, 116)
    assert model.narrowing == Narrowing(0.8333, 0.9062)
    assert narrowed(model, model.narrowing) == model
    assert from_plain(LanguageModel, to_plain(model)) == model


def test_each_routing_group_keeps_enough_for_a_token():
    assert kept_experts(find_model("deepseek-v3"), 0.0625) == 16
    with pytest.raises(InputError, match=r"needs at least 16. Write 0.0625 or more"):
        kept_experts(find_model("deepseek-v3"), 0.04)


@pytest.mark.parametrize(
    ("name", "narrowing", "cause"),
    [
        ("llama-3.1-8b", Narrowing(1, 0.5), "has no routed experts"),
        ("mixtral-8x7b", Narrowing(1, 0.1), "needs at least 2"),
        ("deepseek-v4-flash", Narrowing(1, 0.5), "route by a fixed table"),
        ("falcon-7b", Narrowing(0.5), "fix the MLP width"),
    ],
)
def test_what_no_engine_would_load_is_refused(name, narrowing, cause):
    with pytest.raises(InputError, match=cause):
        narrowed(find_model(name), narrowing)
