from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.memory.dates import period_in

TUESDAY = date(2023, 3, 14)


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("my interview is on Thursday", date(2023, 3, 16)),
        ("the interview was on Thursday", date(2023, 3, 9)),
        ("la operación es el lunes", date(2023, 3, 20)),
        ("tengo el examen mañana", date(2023, 3, 15)),
        ("we fly on 2 January", date(2024, 1, 2)),
        ("she died on December 3rd", date(2022, 12, 3)),
        ("I quit two weeks ago", date(2023, 2, 28)),
        ("我昨天搬家了", date(2023, 3, 13)),
    ],
)
def test_a_day_is_resolved_from_when_it_was_said(text, day):
    assert period_in(text, TUESDAY).day == day


@pytest.mark.parametrize(
    "text", ["I may go", "corro por la mañana", "I swim every Friday", "on 31 February", "Julio llamó"]
)
def test_no_date_is_found_where_none_was_given(text):
    assert period_in(text, TUESDAY) is None


@given(
    st.lists(
        st.sampled_from(["in", "0", "29", "99", "february", "may", "years", "ago", "2023", "friday", "de"]), max_size=6
    )
)
def test_no_wording_breaks_it(words):
    period = period_in(" ".join(words), TUESDAY)
    assert period is None or period.holds(period.day)
