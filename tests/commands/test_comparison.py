import pytest
from mlflow import MlflowClient
from scipy.stats import ttest_rel


@pytest.mark.drill
def test_methods_and_sizes_are_compared_with_one_mlflow_run_each(trained, finished):
    settings = ["compare.methods=[well, hard_negatives]", "compare.sizes=[0.5]", "mlflow.enabled=true"]
    assert trained.run("compare", *settings) == 0
    result = trained.json("comparison.json")
    well, other = result["methods"].values()
    assert well["map"] == pytest.approx(finished.json("evaluation.json")["map"])
    assert other["p_value"] == pytest.approx(ttest_rel(list(well["ap"].values()), list(other["ap"].values())).pvalue)
    assert other["better_than_first"] == sum(other["ap"][name] > ap for name, ap in well["ap"].items())
    (half,) = result["sizes"]
    assert 150 < half["items"] < 250
    assert half["true_map"] > half["web_map"] > 0.7

    client = MlflowClient(trained.tracking_uri)
    runs = client.search_runs([client.get_experiment_by_name("well-spark").experiment_id])
    maps = {run.info.run_name: run.data.metrics["map"] for run in runs}
    assert maps.keys() == {"well", "hard_negatives", "web-labels-0.5", "true-labels-0.5"}
    assert maps["hard_negatives"] == other["map"]
