"""The E-step of a model in which each document mixes topics, in SIMD registers across the topics.

No word's assignment is stored. Word w of a document belongs to topic t in proportion to shares[t] * table[w, t], so
one ratio for each of the document's terms is enough to rebuild it.
"""

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step, unsigned
from clusterql.engine.lanes import LANES, greater, lane_sum, load, multiply_add, spread, store
from clusterql.engine.topics.tables import weighted_rows


@lean_step
def _word_probabilities(terms: Labels, table: Floats, shares: Floats, out: Floats) -> None:
    slots, zero = len(shares) // LANES, spread(np.float32(-0.0))
    if slots == 1:
        mix = load(shares, 0)
        for cell in range(len(terms)):
            out[cell] = lane_sum(multiply_add(load(table, terms[cell]), mix, zero))
        return
    for cell in range(len(terms)):
        row, products = terms[cell] * slots, zero
        for slot in range(slots):
            products = multiply_add(load(table, row + slot), load(shares, slot), products)
        out[cell] = lane_sum(products)


@lean_step
def _update_shares(terms: Labels, ratios: Floats, table: Floats, prior: Floats, shares: Floats) -> float:
    """Each share becomes the prior plus the words that the topic explains. Returns the words that changed topic."""
    slots, zero, minus = len(shares) // LANES, spread(np.float32(0)), spread(np.float32(-1))
    moved = zero
    for slot in range(slots):
        old = load(shares, slot)
        new = multiply_add(old, weighted_rows(terms, ratios, table, slot), load(prior, slot))
        store(shares, slot, new)
        moved = multiply_add(greater(multiply_add(old, minus, new), zero), spread(np.float32(1)), moved)
    return float(lane_sum(moved))


@lean_step
def _credit(terms: Labels, ratios: Floats, shares: Floats, credit: Floats) -> None:
    slots = len(shares) // LANES
    for cell in range(len(terms)):
        row, ratio = terms[cell] * slots, spread(ratios[cell])
        for slot in range(slots):
            store(credit, row + slot, multiply_add(load(shares, slot), ratio, load(credit, row + slot)))


@lean_kernel
def expect(
    offsets: Ints,
    terms: Labels,
    counts: Floats,
    table: Floats,
    prior: Floats,
    shares: Floats,
    steps: int,
    calm: float,
    credit: Floats,
    probabilities: Floats,
    ratios: Floats,
) -> None:
    """Update each document's `shares` until at most the part `calm` of them moves, at most `steps` times.

    `probabilities` gets each cell's under the new shares, which are not scaled to sum to 1. If `credit` has rows, it
    is raised so that credit * table is the expected count of each term in each topic.
    """
    for document in range(len(offsets) - 1):
        first, last = offsets[document], offsets[document + 1]
        own, weights, mix = terms[first:last], counts[first:last], shares[document]
        likely = probabilities[first - offsets[0] : last - offsets[0]]
        moved, enough = np.inf, 0.0
        for slot in range(len(mix) // LANES):
            enough += calm * lane_sum(load(mix, slot))
        for step in range(steps + 1):
            _word_probabilities(own, table, mix, likely)
            for cell in range(len(own)):
                ratios[unsigned(cell)] = weights[cell] / likely[cell]
            if step == steps or moved <= enough:
                break
            moved = _update_shares(own, ratios, table, prior, mix)
        if len(credit):
            _credit(own, ratios, mix, credit)
