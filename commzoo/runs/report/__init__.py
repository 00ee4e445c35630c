"""From evaluated runs to a report.

`comparison` groups the runs by task and method, and `statistics` gives each group its figures. `page` and
`plots` show them as HTML, and `table` as CSV. Opening and evaluating runs is the job of `jobs.report`.
"""
