import msgspec
import numpy as np
import pytest

from hedgerow import InputError
from hedgerow.schema.settings import make_settings


def test_defaults_follow_the_rule():
    assert (make_settings().rule, make_settings().gradient) == ("auto", True)
    assert not make_settings(rule="ewa").gradient
    assert not make_settings(rule="fixed_share").gradient


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("point", "square", "auto")),
        ({"loss": "pinball"}, ("point", "pinball", "auto")),
        ({"loss": "log"}, ("probabilities", "log", "auto")),
        ({"classes": "H,D,A"}, ("probabilities", "brier", "auto")),
        ({"levels": [0.9, 0.1]}, ("quantiles", "pinball", "auto")),
        ({"kind": "actions"}, ("actions", "given", "ewa")),
    ],
)
def test_the_kind_and_loss_imply_each_other(options, expected):
    settings = make_settings(**options)
    assert (settings.kind, settings.loss, settings.rule) == expected
    assert make_settings(**msgspec.json.decode(msgspec.json.encode(settings))) == settings


@pytest.mark.parametrize("prior", ["a:3, b:1", "a=3,b=1", {"a": 3, "b": np.int64(1)}, [3, 1]])
def test_a_prior_may_be_spelt_in_several_ways(prior):
    assert make_settings(prior=prior, experts="a,b").prior == {"a": 3, "b": 1}


def test_text_and_numpy_values_are_converted():
    settings = make_settings(
        rule="ewa", eta="3e-8", pool="true", deadline="2m", max_experts=np.int64(9)
    )
    assert (settings.eta, settings.pool, settings.deadline, settings.max_experts) == (
        3e-8,
        True,
        120,
        9,
    )
    assert make_settings(rule="ewa", eta=np.float64(0.5), experts=np.array(["a"])).experts == ("a",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "best"}, "choose from .*ewa, fixed_share, mlpol"),
        ({"loss": "l2"}, "choose from square"),
        ({"kind": "vibes"}, "choose from point"),
        ({"etta": 1}, "unknown setting 'etta'; choose from .*eta"),
        ({"eta": 1}, "of rule ewa, fixed_share, ftrl, not of"),
        ({"rule": "ewa", "eta": 0}, "> 0.*eta"),
        ({"rule": "ewa", "eta": "nan"}, "eta"),
        ({"rule": "ewa", "eta": "inf"}, "eta"),
        ({"level": 0.9}, "pinball"),
        ({"loss": "pinball", "level": 90}, "< 1.*level"),
        ({"deadline": "soon"}, "5s"),
        ({"experts": ["a", "a"]}, "twice"),
        ({"experts": ["a", ""]}, "experts"),
        ({"experts": ["a\0"]}, "NUL"),
        ({"kind": "quantiles", "loss": "square"}, "choose from pinball"),
        ({"kind": "quantiles", "rule": "ridge"}, "does not suit kind quantiles; choose from auto"),
        ({"kind": "actions", "backfill": True}, "backfill"),
        ({"kind": "point", "levels": [0.5]}, "of kind quantiles"),
        ({"levels": [0.5, "0.50"]}, "twice"),
        ({"levels": [10, 90]}, "<= 1.*levels"),
        ({"classes": ["only"]}, "at least two"),
        ({"forget": 0}, "forget"),
        ({"coverage": 90}, "coverage"),
        ({"prior": {"a": -1}}, "prior"),
        ({"prior": "3"}, "as in a:3,b:1"),
        ({"prior": [1, 2], "experts": "a,b,c"}, "2 numbers for 3 experts"),
        ({"rule": "ftrl", "lower": 0.5, "upper": 0.2}, "above the upper"),
        ({"rule": "ftrl", "lower": "a:0.6,b:0.6"}, "more than 1"),
        ({"rule": "ftrl", "upper": 0.3, "experts": "a,b"}, "less than 1"),
        ({"rule": "ftrl", "upper": {"c": 0.3}, "experts": "a,b"}, "'c'"),
        ({"pool": object()}, "not a number"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(InputError, match=message):
        make_settings(**options)
