"""Sets itself up, starts the app in the sandbox and shows each operation. With --serve it stays up."""

import sys

from bootstrap import install_azurite, python_environment, run

if __name__ == "__main__":
    python = python_environment("demo", "requirements.txt", "sandbox/requirements.txt")
    install_azurite()
    run(python, "-X", "utf8", "-m", "sandbox.demo", *sys.argv[1:])
