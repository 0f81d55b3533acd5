"""Sets itself up and runs one benchmark from benchmarks/, as in: python3 scripts/benchmark.py listing"""

import sys

from bootstrap import install_azurite, install_postgres, python_environment, run

if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    # Start-up is measured without the peers, since httpx imports more when it finds their dependencies.
    name, peers = ("demo", []) if sys.argv[1] == "cold_start" else ("benchmarks", ["benchmarks/requirements.txt"])
    python = python_environment(name, "requirements.txt", "sandbox/requirements.txt", *peers)
    install_azurite()
    install_postgres()
    run(python, "-m", f"benchmarks.{sys.argv[1]}", *sys.argv[2:])
