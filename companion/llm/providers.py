"""One LangChain chat model for each provider, set up so that it is bounded and tells no third party."""

import os
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx
from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from companion.errors import SetupError
from companion.hub import check_proxies
from companion.llm import failures
from companion.llm.messages import CacheKey
from companion.llm.spec import ModelSpec

DEFAULT_URLS = {
    "ollama": "http://127.0.0.1:11434",
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
}
_KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
# As each provider's SDK, or LangChain, would read them.
_URL_VARIABLES = {"openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"), "anthropic": ("ANTHROPIC_BASE_URL",)}
_LISTING_PATHS = {"local": "/models", "openai": "/models", "ollama": "/api/tags", "anthropic": "/v1/models"}
LOOPBACK = ("127.0.0.1", "localhost", "::1")
# The SDKs' own default. They back off, and wait as long as `Retry-After` says.
_RETRIES = 2
_LONGEST_RETRY_AFTER_SECONDS = 30
# Ollama frees the model's memory this long after our last request, whether or not we are still running.
_KEEP_ALIVE = "30m"


@dataclass(frozen=True, slots=True)
class Sampling:
    """The generation options of one request."""

    max_tokens: int = 220
    temperature: float = 0.7
    seed: int | None = None
    # Whose conversation this continues, so that it finds its cache.
    cache_key: CacheKey | None = None
    # Added to the log-odds of each text's tokens. Only the embedded model heeds it.
    logit_bias: tuple[tuple[str, float], ...] = ()
    # For a reply that has been begun: it may end only with a question. Only the embedded model heeds it.
    ends_in_a_question: bool = False
    # Steers away from phrases that the prompt already holds. Only the embedded model heeds it.
    avoids_repeating: bool = False
    # If any are given, each sentence starts with one of them. Only the embedded model heeds it.
    sentence_starts: tuple[str, ...] = ()


@cache
def _trusted_roots() -> ssl.SSLContext:
    """Parsing them takes a tenth of a second, which every check of readiness would spend on the event loop."""
    return httpx.create_ssl_context()


def forbid_tracing() -> None:
    """An inherited LangSmith variable would upload whole conversations."""
    for name in list(os.environ):
        if name.startswith(("LANGSMITH_", "LANGCHAIN_TRACING")):
            del os.environ[name]


def _ollama_host(host: str) -> str:
    """Ollama's variable is also the address that its server listens on, so it may be as short as `0.0.0.0`."""
    try:
        url = httpx.URL(host if "://" in host else f"http://{host}")
    except httpx.InvalidURL:
        raise SetupError("OLLAMA_HOST must be HOST, HOST:PORT or an address that starts with http://.") from None
    port = url.port or (None if "://" in host else 11434)
    return str(url.copy_with(host="127.0.0.1" if url.host in ("", "0.0.0.0", "::") else url.host, port=port))


def _url_from_environment(provider: str) -> str | None:
    if provider == "ollama" and (host := os.environ.get("OLLAMA_HOST", "").strip()):
        return _ollama_host(host)
    for variable in _URL_VARIABLES.get(provider, ()):
        if url := os.environ.get(variable, "").strip():
            # Falling back to the provider's own address would send words where the operator did not mean them to go.
            if not re.match(r"https?://[^\s/]+", url):
                raise SetupError(f"{variable} must be an address that starts with http:// or https://.")
            return url
    return None


async def _spare_hopeless_retries(response: Any) -> None:
    """The SDKs would retry a spent quota, and keep a person waiting for minutes. Both obey this header."""
    if response.status_code in (429, 503, 529):
        wait = response.headers.get("retry-after", "")
        is_far_off = wait.isdecimal() and float(wait) > _LONGEST_RETRY_AFTER_SECONDS
        if is_far_off or failures.is_spent(response.status_code, str(await response.aread())):
            response.headers["x-should-retry"] = "false"


class Endpoint:
    """Where a model answers, and the client that reaches it."""

    def __init__(self, spec: ModelSpec, url: str | None, context_tokens: int, key: str | None = None) -> None:
        forbid_tracing()
        self.spec = spec
        url = url or _url_from_environment(spec.provider)
        self.url = (url or DEFAULT_URLS[spec.provider]).rstrip("/")
        self.is_remote = httpx.URL(self.url).host not in LOOPBACK
        if self.is_remote:
            check_proxies()
        self.context_tokens = context_tokens
        variable = _KEY_VARIABLES.get(spec.provider)
        self._key = key or (os.environ.get(variable) if variable else None)
        if variable and not url and not self._key:
            raise SetupError(f"{spec} needs a key. Set {variable}, or give the --base-url of your own server.")
        self._chat: BaseChatModel | None = None
        # Whether Ollama passes the model's requests on to another host. None until it has listed the model.
        self._is_passed_on: bool | None = None

    def chat_model(self) -> BaseChatModel:
        """Slow the first time, as it imports the provider's SDK."""
        self._chat = self._chat or self._build()
        return self._chat

    @asynccontextmanager
    async def for_one_call(self, uses_responses_api: bool) -> AsyncIterator[BaseChatModel]:
        chat = self.chat_model()
        if self.spec.provider != "anthropic":
            yield chat.model_copy(update={"use_responses_api": True}) if uses_responses_api else chat
            return
        from anthropic import DefaultAsyncHttpxClient

        # `ChatAnthropic` never closes a stream that is left early, so the model would talk on.
        async with DefaultAsyncHttpxClient(**self._sdk_client_options()) as client:
            yield chat.model_copy(update={"http_async_client": client})

    async def sends_words_away(self) -> bool:
        """Whether what the model is given leaves this machine. If Ollama cannot be asked, it is taken to."""
        # Ollama's cloud models are so named, and can be reached through its OpenAI routes too.
        if self.is_remote or (self.spec.provider != "local" and self.spec.name.lower().endswith(("-cloud", ":cloud"))):
            return True
        if self.spec.provider != "ollama":
            return False
        if self._is_passed_on is None:
            await self.is_reachable()
        return self._is_passed_on is not False

    async def is_reachable(self) -> bool:
        return await self.problem() is None

    async def problem(self) -> str | None:
        """Why the model cannot be used, as far as its server's list of models shows."""
        provider, path = self.spec.provider, _LISTING_PATHS[self.spec.provider]
        address, query = self._address_and_query()
        try:
            async with httpx.AsyncClient(timeout=3, params=query, **self._client_options()) as client:
                response = await client.get(address + path, headers=self._headers())
                if response.status_code == 404 and (hint := failures.wrong_address(provider, address)):
                    other = f"{address}/v1" if provider == "openai" else address.removesuffix("/v1")
                    if (await client.get(other + path, headers=self._headers())).is_success:
                        return hint
        except httpx.HTTPError:
            return failures.no_connection(self.is_remote)
        if response.status_code in (401, 403):
            return "its key was refused"
        if provider == "ollama" and response.is_success:
            return self._problem_in_ollamas(response)
        # A compatible server need not list its models, so any answer but a refusal or an outage will do.
        return f"HTTP {response.status_code}" if response.status_code in (502, 503, 504) else None

    def _problem_in_ollamas(self, listing: httpx.Response) -> str | None:
        names = (self.spec.name.lower(), f"{self.spec.name.lower()}:latest")
        try:
            pulled = [model for model in listing.json()["models"] if model["name"].lower() in names]
        except (ValueError, KeyError, TypeError):
            return "its address is not an Ollama server's"
        self._is_passed_on = any(model.get("remote_host") for model in pulled) if pulled else None
        return None if pulled else failures.no_such_model("ollama", self.spec.name)

    def _address_and_query(self) -> tuple[str, dict[str, str]]:
        """Azure's addresses can end in `?api-version=`, and the SDK would add its path after that."""
        return self.url.partition("?")[0].rstrip("/"), dict(httpx.URL(self.url).params)

    def _client_options(self) -> dict[str, Any]:
        # A proxy from the environment must not see what is meant for this machine.
        return {"trust_env": self.is_remote, "verify": _trusted_roots()}

    def _sdk_client_options(self) -> dict[str, Any]:
        hooks = {"request": [self._keep_the_key_at_its_address], "response": [_spare_hopeless_retries]}
        return self._client_options() | {"event_hooks": hooks}

    async def _keep_the_key_at_its_address(self, request: Any) -> None:
        """The SDKs follow a redirect to another host, and drop only `Authorization` when they do."""
        if request.url.netloc != httpx.URL(self.url).netloc:
            request.headers.pop("x-api-key", None)

    def _headers(self) -> dict[str, str]:
        if self.spec.provider == "anthropic":
            return {"x-api-key": self._key or "none", "anthropic-version": "2023-06-01"}
        return {"Authorization": f"Bearer {self._key}"} if self._key else {}

    def _build(self) -> BaseChatModel:
        key = SecretStr(self._key or "none")
        if self.spec.provider == "anthropic":
            from langchain_anthropic import ChatAnthropic

            options: dict[str, Any] = {"model": self.spec.name, "max_retries": _RETRIES}
            return ChatAnthropic(base_url=self.url, api_key=key, **options)
        if self.spec.provider == "ollama":
            from langchain_ollama import ChatOllama

            # Given no key, Ollama's client sends `OLLAMA_API_KEY`.
            options = self._client_options() | {"headers": self._headers()}
            return ChatOllama(model=self.spec.name, base_url=self.url, keep_alive=_KEEP_ALIVE, client_kwargs=options)
        from openai import DefaultAsyncHttpxClient, DefaultHttpxClient

        from companion.llm.openai_client import ChatCompatible

        is_embedded, (address, query) = self.spec.provider == "local", self._address_and_query()
        return ChatCompatible(
            model="local" if is_embedded else self.spec.name,
            base_url=address,
            default_query=query,
            api_key=key,
            max_retries=0 if is_embedded else _RETRIES,
            use_responses_api=False,
            # llama.cpp closes idle connections without notice. Elsewhere a retry mends that.
            default_headers={"Connection": "close"} if is_embedded else None,
            # `LanguageModel` keeps the time, and allows for a CPU that reads a long prompt.
            stream_chunk_timeout=None,
            http_client=DefaultHttpxClient(**self._client_options()),
            http_async_client=DefaultAsyncHttpxClient(**self._sdk_client_options()),
        )
