"""Waiting out the Hub's rate limits. `huggingface_hub` waits by itself only for downloads, listings and uploads."""

import re
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import httpx, parse_ratelimit_headers

from prelingual.console import duration, note

MOST_WAITS = 6
"""How often one call is refused before we give up. If the Hub names no time, the waits add up to about a minute."""
SECONDS = frozendict(second=1, minute=60, hour=3600, day=86_400)


def patiently[**P, T](call: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
    """Make a call to the Hub. If it is refused with a 429, say so, wait as long as the Hub asks, and try again."""
    waits = 0
    while True:
        try:
            return call(*arguments, **options)
        except Exception as error:
            responses = (
                each.response for each in causes(error) if isinstance(each, HfHubHTTPError | httpx.HTTPStatusError)
            )
            refusal = next((response for response in responses if response.status_code == 429), None)
            if refusal is None or waits == MOST_WAITS:
                raise
            seconds = _seconds_asked(refusal) or 2**waits
        until = datetime.now() + timedelta(seconds=seconds)
        note(
            f"The Hub's rate limit was reached. Waiting {duration(seconds)}, until {until:%a %H:%M:%S}. "
            "You can also press Ctrl-C, and run the same command later."
        )
        time.sleep(seconds)
        waits += 1


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error and the chain of its causes. The Hub client wraps a failed upload in errors of other types."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _seconds_asked(response: httpx.Response) -> int | None:
    """Read how long to wait, and add a second for rounding.

    The quotas on creations and commits give their time only in words. The header then describes another quota.
    """
    words = response.text if response.is_closed else ""
    if match := re.search(rf"retry this action in \D{{0,12}}(\d{{1,6}}) ({'|'.join(SECONDS)})", words):
        return int(match[1]) * SECONDS[match[2]] + 1
    if (limit := parse_ratelimit_headers(response.headers)) and not limit.remaining:
        return limit.reset_in_seconds + 1
    retry_after = response.headers.get("Retry-After", "")
    return int(retry_after) + 1 if retry_after.isdecimal() else None
