import numpy as np
import twins
from support import DATA, all_tokens, python, refused, split_file, warned, write_flat

import tokenreel as tr

SETTINGS = {"seq_len": 16, "batch_size": 4, "steps": 60, "seed": 5}


def test_listed_parts_are_one_dataset(tmp_path):
    write_flat(tmp_path / "web.npy", 3000, "int32")
    expected = all_tokens(tr.nanotron(tmp_path / "web.npy", **SETTINGS))
    parts = split_file(tmp_path / "web.npy", 5001, ["aa", "ab", "ac"])
    (tmp_path / "README.md").write_text("hello")
    for data in (parts, sorted(tmp_path.iterdir()), tmp_path, [tmp_path / "web.npy"]):
        run = tr.nanotron(data, **SETTINGS)
        assert list(run.sources) == [str(tmp_path / "web.npy")]
        assert np.array_equal(all_tokens(run), expected)


def test_an_overdrawn_dataset_and_its_first_step_are_named(tmp_path):
    write_flat(tmp_path / "large.npy", 16 * 200 + 1)
    write_flat(tmp_path / "small.npy", 16 * 38 + 1)
    epoch = list(twins.blend([5, 1], 238))
    picks = [epoch[position] for position in np.random.RandomState(5).permutation(238)]
    first = next(index for index, (dataset, sample) in enumerate(picks) if dataset == 1 and sample >= 38)
    with warned(f"small.npy for more than its 38 samples.*step {first // 4 + 1} is"):
        tr.nanotron([tmp_path / "large.npy", tmp_path / "small.npy"], weights=[5, 1], **SETTINGS)


def test_a_dataset_without_a_sample_crashes_the_trainer():
    short, long = DATA / "flat/short_uint16.npy", DATA / "flat/a_uint16.npy"
    with refused("Nanotron crashes", "short_uint16.npy has 11 tokens"):
        tr.nanotron(short, **SETTINGS)
    with refused("Nanotron crashes", "short_uint16.npy"):
        tr.nanotron([long, short], weights=[1, 1], **SETTINGS)


def test_2500_files_need_no_descriptors(tmp_path):
    for number in range(2500):
        np.full(9, 1000 + number, "<u2").tofile(tmp_path / f"{number:04}.npy")
    script = f"""
import pathlib, resource, tokenreel as tr
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
run = tr.nanotron(sorted(pathlib.Path({str(tmp_path)!r}).iterdir()), seq_len=8, batch_size=2500, steps=1)
print(sorted(run.step(1).tokens[:, 0]) == list(range(1000, 3500)))
"""
    assert python("-c", script).stdout == "True\n"
