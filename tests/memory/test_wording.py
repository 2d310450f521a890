from datetime import date, timedelta

import pytest

from companion.memory.wording import as_of
from companion.store.tables import Fact

TODAY = date(2026, 3, 18)


@pytest.mark.parametrize(
    ("text", "days_ahead", "language", "expected"),
    [
        ("User has a driving test in two days.", -3, "en", "User has a driving test 3 days ago."),
        ("User has a driving test in two days.", 1, "en", "User has a driving test tomorrow."),
        ("User is off until tomorrow.", 0, "en", "User is off until today."),
        ("User moves house next week.", -10, "en", "User moves house about 10 days ago."),
        ("El usuario tiene un examen mañana.", -1, "es", "El usuario tiene un examen ayer."),
        ("User has a driving test in two days.", 2, "en", None),
        ("User has a biopsy on Friday.", -5, "en", None),
        ("User flew out yesterday and is back tomorrow.", -9, "en", None),
    ],
)
def test_a_facts_day_is_counted_again_from_today_where_it_has_become_untrue(text, days_ahead, language, expected):
    fact = Fact(person_id="sam", text=text, event_date=TODAY + timedelta(days_ahead))
    assert as_of(fact, text, TODAY, language) == (expected or text)
