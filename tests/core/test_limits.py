import pytest
from shapes import create_blob, create_blob_model

from morphwright.core import InputError, build_model, limits
from morphwright.core.models.update import put_example


@pytest.mark.parametrize(("limit_name", "limit"), [("MAX_EXAMPLES", 3), ("MAX_MODEL_VERTICES", 700)])
def test_models_over_the_size_limits_are_rejected(monkeypatch, limit_name, limit):
    monkeypatch.setattr(limits, limit_name, limit)
    with pytest.raises(InputError, match=f"the limit is {limit}"):
        build_model([create_blob(seed, 200) for seed in range(4)])
    with pytest.raises(InputError, match=f"the limit is {limit}"):
        put_example(create_blob_model(3, 200), create_blob(4, 200))
