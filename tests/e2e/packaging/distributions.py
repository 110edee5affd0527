"""Building the package in each way, and installing it outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

from tests.conftest import available
from tests.support.servers import find_program

ROOT = Path(__file__).parents[3]
HOMES = {"orchestrator": "orchestrator", "models": "orchestrator/models", "tasks": "orchestrator/tasks"}


def call(*command, folder, **environment):
    environment = os.environ | {"PYTHONPATH": ""} | environment
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def files_under(folder):
    """Without following symlinks."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {path.relative_to(folder) for path in paths if "__pycache__" not in path.parts}


def product_files(root):
    return {Path(home, path) for folder, home in HOMES.items() for path in files_under(root / folder)}


def copy(names, target, *, symlinks):
    target.mkdir()
    for name in names:
        if (ROOT / name).is_dir():
            left_out = [
                "__pycache__",
                *([] if symlinks else [each.name for each in (ROOT / name).iterdir() if each.is_symlink()]),
            ]
            shutil.copytree(ROOT / name, target / name, symlinks=True, ignore=shutil.ignore_patterns(*left_out))
        else:
            shutil.copy(ROOT / name, target)


def checkout(source):
    copy([*HOMES, "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE"], source, symlinks=True)


def wheel(source):
    """From only what the Dockerfile copies, which thus is shown to be enough."""
    lines = re.findall(r"^COPY (?!--from)(.+) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    names = " ".join(lines).split()
    assert {f"!{name}" for name in names} <= set((ROOT / ".dockerignore").read_text().split())
    copy(names, source, symlinks=False)
    return build(source, "--wheel")


def sdist(source):
    checkout(source)
    return build(source, "--sdist")


def git_url(source):
    git = available(find_program, "git", "git")
    checkout(source)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for words in (["init"], ["add", "."], [*author, "commit", "--message=Everything"]):
        call(git, *words, folder=source, GIT_CONFIG_GLOBAL=os.devnull)
    return f"git+{source.as_uri()}"


def build(source, kind):
    call(sys.executable, "-m", "build", "--no-isolation", kind, folder=source)
    [built] = (source / "dist").iterdir()
    return built


def new_environment(folder):
    """It borrows this environment's dependencies, but not its editable install, which needs a .pth file of its own."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", vars={"base": folder}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return packages


@dataclass(frozen=True)
class Installation:
    programs: Path
    packages: Path
    built_from: set[Path]  # The product's files. Their source is gone.


def install(make, folder):
    source, programs = folder / "source", folder / "venv" / "bin"
    packages, distribution = new_environment(programs.parent), make(source)
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile")
    call(programs / "python", "-m", "pip", "install", *offline, "--ignore-installed", distribution, folder=folder)
    built_from = product_files(source)
    shutil.rmtree(source)
    return Installation(programs, packages, built_from)
