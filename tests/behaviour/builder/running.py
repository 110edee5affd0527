"""Short ways to run a built process."""

from orchestrator import current_job


def start(box, process, **variables):
    box.deploy(process.to_bpmn())
    return box.start(process.id, variables)


def record(box, names):
    """Serve these jobs. Gives the list of those that have run, each with its `item` if it has one."""
    done = []
    box.handlers |= dict.fromkeys(names, lambda item="": done.append(f"{current_job().type}{item}"))
    return done


def down():
    raise ConnectionError("down")
