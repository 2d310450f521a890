"""Days and periods that people name in passing. dateutil resolves them, since a small model cannot count days."""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from dateutil.relativedelta import MO, SA, SU, relativedelta, weekday

from companion.text.packs import not_after, numbered_words, pattern
from companion.text.words import fold

_MONTHS = {name: position + 1 for name, position in numbered_words("dates.months").items()}
_WEEKDAYS = numbered_words("dates.weekdays")
_COUNTS = {name: position + 1 for name, position in numbered_words("dates.numbers").items()}
_DAY, _WEEK, _MONTH, _YEAR = (
    relativedelta(days=1),
    relativedelta(weeks=1),
    relativedelta(months=1),
    relativedelta(years=1),
)
_UNITS = {name: (_DAY, _WEEK, _MONTH, _YEAR)[position] for name, position in numbered_words("dates.units").items()}
# From any day to the first and the last day of its week, month or year.
_BOUNDS = {
    _DAY: (relativedelta(), relativedelta()),
    _WEEK: (relativedelta(weekday=MO(-1)), relativedelta(weekday=SU)),
    _MONTH: (relativedelta(day=1), relativedelta(day=31)),
    _YEAR: (relativedelta(month=1, day=1), relativedelta(month=12, day=31)),
}
# How many days, weeks, months or years from this one.
_PHRASES = {
    pattern("{dates.two_days_ago:whole}"): (-2, _DAY),
    pattern("{dates.in_two_days:whole}"): (2, _DAY),
    pattern("{dates.yesterday:whole}"): (-1, _DAY),
    pattern("{dates.tomorrow:whole}"): (1, _DAY),
    pattern("{dates.last_week:whole}"): (-1, _WEEK),
    pattern("{dates.this_week:whole}"): (0, _WEEK),
    pattern("{dates.next_week:whole}"): (1, _WEEK),
    pattern("{dates.last_month:whole}"): (-1, _MONTH),
    pattern("{dates.this_month:whole}"): (0, _MONTH),
    pattern("{dates.next_month:whole}"): (1, _MONTH),
    pattern("{dates.last_year:whole}"): (-1, _YEAR),
    pattern("{dates.today:whole}"): (0, _DAY),
}
_WEEKEND = pattern(not_after("dates.every") + "{dates.weekend:whole}")
_ISO = re.compile(r"\b(?:19|20)\d\d-\d\d-\d\d\b")

_CALENDAR = pattern(
    r"\b(?:(?P<before>\d\d?){dates.ordinal_suffix}? (?:{dates.of} )?)?(?P<month>{dates.months})\b"
    r"(?: (?P<after>\d\d?){dates.ordinal_suffix}?\b)?(?:,? (?:{dates.of} )?(?P<year>(?:19|20)\d\d))?"
)
_INTRODUCES_A_MONTH = pattern(r"\b{dates.before_a_month} $")
_WEEKDAY = pattern(not_after("dates.every") + "({dates.weekdays:whole})")
_AGO = pattern("{dates.ago:whole}")
_AHEAD = pattern("{dates.ahead:whole}")
_LENGTH = pattern("({dates.count}) ?({dates.units})")
_BEFORE_A_DAY = pattern(
    r"\b(?:(?P<past>{dates.past_before_a_day})|{dates.future_before_a_day})(?: {dates.week_before_a_day})? $"
)
_AFTER_A_DAY = pattern(r" (?:(?P<past>{dates.past_after_a_day})|{dates.future_after_a_day})\b")
_PLAINLY_NEAR = timedelta(60)
_ANY_TIME = pattern("{dates.any_time:whole}")


@dataclass(frozen=True, slots=True)
class Period:
    """A day, or a stretch of days with both ends included."""

    first: date
    last: date

    @classmethod
    def around(cls, day: date, unit: relativedelta = _DAY) -> "Period":
        """The calendar week, month or year that holds this day."""
        to_first, to_last = _BOUNDS[unit]
        return cls(day + to_first, day + to_last)

    @property
    def day(self) -> date:
        """Its middle."""
        return self.first + (self.last - self.first) // 2

    def holds(self, day: date, slack_after: int = 0) -> bool:
        return self.first <= day <= self.last + timedelta(slack_after)


def local_time(moment: datetime, time_zone: str | None) -> datetime:
    return moment.astimezone(ZoneInfo(time_zone) if time_zone else UTC)


def start_of(day: date, time_zone: str | None) -> datetime:
    return datetime(day.year, day.month, day.day, tzinfo=ZoneInfo(time_zone) if time_zone else UTC).astimezone(UTC)


def local_day(moment: datetime, time_zone: str | None) -> date:
    return local_time(moment, time_zone).date()


def speaks_of_a_time(text: str) -> bool:
    return _ANY_TIME.search(text.lower()) is not None


def period_in(text: str, today: date, *, is_past: bool | None = None) -> Period | None:
    return next(periods_in(text, today, is_past=is_past), None)


def periods_in(text: str, today: date, *, is_past: bool | None = None) -> Iterator[Period]:
    """As meant on `today`. A bare "Thursday" or "3 May" goes by `is_past`, and is no period if that is unknown."""
    text = fold(text)
    on_the_calendar = list(_on_the_calendar(text, today, is_past))
    yield from on_the_calendar
    # In "Friday 3 May", the weekday is no second day.
    weekdays = [] if on_the_calendar else list(_WEEKDAY.finditer(text))
    for found in weekdays:
        if (is_behind := _is_behind(found, is_past)) is not None:
            sign = -1 if is_behind else 1
            yield Period.around(today + relativedelta(days=sign, weekday=weekday(_WEEKDAYS[found[1]], sign)))
    for found in _WEEKEND.finditer(text):
        if (is_behind := _is_behind(found, is_past)) is not None:
            saturday = today + relativedelta(days=-1, weekday=SA(-1 if is_behind else 1))
            yield Period(saturday, saturday + _DAY)
    for direction, sign in ((_AGO, -1), (_AHEAD, 1)):
        for count, unit in (length for found in direction.findall(text) for length in _LENGTH.findall(found)):
            day = today + _UNITS[unit] * sign * (_COUNTS.get(count) or int(count))
            spread = (day + _UNITS[unit] - day) // 2
            yield Period(day - timedelta(spread.days), day + timedelta(spread.days))
    for phrase, (count, unit) in _PHRASES.items():
        text, is_named = phrase.subn("", text)
        if is_named:
            yield Period.around(today + unit * count, unit)


def period_spoken_of(text: str, said_on: date) -> Period | None:
    """The one time that a statement names. A bare "Friday" could be either, and so could a far-off "3 May"."""
    behind, ahead = (set(periods_in(text, said_on, is_past=is_past)) for is_past in (True, False))
    if len(behind) != 1 or (behind != ahead and not _CALENDAR.search(fold(text))):
        return None
    nearest = min(behind | ahead, key=lambda each: (abs(each.day - said_on), each.day))
    return nearest if behind == ahead or abs(nearest.day - said_on) <= _PLAINLY_NEAR else None


def without_times(text: str) -> str:
    """In lower case, and without the words that name a day or a period."""
    text = fold(text)
    for each in (_ISO, _CALENDAR, _AGO, _WEEKDAY, _WEEKEND, *_PHRASES):
        while found := each.search(text):
            before = text[: found.start()]
            text = _INTRODUCES_A_MONTH.sub("", _BEFORE_A_DAY.sub("", before)) + text[found.end() :]
    return " ".join(_AFTER_A_DAY.sub("", text).split())


def counted_from_today(text: str, today: date) -> tuple[int, int, Period] | None:
    """Where the text's only time stands, and what it means today, if it is one such as "tomorrow" or "in two days"."""
    folded, periods = fold(text), list(periods_in(text, today, is_past=False))
    found = next(filter(None, (each.search(folded) for each in (_AGO, _AHEAD, *_PHRASES))), None)
    return (*found.span(), periods[0]) if found and len(periods) == 1 and len(folded) == len(text) else None


def _is_behind(found: re.Match[str], is_past: bool | None) -> bool | None:
    """A word beside the day, as in "last Friday", goes before `is_past`."""
    marker = _BEFORE_A_DAY.search(found.string[: found.start()]) or _AFTER_A_DAY.match(found.string, found.end())
    return bool(marker["past"]) if marker else is_past


def _on_the_calendar(text: str, today: date, is_past: bool | None) -> Iterator[Period]:
    for written in _ISO.findall(text):
        with suppress(ValueError):
            yield Period.around(date.fromisoformat(written))
    for found in _CALENDAR.finditer(text):
        month, day = _MONTHS[found["month"]], int(found["before"] or found["after"] or 0)
        # "May", "March" and "Julio" are often no month at all.
        if not (day or found["year"] or _INTRODUCES_A_MONTH.search(text[: found.start()])):
            continue
        year = int(found["year"] or today.year)
        if not found["year"]:
            if (is_behind := _is_behind(found, is_past)) is None:
                continue
            named, now = (month, day or today.day), (today.month, today.day)
            year += -(named > now) if is_behind else named < now
        if day <= calendar.monthrange(year, month)[1]:
            yield Period.around(date(year, month, day or 1), _DAY if day else _MONTH)


def day_of(fact: str, sentence: str, today: date, *, is_past: bool | None) -> date | None:
    """The day comes from the person's own sentence. The model's wording of the fact only chooses among its days."""
    periods = set(periods_in(sentence, today, is_past=is_past))
    if in_the_fact := set(periods_in(fact, today, is_past=is_past)):
        periods &= in_the_fact
    elif is_past is not None:
        periods = {each for each in periods if each.holds(today) or (each.day < today) == is_past}
    # "Next week on Friday" may be another Friday than the nearest.
    exact = {
        each.day for each in periods if each.first == each.last and all(other.holds(each.day) for other in periods)
    }
    days = exact or {each.day for each in periods}
    if len(days) != 1:
        return None
    day = days.pop()
    # The middle of "this week" can lie on the wrong side of today.
    return day if exact or is_past is None else min(day, today) if is_past else max(day, today)


def names_a_weekday(text: str) -> bool:
    return _WEEKDAY.search(fold(text)) is not None
