"""Checking that the user may write to the Hub, and turning the Hub's errors into clear messages."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import get_token
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled
from huggingface_hub.utils import httpx

from prelingual.errors import InputError, RunError, require
from prelingual.publishing.contents import Publisher
from prelingual.publishing.rate_limits import causes, patiently

HOW_TO_RESUME = "Run the same command again to resume."


def check_access(publisher: Publisher) -> None:
    """Check that the user is logged in and that their account may write to the owner in `--repo`.

    The account does not show what a fine-grained token may do, so `upload` also checks each repository first.
    """
    require(get_token(), "You are not logged in to the Hub. Run `hf auth login`, or set HF_TOKEN.")
    account = patiently(publisher.api.whoami)
    roles = {org["name"].lower(): org.get("roleInOrg") for org in account.get("orgs", [])}
    owners = [account["name"].lower(), *(name for name, role in roles.items() if role != "read")]
    token_role = account.get("auth", {}).get("accessToken", {}).get("role")
    require(token_role != "read", "Your token may only read. Create one with write access, and run `hf auth login`.")
    require(
        publisher.owner.lower() in owners or (token_role == "fineGrained" and publisher.owner.lower() not in roles),
        f"You have no permission to write to {publisher.owner}. You may write to: {', '.join(owners)}.",
    )


@contextmanager
def hub_errors() -> Iterator[None]:
    """Replace HTTP and network errors by our own messages, since a library's message may quote the request."""
    try:
        yield
    except (OSError, RuntimeError, ValueError, httpx.HTTPError) as error:
        for cause in causes(error):
            if isinstance(cause, HfHubHTTPError | httpx.HTTPStatusError):
                raise _explain_http_error(cause) from None
        if any(
            isinstance(cause, httpx.TransportError | OfflineModeIsEnabled | LocalEntryNotFoundError)
            for cause in causes(error)
        ):
            raise RunError(
                f"Cannot reach the Hub: check the network, and that HF_HUB_OFFLINE is not set. {HOW_TO_RESUME}"
            ) from None
        raise


def _explain_http_error(error: HfHubHTTPError | httpx.HTTPStatusError) -> Exception:
    status = error.response.status_code
    detail = ""
    if message := getattr(error, "server_message", None):
        without_token = str(message).replace(get_token() or "hf_", "")
        detail = ": " + " ".join(without_token.split())[:300].rstrip(".")
    if status == 401:
        return InputError("The Hub does not accept your token. Run `hf auth login`, or correct HF_TOKEN.")
    if status == 403:
        return InputError(f"Your token has no permission to write there{detail}.")
    if status == 412:
        return RunError(f"Someone else changed the repository meanwhile. Their changes were kept. {HOW_TO_RESUME}")
    if status == 429:
        return RunError(f"The Hub's rate limit was reached (429){detail}. {HOW_TO_RESUME}")
    return RunError(f"The Hub answered {status}{detail}. {HOW_TO_RESUME}")
