import re

import pytest

from moosearch.inputs.documents import read_package_data
from tests.design.test_kernels import stated_rules


@pytest.mark.parametrize("name", ["llama.cpp", "qnn"])
def test_every_rule_says_where_it_comes_from(name):
    entry = read_package_data("moosearch.design", "engines.yaml")[name]
    assert set(entry["read_from"]) == stated_rules(entry)
    for rule, origin in entry["read_from"].items():
        assert re.match(r"(measured|assumed): \w|\S+\.(py|md|cpp|cu|h)\b", origin), rule
