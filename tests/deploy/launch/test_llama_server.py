import shlex

import pytest

import moosearch as ms
from moosearch.deploy.launch.scripts import launch

TRAFFIC = {"requests_per_second": 1, "prompt_tokens": 300, "output_tokens": 100}


def launched(model="llama-3.1-8b", hardware="rtx-4090", **keys):
    spec = ms.estimate(model=model, hardware=hardware, precision="Q4_K_M", **keys).specification
    return launch(spec, spec.deployment, "model.gguf")


def words_of(**keys):
    return shlex.split(launched(**keys).commands[0])


def value_of(words, flag):
    return words[words.index(flag) + 1]


def test_the_server_listens_on_loopback_whatever_the_environment_says():
    assert value_of(words_of(), "--host") == "127.0.0.1"


@pytest.mark.parametrize("slots", [4, 32])
def test_slots_share_one_cache_under_traffic(slots):
    words = words_of(traffic=TRAFFIC, batch=slots, context_tokens=1000)
    assert "--kv-unified" in words
    assert (value_of(words, "--parallel"), value_of(words, "--ctx-size")) == (str(slots), str(slots * 1024))


def test_a_fixed_batch_and_a_single_slot_keep_separate_caches():
    assert "--kv-unified" not in words_of(batch=16)
    assert "--kv-unified" not in words_of(traffic=TRAFFIC, batch=1)


def test_other_machines_open_only_the_address_that_the_user_names():
    started = launched(model="llama-3.1-70b", devices=16)
    assert '--rpc "$RPC_SERVERS"' in started.commands[0]
    assert "rpc-server --host ADDRESS" in " ".join(started.notes)
    assert "0.0.0.0" not in started.files["serve.sh"] + " ".join(started.notes)
