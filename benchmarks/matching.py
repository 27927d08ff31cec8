"""Matched controls for the treated of the Lalonde study (R's MatchIt): solid_join against Mahalanobis matching.

Balance is each covariate's standardised mean difference: the treated mean less the controls', over the treated rows'
standard deviation. Nearer 0 is better.
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from benchmarks import database, public_tables

COVARIATES = ["age", "educ", "race", "married", "nodegree", "re74", "re75"]


def mahalanobis(rows: Any) -> dict[str, list[int]]:
    """With the covariance pooled within the two groups."""
    X = pd.get_dummies(rows[COVARIATES], drop_first=True, dtype=float)
    precision = np.linalg.inv((X - X.groupby(rows.treat).transform("mean")).cov())
    controls = rows.index[rows.treat == 0]
    costs = cdist(X[rows.treat == 1], X.loc[controls], "mahalanobis", VI=precision)
    greedy: list[int] = []
    for row in costs:
        greedy.append(next(place for place in np.argsort(row, kind="stable") if place not in greedy))
    return {"Mahalanobis, greedy": controls[greedy], "Mahalanobis, optimal": controls[linear_sum_assignment(costs)[1]]}


def ours(rows: Any) -> dict[str, list[int]]:
    found = {}
    with database.connect() as connection:
        connection.execute(
            """CREATE TABLE people (id integer PRIMARY KEY, treat integer, age integer, educ integer, race text,
                                    married integer, nodegree integer, re74 float8, re75 float8)"""
        )
        with connection.cursor().copy("COPY people FROM STDIN") as copy:
            for row in rows[["treat", *COVARIATES]].itertuples():
                copy.write_row(row)
        connection.execute("CALL solid_fit('people', columns => %s)", [COVARIATES])
        for name, one_to_one in (("solid_join, k => 1", False), ("solid_join, one_to_one", True)):
            connection.execute(
                """CALL solid_join('people', 'pairs', k => 1, query_filter => 'treat = 1', filter => 'treat = 0',
                                   one_to_one => %s)""",
                [one_to_one],
            )
            found[name] = [key for (key,) in connection.execute("SELECT id FROM pairs")]
            connection.execute("DROP TABLE pairs")
    return found


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows = public_tables.frame("lalonde")
    X = pd.get_dummies(rows[COVARIATES], dtype=float)
    treated = X[rows.treat == 1]
    print(f"| controls | different | {' | '.join(X)} | mean size | largest |\n{'|---' * (X.shape[1] + 4)}|")
    for name, controls in ({"all": rows.index[rows.treat == 0]} | mahalanobis(rows) | ours(rows)).items():
        differences = (treated.mean() - X.loc[controls].mean()) / treated.std()
        figures = [*differences, differences.abs().mean(), differences.abs().max()]
        print(f"| {name} | {len(set(controls))} | {' | '.join(f'{x:.2f}' for x in figures)} |")


if __name__ == "__main__":
    main()
