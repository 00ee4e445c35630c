"""Each agent of a Forage world as its own process, exchanging UDP datagrams on loopback.

The nodes stand in a line, and each talks only to its neighbours. After three rounds they know
just what `scheme.fuse` gives the same agents.
"""

import argparse
import multiprocessing
import socket

import numpy as np

import commzoo
from commzoo import comms

ROUNDS = 3


def run_node(identity: int, sensed: np.ndarray, radio: socket.socket, neighbours: list, results) -> None:
    node = comms.Node(comms.load("pisa-96"), identity)
    node.observe(sensed)
    radio.settimeout(120)
    waiting: dict[int, list[bytes]] = {round_: [] for round_ in range(ROUNDS)}
    for round_ in range(ROUNDS):
        # The round's number is this example's own framing: a faster neighbour may be one round ahead.
        datagram = bytes([round_]) + node.message()
        for address in neighbours:
            radio.sendto(datagram, address)
        while len(waiting[round_]) < len(neighbours):
            received = radio.recv(2048)
            waiting[received[0]].append(received[1:])
        for message in waiting[round_]:
            node.receive(message)
    results.put((identity, node.known()))


def in_order(objects: np.ndarray) -> np.ndarray:
    return objects[np.argsort(objects[:, 0])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=5)
    count = parser.parse_args().agents
    obs = commzoo.make_batch("Forage-v0", 1, n_agents=count, n_objects=16).reset(seed=0).obs
    objects, mask = obs["objects"][0], obs["mask"][0]
    links = np.array([(a, b) for a in range(count) for b in (a - 1, a + 1) if 0 <= b < count]).T

    context = multiprocessing.get_context("spawn")
    results, radios = context.Queue(), [socket.socket(type=socket.SOCK_DGRAM) for _ in range(count)]
    for radio in radios:
        radio.bind(("127.0.0.1", 0))
    for i, radio in enumerate(radios):
        neighbours = [radios[j].getsockname() for j in links[1, links[0] == i]]
        arguments = (i, objects[i, mask[i]], radio, neighbours, results)
        context.Process(target=run_node, args=arguments, daemon=True).start()
    known = dict(results.get(timeout=180) for _ in radios)

    scheme = comms.load("pisa-96")
    fused, present = scheme.codec.decode(scheme.fuse(scheme.codec.encode(objects, mask), links, ROUNDS))
    for i in range(count):
        np.testing.assert_allclose(in_order(known[i]), in_order(fused[i, present[i]].numpy()), atol=1e-3)
        print(f"node {i} senses {mask[i].sum()} objects and knows {len(known[i])}: the same as the batch")
