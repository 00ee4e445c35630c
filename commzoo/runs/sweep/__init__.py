"""Many runs from one grid of options, spread over the cores or machines of a Ray cluster.

`grid` names the runs, and `cluster` decides when to send each. `ray_tasks` makes the calls to Ray, usually
inside the separate process of `ray_process`.
"""
