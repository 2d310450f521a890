"""Many people chatting at once: on the embedded stores, and on one shared server against two."""

import asyncio
from collections.abc import Sequence

from companion.lab.load.checks import check_all_answered, check_records, jobs_waiting
from companion.lab.load.costs import Meter
from companion.lab.load.installation import Installation, installation
from companion.lab.load.outcome import Trial
from companion.lab.load.people import Sent, Visitor, all_say, latencies

# Enough for each server to have answered once, and so to have loaded what it loads late.
_WARMING_PEOPLE = 2


async def _gather(site: Installation, count: int) -> list[Visitor]:
    visitors = site.visitors(await site.add_accounts(count))
    await asyncio.gather(*(visitor.arrive() for visitor in visitors))
    await all_say(visitors[:_WARMING_PEOPLE])
    return visitors


async def _record(site: Installation, run: str, meter: Meter, messages: Sequence[Sent]) -> tuple[float, str]:
    rate, limit = meter.read(run, sum(bool(sent.turn) for sent in messages))
    site.trial.record(
        "Chat",
        run=run,
        people=len({sent.person_id for sent in messages}),
        turns=len(messages),
        turns_a_second=round(rate, 2),
        **latencies(messages),
        jobs_left=await jobs_waiting(site),
    )
    check_all_answered(site, messages)
    return rate, limit


async def flat_out(trial: Trial) -> None:
    """Everyone writes at the same instant, and again the moment that they are answered."""
    async with installation(trial) as site:
        server = await site.add_server(forked=trial.sizes.forks_all)
        visitors = await _gather(site, trial.sizes.crowd)
        meter = Meter(site)
        messages = await all_say(visitors, trial.sizes.turns_each)
        rate, limit = await _record(site, "no pauses", meter, messages)
        usage = server.usage()
        trial.record("Memory", state="after the crowd", mb=round(usage.resident_bytes / 1e6), files=usage.open_files)
        trial.outcome.findings.append(
            f"{len(visitors)} people who never pause got {rate:.1f} turns a second. The limit was {limit}."
        )
        await check_records(site)


async def paced(trial: Trial) -> None:
    """Everyone is connected, and writes once at a moment of their own."""

    async def write_once(visitor: Visitor) -> Sent:
        await asyncio.sleep(trial.chance.uniform(0, trial.sizes.pace_seconds))
        return await visitor.say()

    async with installation(trial) as site:
        await site.add_server()
        visitors = await _gather(site, trial.sizes.crowd)
        meter = Meter(site)
        messages = await asyncio.gather(*map(write_once, visitors))
        await _record(site, f"a message each in {trial.sizes.pace_seconds:g} s", meter, messages)
        await check_records(site)


async def _with_servers(trial: Trial, count: int, seed: int) -> tuple[float, str]:
    trial.chance.seed(seed)
    async with installation(trial, shared=True) as site:
        for number in range(1, count + 1):
            await site.add_server(f"server {number}")
        visitors = await _gather(site, trial.sizes.scaling_people)
        meter = Meter(site)
        messages = await all_say(visitors, trial.sizes.turns_each)
        measured = await _record(site, f"{count} on PostgreSQL", meter, messages)
        await check_records(site)
        return measured


async def two_against_one(trial: Trial) -> None:
    """Each run has fresh stores and the same opening messages. The servers do the background jobs themselves."""
    seed = trial.chance.getrandbits(32)
    (one, one_limit), (two, two_limit) = [await _with_servers(trial, count, seed) for count in (1, 2)]
    trial.record("Two servers against one", one=round(one, 2), two=round(two, 2), ratio=round(two / one, 2))
    trial.outcome.findings.append(
        f"On PostgreSQL, two server processes took {two / one:.2f} times as many turns a second as one. "
        f"With one, the limit was {one_limit}. With two, it was {two_limit}."
    )
