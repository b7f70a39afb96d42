import json

import pytest

import amos_py as amos
from amos_py.cli import main

TOPOLOGY = (
    "Layer name,IFMAP Height,IFMAP Width,Filter Height,Filter Width,Channels,Num Filter,Strides\n"
    "first,4,4,1,1,16,16,1\nsecond,4,4,1,1,16,16,1\n"
)


@pytest.mark.parametrize(
    ("command", "key"),
    [("tune --trials 1 --strategy random", "tasks"), ("bench --trials 1 --strategy random", "cases")],
)
def test_a_command_takes_the_sizes_of_a_network_and_merges_its_layers(gpu, tmp_path, capsys, command, key):
    (tmp_path / "net.csv").write_text(TOPOLOGY)
    assert main([*command.split(), str(tmp_path / "net.csv"), "--dim", "batch=3", "--json"]) == 0
    printed = capsys.readouterr()
    assert [each["workload"] for each in json.loads(printed.out)[key]] == [
        "conv2d:n=3,c=16,h=4,w=4,k=16,r=1,s=1"
    ]
    assert "no padding" in printed.err


def test_a_workload_has_no_symbolic_size():
    with pytest.raises(amos.InputError, match="a workload states its own"):
        amos.check("dense:m=1,n=1,k=1", dim={"batch": 2})
