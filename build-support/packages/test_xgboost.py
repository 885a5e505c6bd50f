import json

import numpy as np
import xgboost


def test_trees_grown_on_the_gpu_fit_the_data_and_predict_as_on_the_cpu():
    x = np.random.default_rng(1).normal(size=(20000, 8)).astype("float32")
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2]
    data = xgboost.DMatrix(x, y)
    model = xgboost.train({"device": "cuda", "fail_on_invalid_gpu_id": True}, data, 60)
    assert json.loads(model.save_config())["learner"]["generic_param"]["device"] == "cuda:0"
    on_gpu = model.predict(data)
    assert np.mean((on_gpu - y) ** 2) < 0.02 * np.var(y)
    shares = model.predict(xgboost.DMatrix(x[:100]), pred_contribs=True)
    np.testing.assert_allclose(shares.sum(axis=1), on_gpu[:100], atol=1e-3)
    model.set_param({"device": "cpu"})
    np.testing.assert_allclose(model.predict(xgboost.DMatrix(x)), on_gpu, atol=1e-4)
