"""Keeps the values of `${envvar:NAME}` out of what is stored, and literal secrets off the page.

A job carries a token for each variable, which the worker fills in as the trial starts.
"""

import os
import re
from collections.abc import Mapping
from typing import Any

from sweeps.configs.formats.scalars import needs_quotes
from sweeps.core.job import VARIABLES
from sweeps.core.values import mapped
from sweeps.definition.sweep import Sweep
from sweeps.jobs.param_usage import variables_used

MASK = "***"
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY|CREDENTIALS?|WEBHOOK|(^|_)(KEY|PASS|PW|PAT|AUTH|DSN|COOKIE))(_|$)",
    re.IGNORECASE,
)
# A password in a URL, the prefixes of well-known keys, or a long run of letters and digits.
_SECRET_VALUE = re.compile(
    r"://[^/\s]*:[^/\s]*@|^(sk-|hf_|gh[pousr]_|github_pat_|glpat-|xox\w-|AKIA|Bearer |-----BEGIN)\S{8}"
    r"|^(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+=]{32,}$"
)


def looks_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))


def masked_env(env: Mapping[str, str]) -> dict[str, str]:
    """A sweep's `env`, for a page. A bare placeholder gives nothing away."""
    hidden = {name for name, text in env.items() if looks_secret(name, text) and re.sub(r"\$\{[^{}]*\}", "", text)}
    return {name: MASK if name in hidden else text for name, text in env.items()}


def masked(sweep: Sweep, text: str) -> str:
    """Any text for a page, such as a command or a log, without the secrets that the sweep file holds or names."""
    values = {sweep.env[name] for name, shown in masked_env(sweep.env).items() if shown == MASK}
    # Results stored by the first release have these in their commands.
    values |= {value for name in variables_used(sweep) if looks_secret(name, value := os.environ.get(name, ""))}
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= 6:  # a shorter one turns up everywhere by chance
            text = text.replace(value.replace("'", "'\"'\"'"), MASK).replace(value, MASK)
    return text


def revealed(text: str) -> str:
    return VARIABLES.sub(lambda token: os.environ.get(token[1], ""), text)


def revealed_unless_secret(text: str) -> str:
    return VARIABLES.sub(lambda token: token[0] if looks_secret(token[1], value := revealed(token[0])) else value, text)


def needs_escaping(value: str) -> bool:
    """Whether it could break, or change its type in, a config, JSON or a quoted text."""
    return needs_quotes(value) or not re.fullmatch(r"[\w/.][\w/.+=:@%~-]*(?<!:)", value)


def safe_to_quote(value: Any) -> Any:
    """The worker fills tokens in as they are, so a value that needs escaping must be there beforehand."""

    def fill(token: re.Match[str]) -> str:
        return text if needs_escaping(text := revealed(token[0])) else token[0]

    return mapped(lambda one: VARIABLES.sub(fill, one) if isinstance(one, str) else one, value)
