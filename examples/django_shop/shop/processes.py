"""`manage.py orchestrator deploy` finds this, and any model in a processes/ folder."""

from orchestrator.builder import Process

returns = Process("return")
with returns.user_task("inspect").timeout("P30D"):
    returns.end(instance=True)
returns.job("shop.tasks.refund")
