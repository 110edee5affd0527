import re
from pathlib import Path

import pytest

from orchestrator.builder import Process

DOCS = Path(__file__).parents[3] / "docs"


def python_in(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_manuals_processes_deploy_without_warnings(sandbox):
    names = {"client": sandbox}
    exec(python_in("builder.md"), names)
    deployed = [sandbox.deploy(each.to_bpmn()) for each in names.values() if isinstance(each, Process)]
    assert [each.processes[0].id for each in deployed] == ["order", "report", "loan", "trial"]
    assert "2 waiters" in names["svg"]
