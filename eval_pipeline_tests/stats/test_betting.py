import numpy as np
import pytest

from eval_pipeline.stats.betting import cases_to_show_worse


@pytest.mark.parametrize("margin", [0, 0.05])
@pytest.mark.parametrize("disagreement", [0.05, 0.2, 0.9])
def test_a_candidate_at_the_margin_is_rarely_stopped_however_often_one_looks(disagreement, margin):
    rates = [(disagreement - margin) / 2, (disagreement + margin) / 2, 1 - disagreement]
    runs = np.random.default_rng(7).choice([1, -1, 0], (1000, 1000), p=rates)
    assert np.mean([cases_to_show_worse(run, margin, 0.05) is not None for run in runs]) <= 0.05


def test_a_loss_within_the_margin_is_no_reason_to_stop():
    assert cases_to_show_worse([-0.04] * 2000, 0.05, 0.05) is None
    assert cases_to_show_worse([-0.04] * 2000, 0, 0.05) < 200


def test_even_a_run_of_losses_takes_a_few_cases():
    assert [cases_to_show_worse([-1] * count, 0, 0.05) for count in (0, 4, 100)] == [None, None, 7]
