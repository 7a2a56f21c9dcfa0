"""A client for any server that speaks OpenAI's chat completions."""

import ipaddress
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import InvalidHeader, LocationParseError
from urllib3.util import Url, parse_url

from captionzoo.errors import UsageError, UserError

log = logging.getLogger(__name__)

KEY_VARIABLE = "CAPTIONZOO_API_KEY"
OPENAI_URL = "https://api.openai.com"
RETRIES = 3
LONGEST_WAIT = 60  # seconds
CONNECT_TIMEOUT = 10
_PATH = "/chat/completions"
# Servers refuse these one by one: some take no `n` or `seed`, and reasoning models fix their own sampling.
_OPTIONAL = ("n", "seed", "temperature", "top_p", "max_tokens")
_MENDS = {
    401: f"Set {KEY_VARIABLE} to this server's key.",
    403: f"Check that {KEY_VARIABLE} may use this model.",
    404: "Check --model, and --endpoint, which usually ends in /v1.",
    429: "Try again later, or check the account's quota.",
}


class EndpointError(UserError):
    """The server could not be reached, or would not answer."""


class _Retry(Retry):
    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        with suppress(InvalidHeader):
            seconds = super().get_retry_after(response)
            if seconds and seconds > LONGEST_WAIT:
                raise EndpointError(f"The endpoint is busy, and asks for a wait of {seconds:.0f} s. Try again then.")
            return seconds
        return None


class Endpoint:
    """`url` is the base, such as http://localhost:8080/v1. `timeout` is the longest silence, in seconds."""

    def __init__(self, url: str, model: str, *, timeout: float = 120, backoff: float = 1) -> None:
        address = _parsed(url)
        path = (address.path or "").rstrip("/").removesuffix(_PATH) or "/v1"
        self.model, self.timeout = model, timeout
        self.name = Url(address.scheme, None, address.host, address.port, path).url  # a query may hold a secret
        self._url = address._replace(path=path + _PATH, fragment=None).url
        self._key = api_key(url)
        self._refused: set[str] = set()
        self._session = requests.Session()
        self._session.trust_env = not _is_loopback(address)  # what is meant for this machine goes through no proxy
        self._session.auth = self._authorise  # which also keeps ~/.netrc out
        retry = _Retry(
            RETRIES,
            read=1,  # a request that timed out may still be billed
            allowed_methods=None,
            status_forcelist=(408, 429, 500, 502, 503, 504, 529),
            backoff_factor=backoff,
            raise_on_status=False,
        )
        self._session.mount(f"{address.scheme}://", HTTPAdapter(max_retries=retry))

    def chat(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        count: int = 1,
        seed: int = 0,
        max_tokens: int = 300,
        temperature: float = 0.7,
        top_p: float = 0.95,
    ) -> list[str]:
        """Up to `count` whole replies. One that is refused, cut off or empty is logged and left out."""
        request = {"model": self.model, "messages": list(messages), "max_tokens": max_tokens}
        request |= {"temperature": temperature, "top_p": top_p}
        outcomes: list[tuple[str, str]] = []
        while (missing := count - len(outcomes)) > 0:  # a server that ignores `n` gives one at a time
            several = {"n": missing} if missing > 1 else {}
            outcomes += self._ask(request | several | {"seed": (seed * 1000 + len(outcomes)) % 2**31})
        for problem in dict.fromkeys(problem for _, problem in outcomes if problem):
            log.warning("%s %s.", self.name, self._redacted(problem))
        return [text for text, problem in outcomes[:count] if not problem]

    def _ask(self, request: dict[str, Any]) -> list[tuple[str, str]]:
        """At least one reply, each with its problem or ""."""
        body = {name: value for name, value in request.items() if name not in self._refused}
        if "max_tokens" in self._refused:
            body["max_completion_tokens"] = request["max_tokens"]
        response = self._post(body)
        if response.status_code in (400, 422):
            complaint = _complaint(response)
            if "content_filter" in response.text or "content_policy" in response.text:
                return [("", f"refused to write this: {complaint}")] * request.get("n", 1)
            words = "".join(letter if letter.isalnum() or letter == "_" else " " for letter in complaint).split()
            named = [name for name in _OPTIONAL if name in body and name in words]
            if suspects := named or {"n"} & body.keys():
                self._refused.update(suspects)
                return self._ask(request)
        if response.status_code != 200:
            mend = _MENDS.get(response.status_code, "")
            if response.is_redirect:
                mend = "Redirects are not followed. If you trust the new address, give it as --endpoint."
            raise self._error(f"answered {response.status_code}: {_complaint(response)}. {mend}")
        try:
            return [_outcome(choice) for choice in response.json()["choices"]] or [("", "gave an empty reply")]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._error(f"did not answer with a chat completion: {_complaint(response)}. {_MENDS[404]}") from None

    def _post(self, body: dict[str, Any]) -> requests.Response:
        try:
            timeouts = (CONNECT_TIMEOUT, self.timeout)
            return self._session.post(self._url, json=body, timeout=timeouts, allow_redirects=False)
        except requests.exceptions.SSLError:
            raise self._error("has no certificate that can be trusted. Check https:// against http://.") from None
        except requests.RequestException as error:
            problem = "did not answer in time" if "timed out" in str(error) else "cannot be reached"
            raise self._error(f"{problem}. Check --endpoint, and that the server is running.") from None

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _error(self, problem: str) -> EndpointError:
        return EndpointError(f"{self.name} {self._redacted(problem)}".strip())

    def _redacted(self, text: str) -> str:
        """Servers quote a key that they reject, and may send whole pages."""
        text = " ".join((text.replace(self._key, "[key]") if self._key else text).split())
        text = "".join(filter(str.isprintable, text))
        return text if len(text) <= 400 else f"{text[:280]} ... {text[-100:]}"


def api_key(url: str) -> str:
    """OPENAI_API_KEY belongs to OPENAI_BASE_URL, or else to OpenAI, and is sent nowhere else."""
    address, variable = _parsed(url), KEY_VARIABLE
    with suppress(UsageError):
        home = _parsed(os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)
        if not os.environ.get(variable) and (home.scheme, home.netloc) == (address.scheme, address.netloc):
            variable = "OPENAI_API_KEY"
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"{variable} holds characters that no key has. Set it again.")
    if key and address.scheme == "http" and not _is_loopback(address):
        raise UserError(f"http:// would send {variable} to {address.host} unencrypted. Use https://, or unset it.")
    return key


def _parsed(url: str) -> Url:
    with suppress(LocationParseError):
        address = parse_url(url.strip())
        if address.auth:
            raise UsageError(f"--endpoint takes no name or password. Put the key in {KEY_VARIABLE}.")
        if address.scheme in ("http", "https") and address.host:
            return address
    raise UsageError("--endpoint takes an address such as http://localhost:8080/v1 or https://example.com/v1.")


def _is_loopback(address: Url) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(str(address.host).strip("[]")).is_loopback
    return address.host == "localhost"


def _complaint(response: requests.Response) -> str:
    with suppress(ValueError, LookupError, TypeError):
        return str(response.json()["error"]["message"]).rstrip(".")
    return response.text.strip() or response.reason


def _outcome(choice: dict[str, Any]) -> tuple[str, str]:
    message, ending = choice.get("message") or {}, choice.get("finish_reason")
    if message.get("refusal") or ending == "content_filter":
        return "", f"refused to write this: {(message.get('refusal') or 'content filter').rstrip('.')}"
    if ending == "length":
        return "", "cut a reply off at the token limit"
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    text = content.rpartition("</think>")[2].strip()  # some servers leave a model's reasoning in
    return text, "" if text else "gave an empty reply"
