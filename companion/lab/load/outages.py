"""Something that the server depends on is stopped, and then started. Nobody touches the server."""

import asyncio
import time
from collections.abc import Sequence

from companion.lab.load import script
from companion.lab.load.checks import check_all_answered, check_jobs_finish, check_records
from companion.lab.load.installation import CHROMA, MODEL, POSTGRES, Installation, installation
from companion.lab.load.outcome import Trial
from companion.lab.load.people import DISCONNECTED, SILENCE, Sent, Visitor, all_say

_PROMPTLY_SECONDS = 20
_RECOVERY_SECONDS = 90
_UNCLEAR = (DISCONNECTED, SILENCE, "internal")


async def share_troubles(site: Installation, visitors: Sequence[Visitor]) -> list[Sent]:
    """Messages for which memory is searched."""
    return await asyncio.gather(*(each.say(site.trial.chance.choice(script.troubles())) for each in visitors))


async def without_recall(site: Installation, messages: Sequence[Sent]) -> int:
    """How many of these turns' records say that recall failed."""
    marked = 0
    for sent in (each for each in messages if each.turn):
        record = await site.http.get(f"{site.urls[0]}/api/turns/{sent.turn}", headers=sent.account.headers)
        marked += record.raise_for_status().json()["recall_failed"]
    return marked


def check_clear_errors(trial: Trial, messages: Sequence[Sent], code: str | None = None) -> None:
    errors = [(sent.errors[0], sent.seconds.get("error", float("inf"))) for sent in messages if sent.errors]
    are_clear = all(given == code if code else given not in _UNCLEAR for (given, _), _ in errors)
    slowest = max((seconds for _, seconds in errors), default=0)
    told = "; ".join(sorted({f"{given}: {words}" for (given, words), _ in errors})) or "no error"
    trial.check("a clear error", errors and are_clear, told)
    trial.check(f"within {_PROMPTLY_SECONDS} s", errors and slowest < _PROMPTLY_SECONDS, f"{slowest:.1f} s")


async def check_recovery(site: Installation, visitors: Sequence[Visitor]) -> None:
    """Whatever was refused is sent again, and new messages then have their memory."""
    began, by_account = time.monotonic(), {each.account.id: each for each in visitors}

    async def catch_up(person_id: str) -> None:
        for sent in [each for each in site.ledger if each.person_id == person_id and not each.turn]:
            await by_account[person_id].insist(sent, _RECOVERY_SECONDS)

    await asyncio.gather(*map(catch_up, by_account))
    await check_jobs_finish(site)
    unanswered, seconds = sum(not sent.turn for sent in site.ledger), time.monotonic() - began
    site.trial.check("recovers unaided", not unanswered, f"{unanswered} unanswered; jobs done after {seconds:.0f} s")
    afterwards = await share_troubles(site, visitors)
    check_all_answered(site, afterwards, "no failed turn afterwards")
    blind = await without_recall(site, afterwards)
    site.trial.check("recall works afterwards", not blind, f"{blind} turns without it")


async def _outage(trial: Trial, part: str) -> None:
    async with installation(trial, shared=part != MODEL) as site:
        await asyncio.gather(site.add_server(no_jobs=part != MODEL), *([site.add_worker()] if part != MODEL else []))
        visitors = site.visitors(await site.add_accounts(trial.sizes.bystanders))
        await all_say(visitors[1:])

        under_way = asyncio.create_task(visitors[0].say())
        await asyncio.sleep(trial.chance.uniform(0.2, 1))
        await site.programs[part].stop()
        await under_way
        meanwhile = await share_troubles(site, visitors)
        if part == CHROMA:
            check_all_answered(site, meanwhile, "chat goes on")
            marked = await without_recall(site, meanwhile)
            trial.check("marked as without recall", marked, f"{marked} of {len(meanwhile)} turns")
        else:
            check_clear_errors(trial, meanwhile)
            status = (await site.http.get(f"{site.urls[0]}/readyz")).status_code
            trial.check("/readyz says so", status == 503, status)

        await asyncio.sleep(trial.sizes.outage_seconds)
        await site.programs[part].start()
        await check_recovery(site, visitors)
        ended = [name for name, program in site.programs.items() if not program.is_alive]
        trial.check("no process ends", not ended, ", ".join(ended) or "none did")
        await check_records(site)


async def of_the_model(trial: Trial) -> None:
    await _outage(trial, MODEL)


async def of_postgres(trial: Trial) -> None:
    await _outage(trial, POSTGRES)


async def of_chroma(trial: Trial) -> None:
    await _outage(trial, CHROMA)
