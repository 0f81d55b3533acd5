"""Keeps every Python process that the tests start on loopback. It is found through PYTHONPATH."""

import sys

LOOPBACK = {"127.0.0.1", "::1", "localhost", None}


def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in LOOPBACK:
        raise OSError(f"Tests may reach loopback only, not {host}")


sys.addaudithook(refuse_other_hosts)
