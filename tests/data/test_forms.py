"""Every form of a table gives the rows of the plain one. This is the one place where all are tried."""

import numpy as np
import pytest

from instfast import GPLMRegressor
from instfast._data import ROLES, SUPERVISED, RowSource
from instfast.gplm import Spline
from tests.data.forms import FORMS, rows_of, table
from tests.support import assert_close

every_form = pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
NUMBERS = ["a", "b", "k", "day"]


def in_days(frame):
    return frame.assign(day=(frame.day - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))


@every_form
@pytest.mark.parametrize("gaps", [False, True])
def test_the_rows_and_what_goes_with_them(form, gaps, tmp_path):
    frame = table(gaps=gaps).drop(columns="g")
    clean = in_days(frame).dropna()
    source = RowSource(
        form(frame, tmp_path), "y", "w", "firm", roles=ROLES, missing="drop" if gaps else "raise"
    )
    assert source.columns.names == tuple(NUMBERS)
    for _ in range(2):
        np.testing.assert_array_equal(rows_of(source), clean[NUMBERS])
    batches = list(source)
    y, weight, codes = (
        np.concatenate([getattr(b, field) for b in batches]) for field in ("y", "weight", "groups")
    )
    np.testing.assert_array_equal(np.c_[y, weight], clean[["y", "w"]])
    assert np.array(list(source.clusters.codes))[codes].tolist() == clean.firm.tolist()
    assert [batch.row(i) for batch in batches for i in range(len(batch.X))] == clean.index.tolist()
    assert (source.n_rows, source.n_dropped) == (len(clean), len(frame) - len(clean))


@every_form
def test_columns_are_matched_by_name(form, tmp_path):
    frame = table()[NUMBERS]
    source = RowSource(form(frame[NUMBERS[::-1]], tmp_path), columns=RowSource(frame).columns)
    np.testing.assert_array_equal(rows_of(source), in_days(frame))
    with pytest.raises(ValueError, match=r"missing \['a'\], unexpected \['e'\]"):
        RowSource(form(frame.rename(columns={"a": "e"}), tmp_path), columns=source.columns)


@every_form
def test_a_gap_is_named_by_its_row_and_column(form, tmp_path):
    frame = table()[[*NUMBERS, "y"]]
    frame.loc[777, "day"] = None
    source = RowSource(form(frame, tmp_path), "y", roles=SUPERVISED, missing="raise")
    with pytest.raises(ValueError, match="""row 777, column 'day'; missing="drop" leaves"""):
        source.summarise(lambda batch, _: batch.require_finite(), min, 1)


@every_form
def test_text_where_numbers_are_needed_is_named(form, tmp_path):
    with pytest.raises(
        ValueError, match=r"column 'g' of X must hold real numbers, .* such as 'm'. .*leave it out"
    ):
        list(RowSource(form(table()[["a", "g"]], tmp_path)))


@every_form
@pytest.mark.parametrize("cache_size", [0, 512])
def test_a_model_with_levels_dates_clusters_and_gaps_is_that_of_the_clean_numbers(form, cache_size, tmp_path):
    frame = table(gaps=True)
    clean, smooth = in_days(frame).dropna(), Spline("day", n_basis=8, penalty=1.0)
    dummies = clean[NUMBERS].assign(m=clean.g == "m", z=clean.g == "z").astype(float)
    expected = GPLMRegressor(smooth).fit(dummies, clean.y, clean.w, clean.firm.factorize()[0])
    model = GPLMRegressor(smooth, missing="drop", cache_size=cache_size)
    model.fit(source := form(frame, tmp_path), "y", "w", "firm")
    assert model.coef_names_ == ["a", "b", "k", "g[m]", "g[z]"]
    assert (model.n_samples_, model.n_dropped_) == (len(clean), len(frame) - len(clean))
    assert_close(model.coef_, expected.coef_, 1e-9)
    assert_close(model.stderr("clustered"), expected.stderr("clustered"), 1e-9)
    predictions = model.predict(source)
    np.testing.assert_array_equal(np.isnan(predictions), frame[[*NUMBERS, "g"]].isna().any(axis=1))
    assert_close(predictions[clean.index], expected.predict(dummies), 1e-9)
