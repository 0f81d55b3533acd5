"""Factotum's triggers. The work is imported on first use, because one failing import here would hide them all."""

import json
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

import azure.functions as func

from shared.operations import MODULES

if TYPE_CHECKING:
    from shared.core.reply import Reply

app = func.FunctionApp(http_auth_level=func.AuthLevel.FUNCTION)


def respond(produce: "Callable[[], Reply]") -> func.HttpResponse:
    try:
        reply = produce()
        status, body, headers = reply.status, reply.encode(), reply.headers
    except ImportError as error:
        logging.exception("A package is missing")
        problem = {
            "code": "BadDeployment",
            "message": f"{error}. Deploy again, with a remote build of requirements.txt.",
        }
        status, body, headers = 500, json.dumps({"ok": False, "error": problem, "warnings": []}).encode(), {}
    return func.HttpResponse(body, status_code=status, headers=headers, mimetype="application/json", charset="utf-8")


def register_operation(name: str) -> None:
    @app.function_name(name)
    @app.route(route=name, methods=["POST"])
    def operation(req: func.HttpRequest) -> func.HttpResponse:
        def produce() -> "Reply":
            from shared import dispatch
            from shared.core.run import Run

            return dispatch.call(name, req.get_body(), Run())

        return respond(produce)


for operation_name in MODULES:
    register_operation(operation_name)
