import subprocess
import sys

PROGRAM = """
import torch
before = dict(vars(torch.jit))
from commzoo.comms.aggregation import CodecAggregation
from torch_geometric.nn import GCNConv, Sequential, SimpleConv

assert {name: vars(torch.jit)[name] for name in before} == before
assert hasattr(torch.jit, "script") == ("script" in before)
model = Sequential("x, edge_index", [(GCNConv(2, 2), "x, edge_index -> x")])
assert model(torch.ones(2, 2), torch.tensor([[0], [1]])).shape == (2, 2)
print(SimpleConv("sum")(torch.tensor([[1.0], [2.0], [4.0]]), torch.tensor([[0, 1], [2, 2]])).tolist())
"""


def test_pyg_loads_without_a_warning_and_leaves_torch_as_it_was():
    done = subprocess.run([sys.executable, "-W", "error", "-c", PROGRAM], text=True, capture_output=True)
    assert (done.stdout, done.stderr) == ("[[0.0], [0.0], [3.0]]\n", "")
