"""Files of recorded requests."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import moosearch as ms
from moosearch.deploy.export.load_test import load_test_files
from moosearch.design.trace_file import read_trace
from moosearch.design.traffic_keys import TrafficKeys
from moosearch.errors import InputError
from moosearch.inputs.schema import validate

AZURE = """TIMESTAMP,ContextTokens,GeneratedTokens
2024-01-01 23:59:59.5000000,100,10
2024-01-02 00:00:00.0000000,300,0
2024-01-02 00:00:01.5000000,200,40
"""


def traffic(keys):
    return validate(TrafficKeys, keys).traffic(512, 256)


def saved(tmp_path, text, name="trace.csv", encoding="utf-8"):
    (tmp_path / name).write_text(text, encoding=encoding)
    return tmp_path / name


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (AZURE, "utf-8"),
        (AZURE.replace(",", ";"), "utf-16"),
        ("time_ms,input tokens,output tokens\n2000,200,40\n0,100,10\n500,300,1\n", "utf-8-sig"),
        ("timestamp,isl,osl\n1700000000000,100,10\n1700000000500,300,1\n1700000002000,200,40\n", "utf-8"),
    ],
)
def test_tables_in_any_order_and_unit_give_the_same_trace(tmp_path, text, encoding):
    found = read_trace(saved(tmp_path, text, encoding=encoding))
    assert found.requests_per_second == pytest.approx(1)
    assert found.requests.arrival_s.tolist() == [0, 0.5, 2]
    assert found.requests.prompt_tokens.tolist() == [100, 300, 200]
    assert found.requests.output_tokens.tolist() == [10, 1, 40]


def test_mooncakes_times_are_milliseconds_and_its_common_blocks_a_prefix(tmp_path):
    rows = [(0, [0, 1, 2]), (250, [0, 1, 3]), (500, [0, 4, 5])]
    lines = [
        json.dumps({"timestamp": t, "input_length": 1500, "output_length": 9, "hash_ids": h}) for t, h in rows
    ]
    found = traffic({"trace": saved(tmp_path, "\n".join(lines), "t.jsonl"), "rate_scale": 3})
    assert (found.requests_per_second, found.shared_prefix_tokens) == (12, 512)


def test_a_long_trace_keeps_its_rate_and_its_longest_request(tmp_path):
    rows = "".join(f"{at / 4},{9000 if at == 1100 else 100},7\n" for at in range(20_000))
    found = read_trace(saved(tmp_path, "t,prompt,output\n" + rows))
    assert (found.requests_per_second, found.requests.prompt_tokens.max()) == (4, 9000)
    assert len(found.requests) == 20_000
    with pytest.raises(InputError, match=r'line 20002, column "prompt": "many" is not'):
        read_trace(saved(tmp_path, f"t,prompt,output\n{rows}1,many,2\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("time,prompt,output\n", "no rows"),
        ("time,prompt,output\n1,5,5\n", "at least two requests"),
        ("time,prompt,output\n1,5,5\n1,6,6\n", "the same time"),
        ("time,size,output\n1,5,5\n2,6,6\n", "traffic.columns.prompt_tokens"),
        ("time,prompt,output\n1,5,\n2,6,\n", '"output" is empty in every row'),
        ('// May\n{"time": 0, "prompt": 1, "output": 1}', "line 1: not a JSON object"),
        ("time,prompt,output\n1,5,5\n2,-6,6\n", "line 3"),
        (AZURE + "soon,1,1\n", 'line 5, column "TIMESTAMP": "soon" is not a time'),
        ('[{"time": 0, "prompt": 1, "output": 1}]', "one request on each line"),
        ('{"time": 0, "prompt": 1, "output": 1}\n{"time": 1,\n{}', "line 2: not a JSON object"),
        ('{"time": 0, "prompt": 1, "output": 1}\n\n{"time": 1, "prompt": [1]}', 'line 3, column "prompt"'),
        ("time,prompt,output\n1,5,5\n2,1,024,6\n", "line 3: more cells than the header"),
        ("time,prompt,output,prompt\n1,5,5,6\n2,6,6,7\n", '"prompt" appears twice'),
        ('Log\n\ntime,note,prompt,output\n1,"a\nb",5,5\n\n2,c,5,x\n', 'line 7, column "output"'),
        ('time,prompt,output\n1,5,5\n2,5,5\n"3","5","', "line 4: a quotation mark is never closed"),
        ("prompt,output,time\n5,5,2025-03-14 10:00:00\n5,5,2025-03-14 10:00:01\n5,5,2025-0", "line 4"),
    ],
)
def test_a_trace_that_cannot_be_used_says_why(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_trace(saved(tmp_path, text))


CLEAN = "time,prompt,output\n0.0,100,10\n0.5,1300,1\n2.0,200,40\n"
CLEAN_JSON = "".join(
    json.dumps({"time": time, "prompt": prompt, "output": output}) + "\n"
    for time, prompt, output in [(0.0, 100, 10), (0.5, 1300, 1), (2.0, 200, 40)]
)


@pytest.mark.parametrize(
    ("text", "skipped_rows"),
    [
        (CLEAN + "1.0,,5\n1.5,7,NULL\n1.7,0,5\n", 3),
        (CLEAN + "3.0,1", 1),
        (CLEAN + "3.", 1),
        (f"```csv\n{CLEAN}```\n", 0),
        (f"```jsonl\n{CLEAN_JSON}```\n", 0),
        (CLEAN_JSON + '{"time": 1, "prompt": null, "output": 5}\n{"time": 1, "prompt": 5}\n', 2),
        (CLEAN_JSON + '{"time": 3.0, "pro', 1),
        ('{"time": 1, "prompt": ""}\n' + CLEAN_JSON, 1),
        ("Requests of May\n\n" + CLEAN.replace("0.5", ",,\n# a, b, c, d\ntime,prompt,output\n\n0.5"), 0),
        ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1300", "1.300"), 0),
        (CLEAN.replace("1300", '"1,300"').replace("\n", ",\r\n"), 0),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_blank_and_cut_rows_are_counted_and_the_rest_is_read(tmp_path, text, skipped_rows, encoding):
    found = read_trace(saved(tmp_path, text, encoding=encoding))
    assert found.requests.arrival_s.tolist() == [0, 0.5, 2]
    assert found.requests.prompt_tokens.tolist() == [100, 1300, 200]
    assert found.skipped_rows == skipped_rows


@pytest.mark.parametrize(
    "keys",
    [
        {"requests_per_second": 2},
        {"requests_per_second": 0.5, "arrivals": "even", "prompt_tokens": 1000, "shared_prefix_tokens": 512},
        {"requests_per_second": 0.002},
        {"requests_per_second": 40, "prompt_tokens": {"min": 700, "max": 900}, "shared_prefix_tokens": 640},
    ],
)
def test_our_exported_traffic_reads_back_as_what_it_came_from(tmp_path, keys):
    design = ms.estimate(model="llama-3.1-8b", engine="vllm", hardware="h100-sxm", traffic=keys)
    found = read_trace(saved(tmp_path, load_test_files(design.specification)[0]["traffic.jsonl"], "t.jsonl"))
    assert found.requests_per_second == pytest.approx(keys["requests_per_second"], rel=0.01)
    assert found.shared_prefix_tokens == keys.get("shared_prefix_tokens", 0)


PIECES = [
    "0",
    "1",
    "12",
    "2025",
    "03",
    "1741996710",
    "-",
    "/",
    ".",
    ",",
    ":",
    " ",
    "T",
    "Z",
    "PM",
    "Mar",
    '"',
    "s",
]
CELLS = st.lists(st.sampled_from([*PIECES, "2025-03-14", "23:50:00", "+0100", "e99"]), max_size=5).map(
    "".join
)


@given(st.lists(CELLS, min_size=2, max_size=4), st.booleans())
def test_no_times_crash_the_reader(tmp_path_factory, times, as_json):
    text = "time;prompt;output\n" + "".join(f"{time};5;5\n" for time in times)
    if as_json:
        text = "".join(json.dumps({"time": time, "prompt": 5, "output": 5}) + "\n" for time in times)
    try:
        found = read_trace(saved(tmp_path_factory.getbasetemp(), text))
    except InputError as error:
        assert "trace.csv" in str(error)
    else:
        assert 0 < found.span_s < float("inf")
