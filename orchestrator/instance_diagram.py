"""An instance's diagram, with its path, waiters and incidents marked."""

from collections import Counter
from itertools import islice

from orchestrator import diagrams, records
from orchestrator.client import Client

PATH_ENTRIES = 10_000  # Of a longer history, only the start and the latest steps are read.
LATEST_STEPS = 20
INCIDENTS_COUNTED = 1000

_ON_THE_PATH = ("started", "loop_started", "completed")  # The history also has repairs, which visit no element.


def diagram_of(client: Client, instance: records.Instance) -> str:
    path = list(islice(client.history(instance.id), PATH_ENTRIES))
    if len(path) == PATH_ENTRIES:
        path += client.history(instance.id).page(None, LATEST_STEPS, newest_first=True).items
    waiting: Counter[str] = Counter()
    for each in client.count_waiters(instance.id):
        waiting[each.element_id] += each.count
    marks = diagrams.Marks(
        visited={each.element_id for each in path if each.event in _ON_THE_PATH},
        waiting=waiting,
        incidents=Counter(each.element_id for each in islice(client.incidents(instance.id), INCIDENTS_COUNTED)),
    )
    model = client.model(instance.process_id, instance.version)
    return diagrams.draw(model, process_id=instance.process_id, marks=marks)
