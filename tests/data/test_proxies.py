"""Columns that stand in for the group or for the person."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick

from fairorth import FairnessWarning


def test_people_with_several_rows_are_reported_but_branches_are_not(train):
    X, y = train
    person = X.groupby("sex").cumcount() // 5 * 2 + pd.factorize(X["sex"])[0]
    quick().fit(X.assign(branch_id=np.arange(len(X)) // 5), y)
    for ids in (person, person.map("c{}".format)):
        with pytest.warns(FairnessWarning, match="'customer_id' repeat.*person_column="):
            quick().fit(X.assign(customer_id=ids), y)
