"""The vector index's files are overwritten with noise while the server is down. It has to rebuild them by itself."""

import time
from pathlib import Path

from companion.lab.load.checks import check_all_answered, check_jobs_finish, check_records
from companion.lab.load.installation import installation
from companion.lab.load.memories import add_memories, finds_own
from companion.lab.load.outcome import Trial
from companion.lab.load.people import all_say

_DAMAGE = {"its catalogue": "chroma.sqlite3", "its graph": "*/*.bin"}
_SEARCHING, _CHATTING = 8, 2


def _overwrite(trial: Trial, index: Path, pattern: str) -> int:
    files = list(index.glob(pattern))
    for file in files:
        file.write_bytes(trial.chance.randbytes(file.stat().st_size))
    return len(files)


async def corrupt_index(trial: Trial) -> None:
    async with installation(trial) as site:
        remembered = await add_memories(site, trial.sizes.accounts_to_rebuild, _SEARCHING)
        chatting = await site.add_accounts(_CHATTING)
        for part, pattern in _DAMAGE.items():
            files, began = _overwrite(trial, site.data / "vectors", pattern), time.monotonic()
            site.urls.clear()
            await site.add_server()
            check_all_answered(site, await all_say(site.visitors(chatting)), f"chat goes on with {part} damaged")
            await check_jobs_finish(site)
            right = sum([await finds_own(site, account, said) for account, said in remembered.items()])
            measured = f"{right} of {_SEARCHING} searches right, {time.monotonic() - began:.0f} s after the start"
            trial.check(f"rebuilt after damage to {part}", files and right == _SEARCHING, measured)
            await check_records(site)
