"""Checks a copy of the package that was installed outside the checkout: it is whole, and it serves its page."""

import asyncio
import subprocess
import sys
from pathlib import Path

import httpx

import companion
from companion.server.run import serving
from companion.settings import load_settings

scratch = Path(sys.argv[1]).resolve()
source, installed = scratch / "source", scratch / "installed" / "companion"
assert Path(companion.__file__).resolve().parent == installed, companion.__file__


def is_shipped(file: Path) -> bool:
    """Of the corpus, the wheel holds only what commands other than `lab taggers` and `lab adapter` read."""
    if not file.is_relative_to("lab/corpus"):
        return True
    return any(map(file.match, ("judge/*", "person/en-*", "reply/en-*")))


for folder in ("companion", "memory", "prompts", "web"):
    for file in (source / folder).rglob("*"):
        inside = file.relative_to(source / "companion" if folder == "companion" else source)
        if file.is_file():
            is_there = (installed / inside).exists()
            assert is_there == is_shipped(inside), f"the wheel {'holds' if is_there else 'lacks'} {inside}"

taggers = [sys.executable, "-m", "companion", "lab", "taggers", "--out", scratch / "taggers"]
refused = subprocess.run(taggers, capture_output=True, text=True)
assert refused.returncode and "from a checkout" in refused.stderr, refused.stderr


async def serve_the_page() -> None:
    settings = load_settings(data=scratch / "data", port=0, model="openai:unused", base_url="http://127.0.0.1:9/v1")
    async with serving(settings) as server, httpx.AsyncClient(base_url=server.url, timeout=120) as client:
        for path in ("/", "/static/main.js", "/safety", "/api/help"):
            (await client.get(path)).raise_for_status()
        await server.services.indexer.opened.wait()


asyncio.run(serve_the_page())
print("The wheel is whole, and serves its page.")
