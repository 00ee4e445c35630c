"""A sweep on two Ray nodes on loopback, of which the one that is not the head is killed in mid-run.

`python ray_cluster.py OUT` prints the sweep's result. test_sweep.py sets the environment that this needs.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path

from ray.cluster_utils import Cluster

from commzoo.jobs.sweep import sweep
from commzoo.runs.folder import CHECKPOINT, RESULT

# A head that `ray.init` did not start reports that its statistics are off. This is no URL, so it cannot.
os.environ["RAY_USAGE_STATS_REPORT_URL"] = "nowhere"
out = Path(sys.argv[1])
quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
cluster = Cluster()
bare = {"node_ip_address": "127.0.0.1", "resources": {"TPU": 0}, "include_log_monitor": False}
cluster.add_node(**bare, include_dashboard=False, no_monitor=True, _system_config=quick)
worker = cluster.add_node(**bare)


def kill_worker():
    # Each node has room for one of the two runs, and neither can end while the gate is shut.
    while len([*out.glob(f"*/{CHECKPOINT}")]) < 2:
        time.sleep(0.05)
    assert not [*out.glob(f"*/{RESULT}")]
    cluster.remove_node(worker, allow_graceful=False)
    Path("gate").touch()


threading.Thread(target=kill_worker, daemon=True).start()
print(json.dumps(sweep("sweep.toml", out=out, address=cluster.address, progress=False)))
cluster.shutdown()
