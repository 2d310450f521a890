"""Days and periods that people name in passing. Code resolves them, since a small model cannot count days."""

import calendar
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from companion.signals.words import fold

_MONTHS = {
    name: number
    for names in (
        "january february march april may june july august september october november december",
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    )
    for number, name in enumerate(names.split(), start=1)
}
_WEEKDAYS = {
    name: number
    for names in (
        "monday tuesday wednesday thursday friday saturday sunday",
        "lunes martes miercoles jueves viernes sabado domingo",
    )
    for number, name in enumerate(names.split())
}
_COUNTS = {
    name: number
    for names in ("a two three four five six", "one dos tres cuatro cinco seis", "un", "una")
    for number, name in enumerate(names.split(), start=1)
}
_UNITS = {"day": 1, "week": 7, "month": 30, "year": 365, "dia": 1, "semana": 7, "mes": 30, "ano": 365}
# Days from today, and how many days either side that may mean.
_PHRASES = {
    r"\b(?:day before yesterday|anteayer|antier)\b|前天": (-2, 0),
    r"\b(?:day after tomorrow|pasado manana)\b|后天": (2, 0),
    r"\b(?:yesterday|last night|ayer|anoche|dun)\b|昨天": (-1, 0),
    r"\b(?:tomorrow|tmrw|(?<!la )(?<!esta )manana|yarin)\b|明天": (1, 0),
    r"\b(?:last week|semana pasada|gecen hafta)\b|上周": (-7, 6),
    r"\b(?:next week|proxima semana|semana que viene|haftaya)\b|下周": (7, 3),
    r"\b(?:last month|mes pasado|gecen ay)\b|上个月": (-30, 25),
    r"\b(?:next month|proximo mes|mes que viene)\b|下个月": (30, 15),
    r"\b(?:last year|ano pasado|gecen yil)\b|去年": (-365, 250),
    r"\b(?:today|tonight|this (?:morning|afternoon|evening)|hoy|esta (?:manana|tarde|noche)|bugun)\b|今天": (0, 0),
}

_MONTH, _COUNT, _UNIT = "|".join(_MONTHS), "|".join([r"\d{1,2}", *_COUNTS]), "|".join(_UNITS)
_CALENDAR = re.compile(
    rf"\b(?:(?P<before>\d\d?)(?:st|nd|rd|th)? (?:of |de )?)?(?P<month>{_MONTH})\b"
    r"(?: (?P<after>\d\d?)(?:st|nd|rd|th)?\b)?(?:,? (?:of |de )?(?P<year>(?:19|20)\d\d))?"
)
_INTRODUCES_A_MONTH = re.compile(r"\b(?:in|of|since|last|next|this|early|late|mid|during|en|de|desde) $")
_WEEKDAY = re.compile(rf"\b(?<!every )(?<!los )(?<!cada )({'|'.join(_WEEKDAYS)})\b")
_AGO = re.compile(rf"\b({_COUNT}) ({_UNIT})s? ago\b|\bhace ({_COUNT}) ({_UNIT})(?:e?s)?\b")
_AHEAD = re.compile(rf"\b(?:in|dentro de|en) ({_COUNT}) ({_UNIT})(?:e?s)?\b")
_PAST = re.compile(
    r"\b(?:last|was|were|went|had|did|got|said|told|saw|met|lost|broke|left|since|pasado|fue|fui|tuve|estuve|dije|desde"
    r"|murio|(?!scheduled|booked|planned|scared|worried|terrified|excited|stressed|need|invited)\w{2,}ed)\b"
)
_ANY_TIME = re.compile(r"\b(?:yesterday|last|ago|next|tomorrow|recently|today|weekend|just|ayer|hoy|hace|pasad[oa])\b")


@dataclass(frozen=True, slots=True)
class Period:
    day: date
    # How many days either side of `day` it may mean.
    spread: int = 0

    def holds(self, day: date, slack_after: int = 0) -> bool:
        return -self.spread <= (day - self.day).days <= self.spread + slack_after


def local_day(moment: datetime, time_zone: str | None) -> date:
    return moment.astimezone(ZoneInfo(time_zone) if time_zone else UTC).date()


def speaks_of_a_time(text: str) -> bool:
    return _ANY_TIME.search(text.lower()) is not None


def period_in(text: str, today: date, *, is_past: bool = False) -> Period | None:
    """The first period that `text` names, as meant on `today`. A bare "Thursday" goes by the tense."""
    text = fold(text)
    is_past = is_past or _PAST.search(text) is not None
    if period := _on_the_calendar(text, today, is_past):
        return period
    if found := _WEEKDAY.search(text):
        ahead = (_WEEKDAYS[found[1]] - today.weekday()) % 7
        return Period(today + timedelta(ahead - 7 if is_past else ahead or 7))
    for pattern, sign in ((_AGO, -1), (_AHEAD, 1)):
        if found := pattern.search(text):
            count, unit = filter(None, found.groups())
            return Period(
                today + timedelta(sign * (_COUNTS.get(count) or int(count)) * _UNITS[unit]), _UNITS[unit] // 2
            )
    for phrase, (days, spread) in _PHRASES.items():
        if re.search(phrase, text):
            return Period(today + timedelta(days), spread)
    return None


def _on_the_calendar(text: str, today: date, is_past: bool) -> Period | None:
    for found in _CALENDAR.finditer(text):
        month, day = _MONTHS[found["month"]], int(found["before"] or found["after"] or 0)
        # "May", "March" and "Julio" are often no month at all.
        if not (day or found["year"] or _INTRODUCES_A_MONTH.search(text[: found.start()])):
            continue
        year = int(found["year"] or today.year)
        if not found["year"]:
            named, now = (month, day or today.day), (today.month, today.day)
            year += -(named > now) if is_past else named < now
        if day <= calendar.monthrange(year, month)[1]:
            return Period(date(year, month, day)) if day else Period(date(year, month, 16), 15)
    return None
