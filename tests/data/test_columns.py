from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from kgxai.data import dates
from kgxai.data.columns import numbers, seconds
from kgxai.data.tables import Table
from kgxai.errors import DataError


def column(cells):
    cells = cells.split("|")
    return Table("x.csv", pd.DataFrame({"x": cells}, range(2, 2 + len(cells)), dtype="str")), "x"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("4.5|+1|1e-3|1.234", [4.5, 1, 0.001, 1.234]),
        ("4,5|−0,25|1,5E-3||N/A", [4.5, -0.25, 0.0015, np.nan, np.nan]),
        ("4,125|0,5", [4.125, 0.5]),
        ("4,125|0,125", [4.125, 0.125]),
        ("4,125|1,234,567", [4125, 1234567]),
        ("4,125|1,234.5", [4125, 1234.5]),
        ("4.125|1.234,5|4,125", [4125, 1234.5, 4.125]),
        ("1 234|1'234'567|12\u202f345,5", [1234, 1234567, 12345.5]),
        ("85%|12,5 %", [0.85, 0.125]),
    ],
)
def test_the_other_cells_of_a_column_tell_what_a_mark_means(cells, expected):
    np.testing.assert_array_equal(numbers(*column(cells)), expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("3|1,234", "line 3: x '1,234' could be a decimal or thousands"),
        ("4,5|1.234", "line 3: x '1.234' could be a decimal or thousands"),
        ("4|inf", "line 3: x 'inf' is not a number"),
        ("4|4 5", "line 3: x '4 5' is not a number"),
    ],
)
def test_a_doubtful_number_is_refused(cells, message):
    with pytest.raises(DataError, match=message):
        numbers(*column(cells))


DAYS = [datetime(2024, 1, 31, tzinfo=UTC), datetime(2024, 5, 2, tzinfo=UTC)]
TIMES = [datetime(2024, 1, 31, 9, 30, tzinfo=UTC), datetime(2024, 5, 2, 21, 5, tzinfo=UTC)]


@pytest.mark.parametrize(
    "cells",
    [
        "2024-01-31|2024-05-02",
        "2024-1-31|2024-5-2",
        "2024/01/31|2024/05/02",
        "20240131|20240502",
        "31/01/2024|02/05/2024",
        "1/31/24|5/2/24",
        "31.01.2024|2.5.2024",
        "31-01-2024|02-05-2024",
        "31-Jan-24|02-May-24",
        "31 January 2024|2 May 2024",
        "January 31st, 2024|May 2nd, 2024",
        "Wednesday, January 31, 2024|Thursday, May 2, 2024",
        "01 31, 2024|05 2, 2024",
        "2024年1月31日|2024年5月2日",
        "31/01/2024|2024-05-02",
        "31JAN2024|02MAY2024",
        "Jan. 31, 2024|May 2, 2024",
    ],
)
def test_dates_in_any_usual_spelling(cells):
    assert list(seconds(*column(cells))) == [day.timestamp() for day in DAYS]


@pytest.mark.parametrize(
    "cells",
    [
        "1706693400|1714683900.0",
        "1706693400000|1714683900000000000",
        "1.7066934e9|1,714,683,900",
        "20240131093000|20240502210500",
        "2024-01-31 09:30|2024-05-02T21:05:00.000",
        "2024-01-31T09:30:00Z|2024-05-02T23:05:00+02:00",
        "2024-01-31T10:30:00+01:00|2024-05-02 21:05:00",
        "2024-01-31 09:30:00 UTC|2024-05-02 21:05:00,000 UTC",
        "2024-01-31 10:30:00 +0100|2024-05-02 9:05 PM",
        "1/31/2024 9:30 AM|5/2/2024 9:05\u202fPM",
        "1/31/2024, 9:30:00 am|5/2/2024, 9:05:00 pm",
        "31.01.24 09:30|02.05.24 21:05",
        "Wed, 31 Jan 2024 09:30:00 GMT|Thu, 02 May 2024 17:05:00 -0400",
        "Wed Jan 31 09:30:00 2024|Thu May  2 21:05:00 2024",
        "Jan 31, 2024 9:30 AM|May 2, 2024 9:05 PM",
        "2024-01-31 04:30:00 EST|2024-05-02 17:05:00 EDT",
        "2024-01-31 10:30:00 CET|2024-05-02 23:05:00 CEST",
        "31-JAN-24 09.30.00.000000 AM|02-MAY-24 09.05.00.000000000 PM",
        "31JAN2024:09:30:00|02MAY2024:21:05:00",
        "Wed Jan 31 09:30:00 +0000 2024|Thu May 02 14:05:00 PDT 2024",
        "2024/01/31 10:30:00 AM GMT+1|2024/05/02 4:05:00 PM GMT-5",
        "Wed Jan 31 2024 10:30:00 GMT+0100 (Central European Time)|May 2 2024  9:05PM",
        "2024-01-31T10:30:00+01:00[Europe/Paris]|2024-05-03 02:35:00 GMT+5:30",
    ],
)
def test_times_in_any_usual_spelling(cells):
    assert list(seconds(*column(cells))) == [time.timestamp() for time in TIMES]


def test_september_may_have_four_letters():
    assert list(seconds(*column("Sept 5, 2024|Sept. 5, 2024"))) == [1725494400] * 2


def test_a_month_of_days_shows_that_a_short_date_ends_with_its_year():
    found = seconds(*column("|".join(f"{day:02}/01/24" for day in range(31, 0, -1))))
    assert found.iloc[0] == DAYS[0].timestamp()


def test_a_late_row_settles_the_order_of_day_and_month_for_all(monkeypatch):
    monkeypatch.setattr(dates, "_CHUNK", 1)
    found = seconds(*column("02/05/2024|31/01/2024"))
    assert list(found) == [day.timestamp() for day in DAYS[::-1]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("01/01/2024|01/02/2024", "line 3.*day or its month first"),
        ("31/01/2024|01/31/2024", "line 3.*not a time written like"),
        ("2024-01-31|2024-02-30", "line 3.*not a time written like"),
        ("2024-01-31|2024-31-01", "line 3.*not a time written like"),
        ("2024-01-31|now", "line 3.*not a time written like"),
        ("2024-01-31|2024", "line 3.*not a time written like"),
        ("2024-01-31|1706693400", "line 3.*not a time written like"),
        ("09:30|10:00", "line 2.*not a date in a spelling"),
        ("2024-01-31 09:30:00 IST", "line 2.*not a date in a spelling"),
        ("24/01/15|23/12/01", "line 2.*year first or last"),
        ("1706693400|nan", "line 3.*not a time written like"),
    ],
)
def test_a_doubtful_time_is_refused(cells, message):
    with pytest.raises(DataError, match=message):
        seconds(*column(cells))
