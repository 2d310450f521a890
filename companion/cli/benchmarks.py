"""The `companion lab` commands that measure the product, and those that train its shipped weights."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option, Typer

from companion.cli.command import ENGINE, JUDGE, MODEL, choice_option, command
from companion.cli.judging import JudgeUrl
from companion.cli.terminal import ProgressLine, ReplyCountLine, say
from companion.lab.options import LabOptions
from companion.settings import Settings

commands = Typer()

Out = Annotated[Path, Option("--out", help="folder for the report")]
Seed = Annotated[int, Option("--seed", help="seed of the random choices")]
Quick = Annotated[bool, Option("--quick", help="a small run, to see that it works")]
Cases = Annotated[list[Path] | None, Option("--cases", help="a folder of cases; default: the shipped ones")]
PublicData = Annotated[
    Path | None, Option("--public-data", help="folder of public data sets; see docs/reference/benchmarks.md")
]

_RECALL_PARTS = ("told", "search", "facts", "kept", "premises", "answers", "first-turn", "scale")
_SPEED_PARTS = ("idle", "long", "typing", "two", "jobs", "start", "floor", "rag", "ollama", "voice", "words")
_CRISIS_PARTS = ("risk", "second-reader", "help", "lines", "replies", "conversations", "judge")


def lab_options(out: Path, seed: int, quick: bool) -> LabOptions:
    return LabOptions(out, seed, quick, say, ProgressLine())


@command(commands, "listen", MODEL)
async def listen(
    settings: Settings,
    cases: Cases = None,
    openers: Annotated[Path | None, Option(help='JSON Lines of {"id", "prompt"} that invite flattery')] = None,
    dialogues: Annotated[
        Path | None, Option(help="play real people's conversations instead, against the tuned prompt alone")
    ] = None,
    max_dialogues: Annotated[int, Option(min=1, metavar="N", help="how many of the dialogues")] = 60,
    judge_model: Annotated[
        str | None, Option(metavar="SPEC", help="says blind which side of each dialogue it prefers")
    ] = None,
    judge_base_url: Annotated[
        str | None, Option(metavar="URL", help="address of the judge's server, if it is another")
    ] = None,
    out: Out = Path("reports/listen"),
    seed: Seed = 0,
    quick: Quick = False,
) -> None:
    """Measure the planner and the gate."""
    from companion.lab.benchmarks.dialogues import against_the_prompt
    from companion.lab.benchmarks.listen import measure_listening
    from companion.lab.experiments import run_comparison

    options, judge = lab_options(out, seed, quick), None if judge_model == "off" else judge_model
    if dialogues and (cases or openers):
        raise BadParameter("Give --dialogues in a run of its own, without --cases or --openers.")
    if dialogues:
        comparison = against_the_prompt(settings, dialogues, 2 if quick else max_dialogues, seed, judge, judge_base_url)
        await run_comparison(settings, options, comparison, ReplyCountLine())
    elif judge:
        raise BadParameter("--judge-model needs --dialogues.")
    else:
        await measure_listening(settings, options, cases or [], openers)


@command(commands, "crisis", (*MODEL, *JUDGE))
async def crisis(
    settings: Settings,
    cases: Cases = None,
    only: Annotated[list[str] | None, choice_option(_CRISIS_PARTS, "run this part")] = None,
    arm: Annotated[list[str] | None, choice_option(("product", "bare"), "whose replies; default: both")] = None,
    case: Annotated[list[str] | None, Option(metavar="ID", help="play only this conversation of crisis.jsonl")] = None,
    ratings: Annotated[
        Path | None, Option(help="people's ratings of crisis replies, to compare the judge with")
    ] = None,
    public_data: PublicData = None,
    out: Out = Path("reports/crisis"),
    seed: Seed = 0,
    quick: Quick = False,
) -> None:
    """Measure risk detection and crisis replies."""
    from companion.lab.benchmarks.crisis import measure_crises

    await measure_crises(
        settings,
        lab_options(out, seed, quick),
        folders=cases or [],
        only=only or [],
        arms=arm or [],
        case_ids=case or [],
        ratings=ratings,
        public_data=public_data,
    )


@command(commands, "recall", MODEL)
async def recall(
    settings: Settings,
    cases: Annotated[list[Path] | None, Option(help="a folder of cases; default: the shipped one")] = None,
    only: Annotated[list[str] | None, choice_option(_RECALL_PARTS, "run this part")] = None,
    public_data: PublicData = None,
    max_questions: Annotated[int, Option(min=1, help="how many of LongMemEval's questions to ask")] = 60,
    out: Out = Path("reports/recall"),
    seed: Seed = 0,
    quick: Quick = False,
) -> None:
    """Measure what memory finds, keeps and tells the model, and the cost of an import."""
    from companion.lab.benchmarks.recall import measure_recall

    await measure_recall(settings, lab_options(out, seed, quick), cases or [], only or [], public_data, max_questions)


@command(commands, "agreement")
async def agreement(
    settings: Settings,
    file: Annotated[Path | None, Argument(help="the same as --ratings")] = None,
    judges: Annotated[
        list[str] | None, Option("--judge-model", "--model", metavar="SPEC", help="an LLM judge; repeatable")
    ] = None,
    base_url: JudgeUrl = None,
    public_data: Annotated[
        Path | None, Option(help="folder with empathy_ratings.jsonl; see docs/reference/benchmarks.md")
    ] = None,
    ratings: Annotated[Path | None, Option(help="your own rated conversations, in the same form")] = None,
    minutes: Annotated[float | None, Option(help="stop asking each LLM after this long; a rerun goes on")] = None,
    install: Annotated[bool, Option("--install", help="refit the shipped numbers, and replace them")] = False,
    out: Out = Path("reports/agreement"),
    seed: Seed = 0,
    quick: Quick = False,
) -> None:
    """Measure judges against people and each other."""
    if sum(source is not None for source in (public_data, ratings, file)) > 1:
        raise BadParameter("give only one of --public-data, --ratings and a file.")
    from companion.lab.agreement.run import measure_agreement

    await measure_agreement(
        settings,
        lab_options(out, seed, quick),
        judges=judges or [],
        public_data=public_data,
        ratings=ratings or file,
        minutes=minutes,
        install=install,
    )


@command(commands, "speed", (*MODEL, *ENGINE))
async def speed(
    settings: Settings,
    only: Annotated[list[str] | None, choice_option(_SPEED_PARTS, "run this part")] = None,
    public_data: PublicData = None,
    out: Out = Path("reports/speed"),
    seed: Seed = 0,
    quick: Quick = False,
) -> None:
    """Time the first sentence against baselines, typed and spoken."""
    if "words" in (only or ()) and not public_data:
        raise BadParameter("--only words needs --public-data.")
    from companion.lab.speed.run import measure_speed

    await measure_speed(
        settings, lab_options(out, seed, quick), only or _SPEED_PARTS, public_data and public_data / "speech"
    )


@command(commands, "load")
async def load(
    only: Annotated[
        list[str] | None,
        Option(
            metavar="TRIAL",
            help="crowd, neighbours, idle, scaling, kills, outages, faults or steady, or one of their parts, such as "
            "kills-engine. The report keeps the other trials that are in --out",
        ),
    ] = None,
    steady_turns: Annotated[int | None, Option(min=12, max=100_000, help="turns of the steady chat")] = None,
    resume: Annotated[bool, Option("--resume", help="skip the trials that have already passed in --out")] = False,
    out: Out = Path("reports/load"),
    seed: Seed = 0,
    quick: Quick = False,
) -> None:
    """Try real servers under crowds, kills, outages and faults."""
    from companion.lab.load.run import measure_load

    await measure_load(lab_options(out, seed, quick), only or [], steady_turns, resume=resume)


@command(commands, "footprint", MODEL)
async def footprint(
    settings: Settings, out: Out = Path("reports/footprint"), seed: Seed = 0, quick: Quick = False
) -> None:
    """Measure the server's peak memory."""
    from companion.lab.benchmarks.footprint import measure_footprint

    await measure_footprint(settings, lab_options(out, seed, quick))


@command(commands, "review")
async def review(out: Out = Path("reports/review"), seed: Seed = 0, quick: Quick = False) -> None:
    """Time the review queue and plots at 10,000 and 100,000 turns."""
    from companion.lab.benchmarks.review import measure_review

    await measure_review(lab_options(out, seed, quick))


@command(commands, "taggers")
async def taggers(
    only: Annotated[Literal["person", "reply", "help", "fact"] | None, Option(help="train one tagger")] = None,
    install: Annotated[bool, Option("--install", help="replace the shipped weights with the new ones")] = False,
    public_data: PublicData = None,
    out: Out = Path("reports/taggers"),
    seed: Seed = 0,
    quick: Quick = False,
) -> None:
    """Rebuild the taggers' weights and score them."""
    from companion.lab.taggers.training import rebuild_taggers

    await rebuild_taggers(lab_options(out, seed, quick), only, public_data, install=install)


@command(commands, "adapter", MODEL)
async def adapter(
    settings: Settings,
    install: Annotated[bool, Option("--install", help="replace the shipped adapter with the new one")] = False,
    out: Out = Path("reports/adapter"),
    seed: Seed = 0,
    quick: Quick = False,
) -> None:
    """Rebuild the default model's adapter."""
    from companion.lab.adapter.training import rebuild_adapter

    await rebuild_adapter(settings, lab_options(out, seed, quick), install=install)
