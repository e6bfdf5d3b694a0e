import io
import json

import numpy as np
import pytest

from hishells_tui.detect.models import load_model
from hishells_tui.errors import UserError


@pytest.mark.parametrize("method", ["multiscale", "daigle2003"])
def test_a_saved_model_loads_as_it_was(tmp_path, method):
    model = load_model(method)
    (path := tmp_path / "copy.npz").write_bytes(model.to_bytes())
    np.testing.assert_equal(load_model(method, path).judge.arrays(), model.judge.arrays())


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a model"),
        (b"text", "not a model"),
        (load_model("multiscale").to_bytes()[:5000], "not a model"),
        (npz(about=np.array([{}], object)), "not a model"),
        (npz(about=json.dumps({"format": 99})), "newer hishells"),
        (load_model("daigle2003").to_bytes(), "Add --method daigle2003"),
    ],
    ids=["empty", "text", "cut", "pickle", "newer", "other method"],
)
def test_what_is_not_a_model_of_this_method_is_refused(tmp_path, data, message):
    (path := tmp_path / "model.npz").write_bytes(data)
    with pytest.raises(UserError, match=message):
        load_model("multiscale", path)
