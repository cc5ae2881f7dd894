"""Helps schemathesis to reach the gateway, and says why a valid request may still be refused.

Every default check runs. Only "valid data is accepted" has exceptions, for rules that JSON Schema
cannot state.
"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import schemathesis
from schemathesis import Case, HookContext, Response
from schemathesis.core.failures import Failure
from schemathesis.openapi.checks import RejectedPositiveData

STOCK_DATE = "2000-01-01T00:00:00Z"
used_keys: set[str] = set()


@schemathesis.hook
def filter_case(context: HookContext, case: Case[Any]) -> bool:
    """The coverage phase would repeat each of its requests for some 350 currency codes."""
    if not (case.meta and case.meta.phase.name == "coverage" and isinstance(case.body, dict)):
        return True
    code = str(case.body.get("currency"))
    is_listed = case.meta.generation.mode.is_positive and re.fullmatch("[A-Za-z]{3}", code)
    return not is_listed or code in ("AED", "jpy", "KWD")


@schemathesis.hook
def before_call(context: HookContext, case: Case[Any], kwargs: dict[str, Any]) -> None:
    """With its few keys and its stock date, nearly every request would be a conflict or expired."""
    if not (case.meta and case.meta.generation.mode.is_positive and isinstance(case.body, dict)):
        return
    if key := case.headers.get("Idempotency-Key"):
        if key in used_keys:
            key = case.headers["Idempotency-Key"] = f"fresh-{len(used_keys)}"
        used_keys.add(key)
    for field in ("created_at", "execute_before"):
        if case.body.get(field) == STOCK_DATE:
            case.body[field] = (datetime.now(UTC) + timedelta(minutes=10)).isoformat()


def is_rightly_refused(body: Mapping[str, object], response: Response) -> bool:
    answer = response.json()
    # The gateway declined, or the key was used for another payment.
    if response.status_code in (402, 422):
        return True
    # A date lies on the wrong side of today.
    if response.status_code == 410 or answer.get("detail") == "created_at: it is far in the future":
        return body.get("created_at") is not None
    if answer["status"] == "failed":
        return body.get("execute_before") is not None
    # To JSON Schema 20.0 is an integer. As an amount it is likely a mistake of units.
    field = answer.get("detail", "").partition(":")[0]
    return isinstance(body.get(field), float)


@schemathesis.hook
def filter_failure(
    context: HookContext, failure: Failure, case: Case[Any], response: Response
) -> bool:
    if isinstance(failure, RejectedPositiveData) and isinstance(case.body, dict):
        return not is_rightly_refused(case.body, response)
    return True
