"""The operators that were drawn from torch's own database: most fuse, and none gives other numbers."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SURVEY = Path(__file__).with_name("operator_survey.py")
LISTED = SURVEY.with_name("operator_list.txt").read_text().split()
NOT_FUSED = {
    # A shape or a branch depends on values.
    *("combinations", "corrcoef", "cov", "masked_select", "narrow", "repeat_interleave"),
    "nn.functional.ctc_loss",
    # The example reads outside its tensor.
    "as_strided.partial_views",
    # There is no decomposition.
    *("norm.nuc", "ormqr", "pinverse", "qr", "svd", "grid_sampler_3d", "nn.functional.grid_sample"),
    *("nn.functional.embedding", "nn.functional.embedding_bag"),
    *("nn.functional.linear_cross_entropy.chunked", "nn.functional.linear_cross_entropy.chunked_none"),
}


def survey(*arguments):
    return subprocess.run([sys.executable, SURVEY, *arguments], check=True, stdout=subprocess.PIPE).stdout


def failures(names):
    return {name: reason for name, reason in json.loads(survey(*names)).items() if reason is not None}


def test_a_sample_of_the_list_fuses_and_agrees_with_torch():
    assert failures([name for name in LISTED[::60] if name not in NOT_FUSED]) == {}


@pytest.mark.slow
def test_95_percent_of_the_list_fuses_and_none_is_wrong():
    failed = failures(LISTED)
    assert {name: reason for name, reason in failed.items() if reason.startswith("WRONG")} == {}
    assert failed.keys() == NOT_FUSED
    assert len(failed) <= 0.05 * len(LISTED)


@pytest.mark.slow
def test_the_list_is_what_the_rule_draws():
    assert survey("--draw").decode().split() == LISTED
    assert len(LISTED) >= 200
