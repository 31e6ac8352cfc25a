"""Drives the installed torch: `pytest tests/peers`."""

import pytest
import torch
from support import WEB

import tokenreel as tr


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_loader_with_workers_gives_the_steps(method):
    run = tr.neox(**WEB)
    loader = torch.utils.data.DataLoader(
        run.dataset(documents=True), batch_size=8, num_workers=2, multiprocessing_context=method
    )
    batches = list(loader)
    assert [batch["input_ids"].tolist() for batch in batches] == [
        run.step(step).tokens.tolist() for step in range(1, 26)
    ]
    assert {(value.dtype, value.shape) for value in batches[0].values()} == {(torch.int64, (8, 65))}
