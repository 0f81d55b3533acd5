"""Sets itself up, then runs the linters and all but the slow tests. Arguments go to pytest, and skip the linters."""

import sys

from bootstrap import development_environment, program, run

if __name__ == "__main__":
    python = development_environment()
    if not sys.argv[1:]:
        run(python, "-m", "ruff", "check")
        run(python, "-m", "ruff", "format", "--check")
        run(python, "-m", "mypy")
        run(program(python.parent.parent, "lint-imports"), "--no-cache")
    run(python, "-m", "pytest", *(sys.argv[1:] or ["-q", "-n", "3", "-m", "not slow"]))
