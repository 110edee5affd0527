"""`make compatibility`: the demo and the tests on other Pythons, and with the lowest declared dependency versions.

Each run installs from a registry into an environment of its own, so this is not part of `make test`. Arguments go to
pytest. PYTHON_OLDEST and PYTHON_NEWEST name the interpreters, if they are not python3.11 and python3.13 on the path.
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[3]


def lowest_versions():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return [each.partition(",")[0].replace(">=", "==") for each in declared]


def passes(python, requirements, pytest_arguments):
    with TemporaryDirectory(prefix="orchestrator-") as folder:
        programs = Path(folder, "bin")
        commands = [
            [python, "-m", "venv", folder],
            [programs / "pip", "install", "--quiet", "--disable-pip-version-check", "-e", ".[dev]", *requirements],
            [programs / "orchestrator", "demo"],
            [programs / "python", "-m", "pytest", "-q", "-p", "no:cacheprovider", *pytest_arguments],
        ]
        try:
            return all(subprocess.run(command, cwd=ROOT).returncode == 0 for command in commands)
        except FileNotFoundError as error:
            print(f"{error.filename} is not installed.", flush=True)
            return False


def main():
    oldest, newest = os.environ.get("PYTHON_OLDEST", "python3.11"), os.environ.get("PYTHON_NEWEST", "python3.13")
    runs = {
        "the oldest Python, with the lowest declared versions": (oldest, lowest_versions()),
        "the newest Python, with the newest versions": (newest, []),
    }
    results = {name: passes(*run, sys.argv[1:] or ["--numprocesses=3"]) for name, run in runs.items()}
    for name, passed in results.items():
        print(f"{'passed' if passed else 'FAILED'}: {name}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
