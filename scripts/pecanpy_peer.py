"""node2vec by PecanPy and gensim, for benchmark_bases.py. It runs in .venv-pecanpy, which lacks commzoo."""

import json
import sys
import time

import numpy as np
from gensim.models import Word2Vec
from pecanpy.pecanpy import PreComp


def main(edges: str, vectors: str, settings: dict) -> None:
    """The two halves of PecanPy's `embed`, timed apart. PreComp is its mode for small sparse graphs."""
    graph = PreComp(p=settings["p"], q=settings["q"], random_state=settings["seed"])
    graph.read_edg(edges, weighted=False, directed=False)
    graph.simulate_walks(1, 2)  # compiles what it can, and makes its tables, off the clock
    start = time.perf_counter()
    walks = graph.simulate_walks(settings["walks"], settings["length"] - 1)  # it counts steps, not states
    walked = time.perf_counter()
    model = Word2Vec(
        walks,
        vector_size=settings["dim"],
        window=settings["window"],
        negative=settings["negatives"],
        alpha=settings["learning_rate"],
        epochs=settings["epochs"],
        seed=settings["seed"],
        workers=settings["threads"],
        sg=1,
        min_count=0,
    )
    print(json.dumps({"walks": walked - start, "training": time.perf_counter() - walked}))
    np.save(vectors, model.wv[sorted(graph.nodes, key=int)])


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
