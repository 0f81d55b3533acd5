"""Sets itself up and runs one benchmark from benchmarks/, as in: python3 scripts/benchmark.py listing"""

import sys

from bootstrap import install_azurite, install_postgres, python_environment, run

if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    python = python_environment(
        "benchmarks", "requirements.txt", "sandbox/requirements.txt", "benchmarks/requirements.txt"
    )
    install_azurite()
    install_postgres()
    run(python, "-m", f"benchmarks.{sys.argv[1]}", *sys.argv[2:])
