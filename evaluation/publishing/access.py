"""Whether the user may write, and what the Hub's refusals mean."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import get_token
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled
from huggingface_hub.utils import httpx

from prelingual.errors import InputError, RunError, require
from prelingual.evaluation.publishing.packages import Desk

AGAIN = "The same command goes on from where this stopped."


def check_access(desk: Desk) -> None:
    """As far as the account tells. A fine-grained token is tried on each repository before any upload."""
    require(get_token(), "You are not logged in to the Hub. Run `hf auth login`, or set HF_TOKEN.")
    account = desk.api.whoami()
    roles = {org["name"].lower(): org.get("roleInOrg") for org in account.get("orgs", [])}
    owners = [account["name"].lower(), *(name for name, role in roles.items() if role != "read")]
    token = account.get("auth", {}).get("accessToken", {}).get("role")
    require(token != "read", "Your token may only read. Make one that may write, and run `hf auth login`.")
    require(
        desk.owner.lower() in owners or (token == "fineGrained" and desk.owner.lower() not in roles),
        f"You have no permission to write to {desk.owner}. You may write to: {', '.join(owners)}.",
    )


@contextmanager
def hub_errors() -> Iterator[None]:
    """In our own words, since a library's message may quote a request."""
    try:
        yield
    except (OSError, RuntimeError, ValueError, httpx.HTTPError) as error:
        for cause in _causes(error):
            if isinstance(cause, HfHubHTTPError | httpx.HTTPStatusError):
                raise _refusal(cause) from None
        if any(
            isinstance(cause, httpx.TransportError | OfflineModeIsEnabled | LocalEntryNotFoundError)
            for cause in _causes(error)
        ):
            raise RunError(
                f"Cannot reach the Hub: check the network, and that HF_HUB_OFFLINE is not set. {AGAIN}"
            ) from None
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The client wraps a failed upload in errors of other kinds."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _refusal(error: HfHubHTTPError | httpx.HTTPStatusError) -> Exception:
    status, said = error.response.status_code, getattr(error, "server_message", None)
    said = f": {' '.join(str(said).replace(get_token() or 'hf_', '').split())[:300].rstrip('.')}" if said else ""
    if status == 401:
        return InputError("The Hub does not accept your token. Run `hf auth login`, or correct HF_TOKEN.")
    if status == 403:
        return InputError(f"Your token has no permission to write there{said}.")
    if status == 412:
        return RunError(f"Someone changed the repository meanwhile, and nothing of theirs was replaced. {AGAIN}")
    if status == 429:
        return RunError(f"The Hub asks for a pause (429){said}. {AGAIN}")
    return RunError(f"The Hub answered {status}{said}. {AGAIN}")
