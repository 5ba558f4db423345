"""Random programs agree with NumPy. `python -m tests.differential` runs more of them."""

import pytest

from tests.differential.machine import Failure, explore

# About a minute on the CPU. Other devices take many times as long for each compile.
PROGRAMS = {"cpu": 400}
PROGRAMS_ELSEWHERE = 6


def test_random_programs_agree_with_numpy(device):
    programs, agreed = PROGRAMS.get(device, PROGRAMS_ELSEWHERE), set()
    try:
        explore(device, programs, 0, agreed)
    except Failure as failure:
        pytest.fail(failure.report(), pytrace=False)
    assert len(agreed) > programs // 2


@pytest.mark.cpu_only
def test_random_programs_agree_at_the_default_settings():
    agreed = set()
    try:
        explore("cpu", PROGRAMS["cpu"], 1, agreed, as_users_run=True)
    except Failure as failure:
        pytest.fail(failure.report(), pytrace=False)
    assert len(agreed) > PROGRAMS["cpu"] // 2
