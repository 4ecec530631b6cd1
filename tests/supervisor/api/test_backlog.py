"""Unread output comes back whole and in order, within one budget that is given back."""

import errno
import os
import random

from stockade_supervisor.api.backlog import BLOCK_BYTES, Backlog, OutputBudget


def filled(budget):
    backlog = Backlog(budget)
    backlog.put(bytes(BLOCK_BYTES))
    while backlog.spill():
        backlog.put(bytes(BLOCK_BYTES))
    return backlog


def test_it_is_whole_and_in_order_even_on_a_disk_that_fails(tmp_path, monkeypatch):
    rng, budget, write = random.Random(1), OutputBudget(tmp_path, 2 << 20), os.pwrite

    def unreliable(descriptor, data, offset):
        if rng.random() < 0.2:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data[: rng.choice([100, len(data)])], offset)

    monkeypatch.setattr(os, "pwrite", unreliable)
    backlog, given, taken, most = Backlog(budget), bytearray(), bytearray(), 0
    for _ in range(1000):
        backlog.put(piece := rng.randbytes(rng.randrange(40_000)))
        given += piece
        while (backlog.full and not backlog.spill()) or rng.random() < 0.2:
            taken += backlog.take()
        most = max(most, budget.used)
    while backlog:
        taken += backlog.take()
    assert taken == given
    assert (most > BLOCK_BYTES, budget.used, list(tmp_path.iterdir())) == (True, 0, [])


def test_all_share_one_budget_and_the_first_leave_some_for_the_next(tmp_path):
    budget = OutputBudget(tmp_path, 8 << 20)
    backlogs = [filled(budget) for _ in range(60)]
    assert all(backlog.spilled for backlog in backlogs[:10])
    assert not backlogs[-1].spilled
    assert 7 << 20 < budget.used <= 8 << 20
    for backlog in backlogs:
        backlog.give_back()
    assert budget.used == 0
