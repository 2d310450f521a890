"""Puts days, times and facts into words for the model, from the language pack's `memory.toml`."""

from datetime import date, datetime, timedelta

from companion.memory.dates import Period, counted_from_today, local_day, local_time, period_spoken_of, speaks_of_a_time
from companion.store.tables import Fact
from companion.text.packs import ENGLISH, pack

_A_PAUSE = timedelta(hours=2)
_PARTS_OF_DAY = ((5, "night"), (12, "morning"), (18, "afternoon"), (23, "evening"), (24, "night"))
_WEEKS_FROM_DAYS, _MONTHS_FROM_DAYS, _MOST_DAYS_COUNTED = 21, 75, 400


def day_in_words(day: date, language: str) -> str:
    def name(key: str, position: int) -> str:
        return (pack(language).words.get(key) or pack(ENGLISH).words[key])[position].split()[0].capitalize()

    weekday, month = name("dates.weekdays", day.weekday()), name("dates.months", day.month - 1)
    return pack(language).memory["when"]["date"].format(weekday=weekday, day=day.day, month=month, year=day.year)


def period_in_words(period: Period, language: str) -> str:
    first, last = day_in_words(period.first, language), day_in_words(period.last, language)
    return first if first == last else pack(language).memory["when"]["period"].format(first=first, last=last)


def from_today(day: date, today: date, language: str, *, in_days: bool = False) -> str:
    """Such as "3 days ago". A small model cannot work that out from two dates."""
    words, days = pack(language).memory["when"], abs((day - today).days)
    if days < 2:
        return words["today" if not days else "yesterday" if day < today else "tomorrow"]
    weeks_from = _MOST_DAYS_COUNTED if in_days else _WEEKS_FROM_DAYS
    unit, length = ("days", 1) if days < weeks_from else ("weeks", 7) if days < _MONTHS_FROM_DAYS else ("months", 30.4)
    return words[f"{unit}_ago" if day < today else f"in_{unit}"].format(count=round(days / length))


def as_of(source: object, words: str, today: date, language: str) -> str:
    """A fact's "in two days", counted again from today. A small model believes it over any date that follows it."""
    day = source.event_date if isinstance(source, Fact) else None
    if not day or not (found := counted_from_today(words, today)):
        return words
    start, end, period = found
    if period.holds(day):
        return words
    when = from_today(day, today, language)
    when = when if period.first == period.last else pack(language).memory["when"]["about"].format(when=when)
    return words[:start] + when + words[end:]


def _event_on(day: date, today: date, language: str, *, in_days: bool = False) -> str:
    event = pack(language).memory["when"]["past_event" if day < today else "event"]
    return f" ({event.format(when=from_today(day, today, language, in_days=in_days), day=day_in_words(day, language))})"


def when_it_was(source: object, words: str, said_on: date | None, today: date, language: str) -> str:
    """To follow a quotation whose meaning depends on a day, as that of "tomorrow" does. Otherwise empty."""
    if isinstance(source, Fact) and source.event_date:
        return _event_on(source.event_date, today, language)
    if said_on and speaks_of_a_time(words):
        day_said = f"{day_in_words(said_on, language)}, {from_today(said_on, today, language)}"
        return f" ({pack(language).cues['extras']['said_on'].format(day=day_said)})"
    return ""


def when_it_happened(source: object, words: str, said_on: date, today: date, language: str) -> str:
    """To follow a dated quotation that speaks of another day than its own. Otherwise empty."""
    if isinstance(source, Fact):
        return _event_on(source.event_date, today, language, in_days=True) if source.event_date else ""
    period = period_spoken_of(words, said_on)
    if not period or period.holds(said_on):
        return ""
    if period.first == period.last:
        return _event_on(period.day, today, language, in_days=True)
    about = pack(language).memory["when"]["about"]
    return f" ({about.format(when=from_today(period.day, today, language, in_days=True))})"


def _part_of_day(moment: datetime) -> str:
    return next(name for until, name in _PARTS_OF_DAY if moment.hour < until)


def time_has_moved(earlier: datetime, later: datetime, time_zone: str | None) -> bool:
    """Whether the model should be told the time again."""
    first, second = local_time(earlier, time_zone), local_time(later, time_zone)
    is_later_in_the_day = _part_of_day(first) != _part_of_day(second) or later - earlier >= _A_PAUSE
    return first.date() != second.date() or bool(time_zone and is_later_in_the_day)


def time_in_words(moment: datetime, last_spoke: datetime | None, time_zone: str | None) -> str:
    """Only to the hour, so that what the model read while they typed still holds. With no time zone, only the day."""
    words, local = pack(ENGLISH).memory["start"], local_time(moment, time_zone)
    day, part = day_in_words(local.date(), ENGLISH), words[_part_of_day(local)]
    told = words["time" if time_zone else "day"].format(day=day, part=part, hour=local.hour)
    if not last_spoke:
        return told
    when = from_today(local_day(last_spoke, time_zone), local.date(), ENGLISH)
    return f"{told} {words['last_spoke'].format(when=when)}"
