"""Installs what the scripts need, inside the checkout. Uses the standard library alone."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"


def run(*command: str | Path, cwd: Path = ROOT, env: dict[str, str] | None = None) -> None:
    """Run a command, and stop with its status if it fails."""
    try:
        status = subprocess.run(command, cwd=cwd, env=env, check=False).returncode
    except KeyboardInterrupt:
        status = 130
    if status:
        sys.exit(status)


def program(environment: Path, name: str = "python") -> Path:
    return environment / "Scripts" / f"{name}.exe" if os.name == "nt" else environment / "bin" / name


def once(stamp: Path, inputs: list[Path], install: Callable[[], None]) -> None:
    """Install again only when the files that describe the installation have changed."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        install()
        stamp.write_text(digest)


def python_environment(name: str, *requirements: str, python: str | Path = sys.executable) -> Path:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Factotum needs Python 3.11 or later.")
    folder = TOOLS / name

    def install() -> None:
        print(f"Installing Python packages into {folder.relative_to(ROOT)} ...", flush=True)
        run(python, "-m", "venv", folder)
        run(
            program(folder),
            "-m",
            "pip",
            "install",
            "--quiet",
            "--disable-pip-version-check",
            *(f"-r{file}" for file in requirements),
        )

    once(folder / "installed", [ROOT / file for file in ("requirements.txt", *requirements)], install)
    return program(folder)


def install_azurite() -> None:
    npm = shutil.which("npm")
    if not npm:
        sys.exit("Azurite, the storage emulator, needs Node.js 20 or later. Install it and run this again.")
    folder = ROOT / "sandbox"

    def install() -> None:
        print("Installing Azurite into sandbox/node_modules ...", flush=True)
        run(
            npm,
            "install",
            "--ignore-scripts",
            "--no-package-lock",
            "--no-audit",
            "--no-fund",
            "--loglevel=error",
            cwd=folder,
        )

    once(folder / "node_modules/installed", [folder / "package.json"], install)


def development_environment(python: str | Path = sys.executable, name: str = "dev") -> Path:
    install_azurite()
    return python_environment(
        name, "requirements.txt", "sandbox/requirements.txt", "requirements-dev.txt", python=python
    )
