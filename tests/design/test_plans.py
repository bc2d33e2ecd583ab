import pytest

import moosearch as ms

CLEAN = "layer,precision,pruning\ntoken_embd,Q8_0,none\nblk.1.ffn_up,Q4_K,none\nblk.5.attn_qkv,F16,drop\n"


@pytest.fixture
def estimate(tmp_path):
    def of(text, encoding="utf-8", model="gpt2", **keys):
        path = tmp_path / "plan.csv"
        path.write_bytes(text.encode(encoding))
        return ms.estimate(model=model, hardware="rtx-4090", plan=path, **keys)

    return of


def test_a_plan_changes_only_what_it_names(estimate):
    design = estimate(CLEAN)
    layers = design.layers.set_index("layer")
    assert layers.precision[layers.precision != "F16"].to_dict() == {
        "token_embd": "Q8_0",
        "blk.1.ffn_up": "Q4_K",
    }
    assert {name.split(".")[1] for name in layers.index[layers.pruning == "drop"]} == {"5"}
    matrices, small = 12 * 768 * 768, 13 * 768
    by_hand = 50257 * 768 * 34 / 32 + 11 * (2 * matrices + 4 * small) + 4 * (1024 + 2) * 768
    assert design.size * 1e9 == pytest.approx(by_hand - 4 * 768 * 768 * (2 - 144 / 256), abs=0.5)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("My plan\n\n" + CLEAN.upper().replace(",", " , "), "cp1252"),
        (CLEAN.replace("none", "").replace("F16", ""), "utf-8"),
        (
            CLEAN.replace("token_embd", "transformer.wte").replace(
                "blk.1.ffn_up", "transformer.h.1.mlp.c_fc"
            ),
            "utf-8",
        ),
        (CLEAN.replace("ffn_up", "ffn_up.weight").replace("F16", "fp16"), "utf-8"),
    ],
)
def test_plans_as_people_save_them(estimate, text, encoding):
    assert estimate(text, encoding).to_dict() == estimate(CLEAN).to_dict()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("blk.1.ffn_upp,Q4_K,none", r'line 5, column "layer".*Did you mean "blk.1.ffn_up"'),
        ("blk.12.ffn_up,Q4_K,none", "unknown layer"),
        ("transformer.wte,Q4_K,none", "already appears on line 2"),
        ("blk.2.ffn_up,W4A16,none", r'line 5, column "precision".*unknown llama.cpp format'),
        ("blk.2.ffn_up,Q4_K,half", "unknown pruning level"),
        ("blk.1.ffn_down,Q4_K,drop", "block 1 must agree.*line 3 says none"),
    ],
)
def test_a_bad_row_is_refused_with_its_place(estimate, row, cause):
    with pytest.raises(ms.InputError, match=cause):
        estimate(CLEAN + row)


def test_the_embedding_cannot_be_pruned(estimate):
    with pytest.raises(ms.InputError, match="in no block"):
        estimate("layer,precision,pruning\ntoken_embd,F16,drop")


def test_pruning_channels_narrows_the_mlp_and_its_biases(estimate):
    design = estimate("layer,precision,pruning\nblk.3.ffn_up,FP16,medium", engine="generic")
    assert design.feasible
    assert design.parameters == 124_439_808 - 2 * 768 * 1536 - 1536
    assert round(design.size * 1e9) == 2 * design.parameters


@pytest.mark.parametrize(
    ("model", "row", "cause"),
    [
        ("gpt2", "blk.3.ffn_up,F16,low", "cannot load the pruning level low"),
        ("gemma-2-2b", "blk.10.ffn_up,F16,drop", "renumbers"),
        ("deepseek-v2-lite", "blk.0.ffn_up,F16,drop", "by its 27 blocks"),
    ],
)
def test_pruning_that_llama_cpp_cannot_load_has_numbers_and_a_reason(estimate, model, row, cause):
    design = estimate(f"layer,precision,pruning\n{row}", model=model)
    assert cause in " ".join(design.reasons)
    assert design.parameters < ms.inspect(model)["parameters"]
