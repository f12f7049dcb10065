import runpy
from pathlib import Path

REPRODUCTIONS = Path(__file__).parents[1] / "examples" / "reproductions"


def test_min_cost_decisions_on_german_credit(data_dir):
    script = runpy.run_path(str(REPRODUCTIONS / "german_credit.py"))
    by_score, by_cost = (
        script["cost_per_case"](data_dir, cost=script["COST"], decoder=decoder)
        for decoder in ("map", "min_cost")
    )
    assert by_cost <= 0.57 < by_score
