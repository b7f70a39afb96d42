import pytest

import amos_py as amos

SPY = """
from amos_py.search import EntryGenerator

class Spy(EntryGenerator):
    def propose(self, count):
        config = self.space.sample(self.rng)
        raise ValueError(f"prior {self.prior is not None}, predicted {self.features(config)[0] > 0}")
"""


@pytest.mark.parametrize(("prior", "is_given"), [("analytic", True), ("none", False)])
def test_the_prediction_is_among_the_features_only_with_the_prior(prior, is_given, tmp_path):
    (tmp_path / "spy.py").write_text(SPY)
    with pytest.raises(amos.AmosError, match=f"prior {is_given}, predicted {is_given}"):
        amos.tune("dense:m=64,n=64,k=64", device="model:h100", strategy=f"{tmp_path}/spy.py:Spy", prior=prior)
