"""The rows of the table, by the names that `--only` takes. Each docstring is that row's method."""

from benchmarks.rows import backlogs, fan_outs, jobs, lateness, migration, orders, populations, siblings

ROWS = {
    "drain": orders.drain,
    "send": orders.send,
    "send-many": orders.send_many,
    "latency": orders.latency,
    "three-jobs": jobs.three_jobs,
    "one-process": jobs.one_process,
    "chain": jobs.durable_chain,
    "job-fan-out": jobs.job_fan_out,
    "siblings": siblings.siblings,
    "waiters": populations.own_keys,
    "shared-key": populations.shared_key,
    "lateness": lateness.lateness,
    "fan-out": fan_outs.fan_out,
    "opening": fan_outs.opening,
    "timers-due": fan_outs.timers_due,
    "mixed": backlogs.mixed,
    "bystanders": backlogs.bystanders,
    "signals": backlogs.signals,
    "migration": migration.migration,
}
NEED_PEERS = {"drain", "send", "send-many", "three-jobs", "one-process", "siblings"}
