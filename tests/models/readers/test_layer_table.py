import pytest

from moosearch.errors import InputError
from moosearch.models.readers.layer_table import MAX_LAYERS, Layer, read_layer_table

HEADER = "layer_id,layer_type,base_latency_ms,base_memory_mb,sensitivity,param_count\n"


def test_a_spreadsheets_file_reads_as_the_clean_one(tmp_path):
    path = tmp_path / "layers.csv"
    header = "Layer ID;Layer Type;Base Latency ms;Base Memory MB;Sensitivity;Param Count"
    path.write_text(f"My network\r\n\r\n{header}\r\nstem;conv;1,5;2;0,25;1e6\r\n;;;;;\r\n", encoding="utf-16")
    assert read_layer_table(path).layers == (Layer("stem", "conv", 1.5, 2.0, 0.25, 1_000_000),)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,conv,1,1,0.1,5\nA,conv,1,1,0.1,5", 'line 3, column "layer_id".*already appears on line 2'),
        ("a,conv,-1,1,0.1,5", 'line 2, column "base_latency_ms"'),
        ("a,conv,1,nan,0.1,5", 'line 2, column "base_memory_mb"'),
        ("a,conv,1,1,inf,5", 'line 2, column "sensitivity"'),
        ("a,conv,1,1,0.1,5.5", "5.5 is not a whole number"),
        ("a,conv,1e300,1,0.1,5", "above the limit"),
        ("a,conv,0,1,0.1,5", "would take no time"),
        ("".join(f"l{n},conv,1,1,0.1,5\n" for n in range(MAX_LAYERS + 1)), "more than the limit of 20,000"),
    ],
    ids=range(8),
)
def test_a_bad_table_is_refused_with_its_place(tmp_path, rows, message):
    (tmp_path / "layers.csv").write_text(HEADER + rows)
    with pytest.raises(InputError, match=message):
        read_layer_table(tmp_path / "layers.csv")
