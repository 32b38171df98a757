"""Groups by date and by code."""

import pytest

from qbench import InputError
from tests.observed import groups_of, periods_of


@pytest.mark.parametrize(
    "written",
    ["03/2023", "3-2023", "03.2023", "Mar-23", "March '23", "202303", "2023年3月", "2023년 3월"],
)
def test_months_written_alone(written):
    assert periods_of([written], "month") == ["2023-03"]
    with pytest.raises(InputError, match="does not tell its day"):
        periods_of([written], "day")


@pytest.mark.parametrize(
    "written",
    [
        *("2023年3月15日", "２０２３年３月１５日(水) 9:30", "2023년 3월 15일", "2023. 3. 15."),
        *("45000", "45000.75", "1678881600", "1678881600000", "1678881600.25", "20230315.0"),
    ],
)
def test_east_asian_dates_and_counts_of_days_or_seconds(written):
    assert periods_of([written], "day") == ["2023-03-15"]


@pytest.mark.parametrize("mark", "/.")
def test_a_year_of_two_digits_is_last_only_if_it_varies_less_than_the_day(mark):
    def months(*dates, day_first=None):
        return periods_of([date.replace("/", mark) for date in dates], "month", day_first)

    assert months("14/05/23", "21/06/23") == ["2023-05", "2023-06"]
    with pytest.raises(InputError, match="year could come first"):
        months("23/05/14", "23/06/21")
    with pytest.raises(InputError, match="year could come first"):
        months("22/12/01", "23/01/01")
    assert months("23/05/14", "23/06/21", day_first=True) == ["2014-05", "2021-06"]


def test_days_of_a_month_are_not_taken_for_years():
    assert periods_of(["Dec-99", "Jan-00"], "month") == ["1999-12", "2000-01"]
    with pytest.raises(InputError, match="a day or a year"):
        periods_of(["May-14", "May-21"], "month")


def test_codes_stay_as_typed_and_sort_as_numbers():
    rows_of_code = {"10": 1, "7.0": 2, "07": 4, "7": 8, " 7": 16, "7.10": 32, "7.1": 64}
    groups = groups_of([code for code, rows in rows_of_code.items() for _ in range(rows)])
    assert list(groups) == ["07", "7", "7.0", "7.1", "7.10", "10"]
    assert list(groups.values()) == [4, 8 + 16, 2, 64, 32, 1]


@pytest.mark.parametrize("written", ["25/3/14 9:30", "25/3/14", "25.3.14 09:30", "25-3-14T09:30"])
def test_a_short_year_at_either_end_is_asked_about_however_the_month_is_padded(written):
    dates = [written, written.replace("14", "28")]
    with pytest.raises(InputError, match="year could come first or last"):
        periods_of(dates, "month")
    assert periods_of(dates, "month", day_first=True) == ["2014-03", "2028-03"]


def test_quarters_and_weeks_as_pandas_writes_them():
    assert periods_of(["2024Q4", "2025-Q1"], "year") == ["2024", "2025"]
    assert periods_of(["2025-01-27/2025-02-02"], "week") == ["2025-W05"]
    with pytest.raises(InputError, match="does not tell its month"):
        periods_of(["2024Q4"], "month")
    with pytest.raises(InputError, match="more than one month"):
        periods_of(["2025-01-27/2025-02-02"], "month")
