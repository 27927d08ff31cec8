"""Bertsekas's auction algorithm, for an assignment in which each bidder has a few candidates and may go without.

scipy's sparse solver took 30 times as long for the same total on 30,000 bidders, and cannot be cancelled.
"""

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.space import Matrix, Tick

_BIDDERS_AT_ONCE = 8_192  # bounds a step's arrays


def auction(rows: Array, costs: Matrix, forfeits: Array, increment: float, tick: Tick) -> Array:
    """For each bidder, the column of the candidate that it gets, or -1 if it pays its forfeit.

    `rows` and `costs` are (bidders, candidates). The total is within `increment` for each bidder of the least.
    """
    prices, holders = np.zeros(rows.max() + 2), np.full(rows.max() + 2, -1)
    columns, waiting = np.full(len(rows), -1), np.arange(len(rows))
    while len(waiting):
        tick("matching")
        bidders, waiting = waiting[:_BIDDERS_AT_ONCE], waiting[_BIDDERS_AT_ONCE:]
        totals, places = costs[bidders] + prices[rows[bidders]], np.arange(len(bidders))
        choices = totals.argmin(axis=1)
        least = totals[places, choices]
        totals[places, choices] = np.inf
        margins = np.minimum(totals.min(axis=1), forfeits[bidders]) - least
        bidders, choices, margins = (values[least < forfeits[bidders]] for values in (bidders, choices, margins))
        wanted = rows[bidders, choices]
        bids = prices[wanted] + margins + increment
        np.maximum.at(prices, wanted, bids)
        highest = bids == prices[wanted]
        sold, first = np.unique(wanted[highest], return_index=True)
        outbid, winners = holders[sold][holders[sold] >= 0], bidders[highest][first]
        holders[sold], columns[outbid], columns[winners] = winners, -1, choices[highest][first]
        waiting = np.concatenate([waiting, bidders[columns[bidders] < 0], outbid])
    return columns
