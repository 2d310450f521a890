"""Checks a copy of the package that was installed outside the checkout: it is whole, and it serves its page."""

import asyncio
import sys
from pathlib import Path

import httpx

import companion
from companion.server.run import serving
from companion.settings import load_settings

scratch = Path(sys.argv[1]).resolve()
source, installed = scratch / "source", scratch / "installed" / "companion"
assert Path(companion.__file__).resolve().parent == installed, companion.__file__

for folder in ("companion", "memory", "prompts", "web"):
    for file in (source / folder).rglob("*"):
        inside = file.relative_to(source / "companion" if folder == "companion" else source)
        assert not file.is_file() or (installed / inside).exists(), f"the wheel lacks {inside}"


async def serve_the_page() -> None:
    settings = load_settings(data=scratch / "data", port=0, model="openai:unused", base_url="http://127.0.0.1:9/v1")
    async with serving(settings) as server, httpx.AsyncClient(base_url=server.url, timeout=120) as client:
        for path in ("/", "/static/main.js", "/safety", "/api/help"):
            (await client.get(path)).raise_for_status()
        await server.services.indexer.opened.wait()


asyncio.run(serve_the_page())
print("The wheel is whole, and serves its page.")
