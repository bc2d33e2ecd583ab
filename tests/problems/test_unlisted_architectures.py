"""Models known only from a checkpoint's header: blocks without attention, and roles with any name."""

import json
import math

import pytest

import moosearch as ms

ATTENTION = {
    "self_attn.q_proj": (256, 256),
    "self_attn.k_proj": (128, 256),
    "self_attn.v_proj": (128, 256),
    "self_attn.o_proj": (256, 256),
}
MIXER = {"mixer.in_proj": (512, 256), "mixer.out_proj": (256, 256)}
MLP = {"mlp.up_proj": (512, 256), "mlp.down_proj": (256, 512)}
ODD_MLP = {"mlp.widen": (512, 256), "mlp.narrow": (256, 512)}
HOST = {"memory_gib": 32, "bandwidth_gb_s": 60, "fp16_tflops": 1, "tdp_w": 100}


def checkpoint(folder, *blocks):
    shapes = {"model.embed_tokens": (1000, 256)}
    for index, block in enumerate(blocks):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in block.items()}
    header, end = {}, 0
    for name, shape in shapes.items():
        offsets = [end, end := end + 2 * math.prod(shape)]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + bytes(end))
    config = {"model_type": "novel", "num_attention_heads": 4, "num_key_value_heads": 2}
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 2048}))
    return folder


def test_a_tensor_split_goes_by_the_blocks_that_attend(tmp_path):
    model = checkpoint(tmp_path, MLP, ATTENTION | MLP)
    two, four, eight = (ms.estimate(model=model, engine="vllm", hardware="l4", devices=n) for n in (2, 4, 8))
    assert two.feasible
    assert two.memory_parts["weights"] == pytest.approx(two.size)
    # Four devices hold each of the two KV heads twice.
    assert four.memory_parts["weights"] - four.size == pytest.approx(2 * 128 * 256 * 2 / 1e9)
    assert eight.reasons == ["A tensor split over 8 devices does not divide the 4 attention heads."]


def test_a_block_without_attention_can_be_placed(tmp_path):
    model = checkpoint(tmp_path, MLP, ATTENTION | ODD_MLP)
    placed = ms.estimate(problem="placement", model=model, host=HOST, strategy="gpu-preferred")
    assert placed.feasible
    assert placed.size == ms.estimate(model=model, hardware="rtx-4090").size
    assert placed.layers.latency_share.sum() == pytest.approx(1)


def test_a_mixer_whose_state_cannot_be_told_is_refused(tmp_path):
    with pytest.raises(ms.InputError, match="the state of block 1 cannot be told"):
        ms.inspect(checkpoint(tmp_path, ATTENTION | MLP, MIXER | MLP))


@pytest.mark.parametrize("block", [MLP, ATTENTION | ODD_MLP])
def test_a_graph_never_leaves_weights_out(tmp_path, block):
    model = checkpoint(tmp_path, ATTENTION | MLP, block)
    assert ms.estimate(problem="htp", model=model).parameters == ms.inspect(model)["parameters"]
