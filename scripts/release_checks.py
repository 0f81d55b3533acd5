"""The slower checks of what gets shipped, in tests/release. Arguments go to pytest."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bootstrap import ROOT, conda_environment, development_environment, program, python_environment, run


def python_313() -> Path:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for candidate in [shutil.which("python3.13"), *pyenv.glob("versions/3.13.*/bin/python")]:
        if candidate and subprocess.run([candidate, "--version"], capture_output=True, check=False).returncode == 0:
            return Path(candidate)
    return conda_environment("python313", "python=3.13") / "bin/python"


def installed_copies(python: Path, folder: Path) -> dict[str, str]:
    """The command, installed from a wheel of the working tree and from the git URL of its last commit."""
    uv = (python, "-m", "uv", "--quiet")
    run(*uv, "build", "--wheel", "--out-dir", folder)
    commands = {}
    for name, source in (("WHEEL", next(folder.glob("*.whl"))), ("GIT", f"git+{ROOT.as_uri()}")):
        run(*uv, "venv", "--python", python, folder / name)
        run(*uv, "pip", "install", "--python", program(folder / name), "--constraint", "requirements.txt", str(source))
        commands[f"FACTOTUM_FROM_{name}"] = str(program(folder / name, "factotum"))
    return commands


def main() -> None:
    run(sys.executable, ROOT / "scripts/lock.py", "--check")
    python = development_environment()
    worker = python_environment(
        "worker", "requirements.txt", "tests/release/requirements-worker.txt", python=python_313()
    )
    with tempfile.TemporaryDirectory() as folder:
        tools = {"WORKER_PYTHON": str(worker)} | installed_copies(python, Path(folder))
        run(python, "-m", "pytest", "-q", "tests/release", *sys.argv[1:], env=os.environ | tools)


if __name__ == "__main__":
    main()
