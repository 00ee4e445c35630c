"""The experiments of docs/graph-results.md: `python -m scripts.graph_paper`."""
