"""A stored hotword weight, which was in nats for a letter, as today's multiple of the default."""

import pytest

from asrdecode.harness.composing import compose_run
from asrdecode.harness.migration import migrated_config


@pytest.mark.parametrize(("old", "new"), [(6, 2), (0, 0), (None, None)])
def test_an_old_weight_is_converted_and_the_keys_that_are_gone_are_named(old, new):
    hotwords = {"_target_": "asrdecode.HotwordGraph", "weight": old, "head": 0, "cap": None}
    config, changes = migrated_config({"hotwords": hotwords}, compose_run([])[0], lambda _: 3)
    assert config["hotwords"] == {
        "_target_": "asrdecode.HotwordGraph",
        "weight": new,
        "shortlist": True,
    }
    assert migrated_config(config, compose_run([])[0], lambda _: 3) == (config, {})
    assert changes == {"hotwords.head": (0, None)} | ({"hotwords.weight": (6, 2)} if old else {})


def test_todays_weight_stays():
    stored = compose_run(["hotwords=graph", "hotwords.weight=6"])[0]
    config, changes = migrated_config(stored, compose_run([])[0], lambda _: 3)
    assert (config["hotwords"]["weight"], changes) == (6, {})
