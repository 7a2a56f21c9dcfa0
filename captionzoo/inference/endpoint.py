"""A client for any server that speaks OpenAI's chat completions."""

import ipaddress
import json
import logging
import os
import re
import ssl
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import wait
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import anyio
import httpx2
from anyio.from_thread import start_blocking_portal

from captionzoo.errors import UsageError, UserError
from captionzoo.interruption import check_cancelled

log = logging.getLogger(__name__)

KEY_VARIABLE = "CAPTIONZOO_API_KEY"
OPENAI_URL = "https://api.openai.com"
RETRIES = 3
LONGEST_WAIT = 60  # seconds
CONNECT_TIMEOUT = 10
REASONING_TOKENS = 8000  # added to the limit for a model that thinks before it answers
REASONING_SLOWDOWN = 5  # and its deadline is this many times as long
MAX_REPLY_BYTES = 10_000_000
_PATH = "/chat/completions"
_RETRIED = (408, 429, 500, 502, 503, 504, 529)
# Servers refuse these one by one: some take no `n` or `seed`, and reasoning models fix their own sampling.
_OPTIONAL = ("n", "seed", "temperature", "top_p", "max_tokens", "max_completion_tokens")
_CUT_WHILE_REASONING = "cut a reply off at the token limit, while the model was still reasoning"
_MENDS = {
    401: f"Set {KEY_VARIABLE} to this server's key.",
    403: f"Check that {KEY_VARIABLE} may use this model.",
    404: "Check --model, and --endpoint, which usually ends in /v1.",
    429: "Try again later, or check the account's quota.",
}


class EndpointError(UserError):
    """The server could not be reached, or would not answer."""


class NoUsableReply(EndpointError):
    """The server works, but each of its replies was a refusal, a failure, empty or cut off."""


class _Reply(NamedTuple):
    text: str = ""
    problem: str = ""  # completes the sentence "The endpoint ..."


class _Response(NamedTuple):
    status: int
    headers: httpx2.Headers
    text: str

    def complaint(self) -> str:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            error = json.loads(self.text)["error"]
            return str(error if isinstance(error, str) else error["message"]).rstrip(".")
        if self.text.lstrip().startswith("<"):  # a proxy's error page, or the wrong site
            return "a web page" if self.status == 200 else httpx2.codes.get_reason_phrase(self.status)
        return self.text.strip() or httpx2.codes.get_reason_phrase(self.status)

    def retry_after(self) -> float | None:
        asked = self.headers.get("Retry-After", "")
        with suppress(ValueError):
            return int(asked) if asked.isdecimal() else parsedate_to_datetime(asked).timestamp() - time.time()
        return None


class Endpoint:
    """`url` is the base, such as http://localhost:8080/v1. `timeout` is the deadline for a whole reply, in seconds."""

    def __init__(self, url: str, model: str, *, timeout: float = 120, backoff: float = 1) -> None:
        address = _parsed(url)
        path = address.path.rstrip("/").removesuffix(_PATH) or "/v1"
        self.model = model
        self.timeout = timeout
        self.backoff = backoff
        self.name = str(address.copy_with(path=path, query=None, fragment=None))  # a query may hold a secret
        self._url = address.copy_with(path=path + _PATH, fragment=None)
        self._key = api_key(url)
        self._refused: set[str] = set()
        self._reasons = False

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
        """From 1 to `count` whole replies. `max_tokens` bounds each, apart from the model's reasoning."""
        request = {"model": self.model, "messages": list(messages), "max_tokens": max_tokens}
        request |= {"temperature": temperature, "top_p": top_p}
        check_cancelled()
        # Only a coroutine can be stopped in the middle of a read. Leaving the portal stops it and hangs up.
        with start_blocking_portal() as portal:
            asking = portal.start_task_soon(self._collect, request, count, seed)
            while not wait([asking], timeout=0.05).done:
                check_cancelled()
        replies = asking.result()
        texts = [reply.text for reply in replies if not reply.problem]
        problems = [f"{problem}." for problem in dict.fromkeys(reply.problem for reply in replies) if problem]
        if not texts:
            raise NoUsableReply(self._message(" It also ".join(problems)))
        for problem in problems:
            log.warning("%s", self._message(problem))
        return texts

    async def _collect(self, request: dict[str, Any], count: int, seed: int) -> list[_Reply]:
        replies: list[_Reply] = []
        async with self._client() as client:
            while (missing := count - len(replies)) > 0:  # a server that ignores `n` gives one at a time
                draw = {"seed": (seed * 1000 + len(replies)) % 2**31} | ({"n": missing} if missing > 1 else {})
                try:
                    replies += await self._ask(client, request | draw)
                except EndpointError as error:
                    if all(reply.problem for reply in replies):
                        raise
                    log.warning("%s", error)
                    break
        return replies[:count]

    def _client(self) -> httpx2.AsyncClient:
        try:
            return httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
                trust_env=not _is_loopback(self._url),  # what is meant for this machine goes through no proxy
            )
        except (ImportError, ValueError, OSError, httpx2.InvalidURL):  # their messages may quote a proxy's password
            mend = "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE. A SOCKS proxy needs `pip install socksio`."
            raise self._error(f"cannot be asked with these settings. {mend}") from None

    async def _ask(self, client: httpx2.AsyncClient, request: dict[str, Any]) -> list[_Reply]:
        """At least one reply. What it learns about the server holds for later requests too."""
        body = self._body(request)
        response = await self._post_with_retries(client, body)
        if response.status in (400, 422) and re.search("content_(filter|policy)", response.text):
            return [_Reply(problem=f"refused to write this: {response.complaint()}")] * request.get("n", 1)
        if refused := _refused_parameters(body, response):
            self._refused |= refused
            return await self._ask(client, request)
        replies = self._replies(response)
        if not self._reasons and any(reply.problem == _CUT_WHILE_REASONING for reply in replies):
            self._reasons = True
            return [reply for reply in replies if not reply.problem] or await self._ask(client, request)
        return replies

    def _body(self, request: dict[str, Any]) -> dict[str, Any]:
        limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        body = request | {limit: request["max_tokens"] + REASONING_TOKENS * self._reasons}
        return {name: value for name, value in body.items() if name not in self._refused}

    def _replies(self, response: _Response) -> list[_Reply]:
        if response.status != 200:
            mend = _MENDS.get(response.status, "")
            if httpx2.codes.is_redirect(response.status):
                mend = "Redirects are not followed. If you trust the new address, give it as --endpoint."
            raise self._error(f"answered {response.status}: {response.complaint()}. {mend}")
        try:
            completion = json.loads(response.text)
            details = (completion.get("usage") or {}).get("completion_tokens_details") or {}
            replies = [_reply(choice, bool(details.get("reasoning_tokens"))) for choice in completion["choices"]]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self._error(f"did not answer with a chat completion: {response.complaint()}. {_MENDS[404]}") from None
        return replies or [_Reply(problem="gave an empty reply")]

    async def _post_with_retries(self, client: httpx2.AsyncClient, body: dict[str, Any]) -> _Response:
        for attempt in range(RETRIES + 1):
            pause = None
            try:
                response = await self._post(client, body)
            except httpx2.RequestError as error:
                if isinstance(error, httpx2.ConnectError) and _is_about_tls(error):
                    raise self._error(
                        "has no certificate that can be trusted. Check https:// against http://."
                    ) from None
                if attempt == RETRIES:
                    break
            else:
                if response.status not in _RETRIED or attempt == RETRIES or _refused_parameters(body, response):
                    return response
                pause = response.retry_after()
            if pause and pause > LONGEST_WAIT:
                raise self._error(f"is busy, and asks for a wait of {pause:.0f} s. Try again then.")
            await anyio.sleep(self.backoff * 2**attempt if pause is None else pause)
        raise self._error("cannot be reached. Check --endpoint, and that the server is running.")

    async def _post(self, client: httpx2.AsyncClient, body: dict[str, Any]) -> _Response:
        """A request that misses its deadline is not sent again, since it may still be billed."""
        deadline = self.timeout * (REASONING_SLOWDOWN if self._reasons else 1)
        with anyio.move_on_after(deadline):
            async with client.stream("POST", self._url, json=body) as response:
                content = bytearray()
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise self._error(f"sent a reply of over {MAX_REPLY_BYTES // 10**6} MB. {_MENDS[404]}")
                return _Response(response.status_code, response.headers, content.decode(errors="replace"))
        raise self._error(f"did not finish its reply in {deadline:g} s. Try again, or choose a faster model.")

    def _error(self, problem: str) -> EndpointError:
        return EndpointError(self._message(problem))

    def _message(self, problem: str) -> str:
        """Servers quote a key that they reject, and may say a great deal."""
        text = " ".join((problem.replace(self._key, "[key]") if self._key else problem).split())
        text = "".join(filter(str.isprintable, text))
        return f"{self.name} {text if len(text) <= 400 else f'{text[:280]} ... {text[-100:]}'}"


def api_key(url: str) -> str:
    """OPENAI_API_KEY belongs to OPENAI_BASE_URL, or else to OpenAI, and is sent nowhere else."""
    address = _parsed(url)
    variable = KEY_VARIABLE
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


def _parsed(url: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        address = httpx2.URL(url.strip())
        if address.userinfo:
            raise UsageError(f"--endpoint takes no name or password. Put the key in {KEY_VARIABLE}.")
        if address.scheme in ("http", "https") and address.host and 0 <= (address.port or 0) < 2**16:
            return address
    raise UsageError("--endpoint takes an address such as http://localhost:8080/v1 or https://example.com/v1.")


def _is_loopback(address: httpx2.URL) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(address.host).is_loopback
    return address.host == "localhost"


def _is_about_tls(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, ssl.SSLError) or _is_about_tls(error.__cause__ or error.__context__)
    )


def _refused_parameters(body: dict[str, Any], response: _Response) -> set[str]:
    """Those that the complaint names, or else `n`, to which older llama.cpp answers 500."""
    named = set(re.findall(r"\w+", response.complaint())) & body.keys() & set(_OPTIONAL)
    if response.status in (400, 422) and named:
        return named
    return {"n"} & body.keys() if response.status in (400, 422, 500) else set()


def _reply(choice: dict[str, Any], has_reasoned: bool) -> _Reply:
    message = choice.get("message") or {}
    ending = choice.get("finish_reason")
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    if message.get("refusal") or ending == "content_filter":
        return _Reply(problem=f"refused to write this: {(message.get('refusal') or 'content filter').rstrip('.')}")
    if ending in ("error", "abort") or choice.get("error"):
        return _Reply(problem="failed in the middle of a reply")
    if ending == "length":
        has_reasoned |= bool(message.get("reasoning_content") or message.get("reasoning")) or "think>" in content
        return _Reply(
            problem=_CUT_WHILE_REASONING if has_reasoned or not content else "cut a reply off at the token limit"
        )
    text = content.rpartition("</think>")[2].partition("<think>")[0].strip()  # some servers leave the reasoning in
    return _Reply(text) if text else _Reply(problem="gave an empty reply")
