import numpy as np
import pytest
from tokengrams import MemmapIndex

from tokenreel import DatasetManager


@pytest.mark.parametrize("reuse", [True, False])
def test_counts_and_probabilities_are_tokengrams(tmp_path, reuse):
    tokens = np.random.default_rng(0).zipf(1.3, 50_000).clip(0, 60_000).astype("<u2")
    tokens.tofile(tmp_path / "a.bin")
    theirs = MemmapIndex.build(str(tmp_path / "a.bin"), str(tmp_path / "theirs"))
    manager = DatasetManager()
    manager.setup_search(tmp_path / "a.bin", tmp_path / ("theirs" if reuse else "ours"), 2**16, reuse=reuse)
    for fitted in (1, 3):
        theirs.estimate_deltas(fitted)
        manager.search.estimate_delta(fitted)
        for query in ([1], [1, 2], tokens[700:704].tolist(), [59_999, 1]):
            assert manager.search.positions(query) == sorted(theirs.positions(query))
            assert manager.search.count_next(query) == theirs.count_next(query)
            np.testing.assert_allclose(
                manager.search.get_smoothed_probs(query, 2), theirs.get_smoothed_probs(query), 1e-9
            )
