"""Writes requirements.txt from pyproject.toml. Pins are kept unless --upgrade is given; --check only compares."""

import sys
import tempfile
from pathlib import Path

from bootstrap import ROOT, development_environment, run

HEADER = "# Generated from pyproject.toml by scripts/lock.py. Azure's remote build installs this file.\n"


def resolved(upgrade: bool) -> str:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "requirements.txt")
        output.write_text("" if upgrade else (ROOT / "requirements.txt").read_text())
        options = ["--universal", "--python-version=3.11", "--no-header", "--no-annotate", "--quiet"]
        run(development_environment(), "-m", "uv", "pip", "compile", "pyproject.toml", *options, "-o", output)
        return HEADER + output.read_text()


if __name__ == "__main__":
    text = resolved("--upgrade" in sys.argv)
    if "--check" not in sys.argv:
        (ROOT / "requirements.txt").write_text(text)
    elif text != (ROOT / "requirements.txt").read_text():
        sys.exit("requirements.txt has drifted from pyproject.toml. Run: python3 scripts/lock.py")
