"""What operators do to the instances under load. None of it may change an outcome."""

import time

from orchestrator import InvalidInput
from tests.chaos.ledger import Suspension
from tests.chaos.retrying import insist


class Changes:
    """Each method may wait for a tree's lock, which a paused worker may have."""

    def __init__(self, client, ledger):
        self._client, self._ledger = client, ledger

    def cancel(self, instance_id):
        insist(lambda: self._client.cancel(instance_id))
        self._ledger.cancelled.add(instance_id)

    def migrate(self, instance_id, versions):
        for version in versions:
            if not self._while_active(instance_id, self._client.migrate, version=version):
                return
            self._ledger.migrations[instance_id] = (version, versions[-1])

    def migrate_all(self, process_id, version, batch_id):
        insist(lambda: self._client.migrate_all(process_id, version=version, batch_id=batch_id))
        self._ledger.batches.append(batch_id)

    def suspend_for(self, instance_id, seconds):
        if self._while_active(instance_id, self._client.suspend):
            before = self._waits(instance_id)
            time.sleep(seconds)
            self._ledger.suspensions.append(Suspension(instance_id, before, self._waits(instance_id)))
            insist(lambda: self._client.resume(instance_id))

    def _waits(self, instance_id):
        """Without its jobs, which may finish, and version 2's timers, which end with a job or a migration."""
        waiters = insist(lambda: list(self._client.waiters(instance_id)))
        return frozenset(each.id for each in waiters if each.kind != "job" and not each.element_id.endswith("limit"))

    def _while_active(self, instance_id, change, **arguments):
        try:
            insist(lambda: change(instance_id, **arguments))
        except InvalidInput:
            if insist(lambda: self._client.instance(instance_id)).state == "active":
                raise
            return False
        return True
