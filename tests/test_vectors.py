"""The orders against what the real trainers produced."""

import hashlib
import json

import pytest
from support import CASES, DATA, all_tokens, quietly

import tokenreel as tr

MODELLED = [name for name in CASES if name.startswith(("neox", "nanotron-flat"))]


@pytest.fixture
def load(tmp_path):
    (tmp_path / "data").symlink_to(DATA)

    def load(name):
        (tmp_path / "run.json").write_text(json.dumps(CASES[name]["run"]))
        return tr.load_run(tmp_path / "run.json")

    with quietly():
        yield load


@pytest.mark.parametrize("name", MODELLED)
def test_samples(name, load):
    case, run = CASES[name], load(name)
    tokens = all_tokens(run)
    assert tokens.shape == (case["num_samples"], case["width"])
    assert hashlib.sha256(tokens.tobytes()).hexdigest() == case["sha256"]
    assert run[0].tokens.tolist() == case["first"]
    assert run.step(run.num_steps).tokens[-1].tolist() == case["last"]


@pytest.mark.parametrize("name", [name for name in MODELLED if name.startswith("neox")])
def test_neox_index_files(name, load, tmp_path):
    paths = load(name).write_cache(tmp_path / "out")
    assert sorted(paths) == sorted((tmp_path / "out").iterdir())
    assert {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths} == CASES[name]["cache"]
