"""Corpora on a web server, in a bucket and on the hub, all of which are on loopback."""

import asyncio
import base64
import gzip
import os
import pickle
import re
import shlex
import shutil
import threading
import traceback
from pathlib import Path

import numpy as np
import pytest
from servers import Bucket, Server, running
from support import (
    all_tokens,
    cli,
    json_lines,
    python,
    quietly,
    refused,
    split_file,
    warned,
    write_ds,
    write_flat,
    write_indexed,
)
from tables import random_pairs, rebel_columns, write_table
from tokenizers import Tokenizer, models, pre_tokenizers

import tokenreel as tr
from tokenreel._remote import files, mirror, transport

STEP = {"seq_len": 512, "batch_size": 16, "steps": 6, "seed": 3}
FLAGS = ["--trainer", "olmo", "--seq-len", 512, "--batch-size", 16, "--train-steps", 6, "--seed", 3]
PAGE = Path(__file__).parent.parent / "docs" / "remote.md"


def random_documents(count, seed, size=None):
    generator = np.random.default_rng(seed)
    return [[*generator.integers(300, 50_000, size or length), 0] for length in generator.integers(50, 2000, count)]


def write_shards(prefix, documents, size):
    """As Pythia's."""
    write_indexed(prefix, documents)
    pieces = split_file(Path(f"{prefix}.bin"), size, range(99))
    for number, piece in enumerate(pieces):
        piece.rename(f"{prefix}-{number:05}-of-{len(pieces) - 1:05}.bin")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_indexed(folder / "web", random_documents(400, 0))
    write_flat(folder / "flat.npy", 400_000, "uint32")
    np.concatenate(random_documents(100, 1)).astype("<u2").tofile(folder / "delimited.npy")
    np.save(folder / "with header.npy", np.concatenate(random_documents(30, 2)).astype("<i4"))
    for number in range(3):
        write_ds(folder / "trove" / f"{number:05}_tokens.ds", random_documents(40, 3 + number))
    write_flat(folder / "split.npy", 200_000, seed=1)
    # An odd size, so that tokens lie across parts.
    split_file(folder / "split.npy", 150_001, ["aa", "ab", "ac"])
    (folder / "pythia").mkdir()
    write_shards(folder / "pythia" / "document", random_documents(100, 6), 70_001)
    write_table(folder / "pairs" / "train.parquet", rebel_columns(random_pairs(20, 0)))
    return folder


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(files, "_latest", ([], []))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def web(data):
    with running(Server(data)) as server:
        server.root = server.url
        yield server


@pytest.fixture
def own(tmp_path):
    """A web server for files that a test makes or changes."""
    (tmp_path / "served").mkdir()
    with running(Server(tmp_path / "served")) as server:
        yield server


@pytest.fixture(scope="module")
def shared_bucket(data):
    with running(Bucket(data)) as server, pytest.MonkeyPatch.context() as patch:
        server.root = "s3://tokens"
        for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
            patch.setenv(name, server.url)
        transport._system.cache_clear()
        yield server
    transport._system.cache_clear()


@pytest.fixture
def bucket(shared_bucket):
    shared_bucket.log.clear()
    shared_bucket.fail(None)
    return shared_bucket


@pytest.fixture(params=["web", "bucket"])
def server(request):
    return request.getfixturevalue(request.param)


def on_hub(server, tmp_path):
    """The environment of a process whose hub is `server`. Any other host would be asked for through a closed port."""
    closed = dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:9")
    hub = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hub"), "HF_TOKEN": "hf_SECRET", "HF_HUB_OFFLINE": "0"}
    return os.environ | closed | hub | {"NO_PROXY": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def everything(corpus):
    return corpus.tokens(0, corpus.num_tokens)


def tokens_of(result):
    return [line["tokens"] for line in json_lines(result)]


def assert_kept_secret(secrets, cache, *texts):
    stored = [str(path).encode() + (path.read_bytes() if path.is_file() else b"") for path in cache.rglob("*")]
    assert stored
    for secret in secrets:
        assert not [text for text in texts if secret in text]
        assert not [each for each in stored if secret.encode() in each]


def failure_of(work):
    """With its causes, as Python prints it."""
    with pytest.raises(tr.TokenreelError) as caught:
        work()
    return "".join(traceback.format_exception(caught.type, caught.value, None))


@pytest.mark.parametrize(
    "name",
    [
        *("web", "web.bin", "web.idx", "flat.npy", "with header.npy", "trove", "trove/", "trove/0000[01]*"),
        *("split.npy", "split.npy.a*", "pythia", "pythia/document", "pythia/document-00000-of-00003.bin"),
    ],
)
def test_a_corpus_has_the_same_tokens_as_on_disk(server, data, name):
    with quietly():
        local, remote = tr.open_corpus(f"{data}/{name}"), tr.open_corpus(f"{server.root}/{name}")
    assert remote.name == local.name.replace(str(data), server.root)
    assert remote.dtype == local.dtype
    assert np.array_equal(everything(remote), everything(local))
    if local._can_have_documents:
        assert np.array_equal(remote.document(local.num_documents - 2), local.document(local.num_documents - 2))


RUNS = {
    "neox": lambda root: tr.neox([f"{root}/web", f"{root}/pythia/document"], weights=[2, 1], **STEP),
    "megatron": lambda root: tr.megatron(f"{root}/web", split="1,0,0", **STEP),
    "nanoset": lambda root: tr.nanotron(f"{root}/split.npy", **STEP),
    "datatrove": lambda root: tr.nanotron([f"{root}/trove"], loader="nanoset", **STEP),
    "olmo": lambda root: tr.olmo([f"{root}/flat.npy"], instance_filter=True, **STEP),
    "schedule": lambda root: tr.schedule({"a": f"{root}/web"}, phases=[{"mix": {"a": 1}}], **STEP),
}


@pytest.mark.parametrize("kind", RUNS)
def test_a_step_is_as_on_disk_and_fetches_at_most_twice_its_bytes(server, data, kind):
    with quietly():
        local, remote = RUNS[kind](data), RUNS[kind](server.root)
    expected = local.step(4)
    server.log.clear()
    assert np.array_equal(remote.step(4).tokens, expected.tokens)
    for sample, wanted in zip(remote.step(4), expected, strict=True):
        assert (sample.trained, sample.tokens.tolist()) == (wanted.trained, wanted.tokens.tolist())
        assert np.array_equal(np.concatenate(sample.segments), wanted.tokens)
    assert 0 < server.sent <= 2 * expected.tokens.nbytes


def test_any_samples_in_any_order_are_as_on_disk(web, data):
    local, remote = RUNS["neox"](data), RUNS["neox"](web.url)
    for count in (1, 40, 3, 40, 96, 5):
        chosen = np.random.default_rng(count).integers(0, len(local), count)
        assert np.array_equal(remote.tokens(chosen), local.tokens(chosen))
    assert [sample.tokens.tolist() for sample in remote] == all_tokens(local).tolist()


def test_near_ranges_share_a_request_and_long_ones_are_cut(web, data, monkeypatch):
    settings = {"seq_len": 500, "stride": 600, "batch_size": 32, "steps": 3, "dtype": "uint32"}
    with quietly():
        local, remote = (tr.sequential(f"{root}/flat.npy", **settings) for root in (data, web.url))
    web.log.clear()
    assert np.array_equal(remote.step(2).tokens, local.step(2).tokens)
    assert len(web.log) == 1
    monkeypatch.setattr(files, "LARGEST_REQUEST", 9999)
    assert np.array_equal(remote.step(3).tokens, local.step(3).tokens)
    assert max(each.size for each in web.log[1:]) == 9999


def test_requests_are_in_flight_together_up_to_a_limit(server, monkeypatch):
    monkeypatch.setattr(transport, "AT_ONCE", 8)
    run, flying, counts, is_full = RUNS["olmo"](server.root), [], [], threading.Event()

    def hold(path, wanted):
        flying.append(wanted)
        counts.append(len(flying))
        if len(flying) >= 8:
            threading.Timer(0.05, is_full.set).start()
        is_full.wait(2)
        flying.remove(wanted)

    server.fault = hold
    assert len(run.step(1).tokens) == 16
    assert max(counts) == 8


def test_opening_fetches_the_index_once_and_no_tokens(web, data, monkeypatch):
    monkeypatch.setattr(mirror, "LARGEST_REQUEST", 500)
    size = (data / "web.idx").stat().st_size
    assert tr.open_corpus(f"{web.url}/web").num_documents == 400
    assert size <= web.sent <= size + 2 * mirror.HEAD_BYTES
    web.log.clear()
    assert tr.open_corpus(f"{web.url}/web").num_documents == 400
    assert web.sent == 2 * mirror.HEAD_BYTES


def test_a_server_that_lists_nothing(web, data):
    web.lists = False
    for name in ("split.npy", "pythia/document-00001-of-00003.bin"):
        assert np.array_equal(everything(tr.open_corpus(f"{web.url}/{name}")), everything(tr.open_corpus(data / name)))
    with refused(f"{web.url}/trove", "found no token files", kind=FileNotFoundError):
        tr.open_corpus(f"{web.url}/trove")


def test_what_is_missing_or_misspelt(server):
    with refused(f"{server.root}/none.npy", "found no token files", kind=FileNotFoundError):
        tr.open_corpus(f"{server.root}/none.npy")
    with refused("cannot be requested", kind=OSError):
        tr.open_corpus("s3://a b/x.npy" if isinstance(server, Bucket) else "http://127.0.0.1:port/x.npy")


@pytest.mark.parametrize("lists", [True, False])
def test_a_missing_part_is_noticed_and_a_removed_one_forgotten(own, data, lists):
    own.lists = lists
    for part in data.glob("split.npy.*"):
        shutil.copy(part, own.folder)
    assert tr.open_corpus(f"{own.url}/split.npy").num_tokens == 200_000
    (own.folder / "split.npy.ab").unlink()
    with refused(f"{own.url}/split.npy.ab is missing", kind=FileNotFoundError):
        tr.open_corpus(f"{own.url}/split.npy")
    (own.folder / "split.npy.ac").unlink()
    (own.folder / "split.npy.ab").write_bytes(bytes(999))
    assert tr.open_corpus(f"{own.url}/split.npy").num_tokens == 75_500


def test_a_folder_is_listed_anew(own, data):
    folder = Path(shutil.copytree(data / "trove", own.folder / "trove"))
    assert tr.open_corpus(f"{own.url}/trove").num_documents == 120
    (folder / "00002_tokens.ds").unlink()
    with refused("00002_tokens.ds", kind=FileNotFoundError):
        tr.open_corpus(f"{own.url}/trove")
    for sidecar in folder.glob("00002*"):
        sidecar.unlink()
    assert tr.open_corpus(f"{own.url}/trove").num_documents == 80


@pytest.mark.parametrize(("status", "kind"), [(403, PermissionError), (404, FileNotFoundError)])
@pytest.mark.parametrize(("name", "lost"), [("trove", "00002_tokens.ds"), ("split.npy", "split.npy.ac")])
def test_a_listed_file_that_cannot_be_read_is_not_left_out(server, name, lost, status, kind):
    server.fault = lambda path, wanted: status if lost in path else None
    with refused(lost, kind=kind):
        tr.open_corpus(f"{server.root}/{name}")


def test_a_folder_does_not_take_in_what_was_fetched_from_below_it(own):
    for name, count in (("set/test.parquet", 5), ("set/old/train.parquet", 9)):
        write_table(own.folder / name, rebel_columns(random_pairs(count, 0)))
    assert len(tr.open_pairs(f"{own.url}/set/old")) == 9
    assert len(tr.open_pairs(f"{own.url}/set")) == 5


def test_escapes_reach_the_server_as_they_were_given(own):
    (own.folder / "a").mkdir()
    tokens = write_flat(own.folder / "a" / "100%.npy", 1000)
    query = "key=a%2Fb%7E&name='c'"
    assert np.array_equal(everything(tr.open_corpus(f"{own.url}/a%2F100%25.npy?{query}")), tokens)
    assert (own.log[0].path, own.log[0].query) == ("/a%2F100%25.npy", query)


def test_a_glob_over_a_bucket_spans_folders(bucket):
    for pattern in ("tro?e/*.ds", "**/*.ds"):
        with warned("3 token files"):
            assert tr.open_corpus(f"s3://tokens/{pattern}").num_documents == 120


def test_parts_are_found_where_listing_is_refused(server):
    server.fault = lambda path, wanted: None if wanted else 403
    assert tr.open_corpus(f"{server.root}/split.npy").num_tokens == 200_000
    with refused(f"{server.root}/trove", "credentials", kind=PermissionError):
        tr.open_corpus(f"{server.root}/trove")


def test_pairs_are_copied_whole(server, data):
    local, remote = tr.open_pairs(data / "pairs"), tr.open_pairs(f"{server.root}/pairs")
    assert np.array_equal(remote[7].chosen, local[7].chosen)
    assert remote.name.startswith(server.root)


@pytest.mark.parametrize("format", ["megatron", "nanoset", "datatrove"])
def test_what_ingest_recorded_is_fetched_too(own, tmp_path, format):
    tokenizer = Tokenizer(models.WordLevel({"<eos>": 0, "a": 1, "b": 2}, "<eos>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    (tmp_path / "lines.txt").write_text("a b a\nb b\n")
    tr.ingest([tmp_path / "lines.txt"], own.folder / "out", tokenizer=tokenizer, eos=0, format=format)
    with quietly():
        run = tr.sequential(f"{own.url}/out", seq_len=4, batch_size=1)
    assert run[0].text() == "a b a <eos> b"


def test_a_config_is_remapped_to_an_address(server, data, tmp_path):
    config = tmp_path / "70M.yml"
    config.write_text('{"seq-length": 64, "train-iters": 9, "train_batch_size": 4, "train-data-paths": ["/fsx/web"]}')
    expected = tr.load_run(config, remap={"/fsx": data}).step(7).tokens
    assert np.array_equal(tr.load_run(config, remap={"/fsx": f"{server.root}/"}).step(7).tokens, expected)
    shown = cli("show", config, "--remap", f"/fsx={server.root}", "--step", 7).stdout
    assert "├─ web, document" in shown
    assert [int(id) for line in re.findall("^│(.*)", shown, re.MULTILINE) for id in line.split()] == list(expected.flat)


def test_a_pickled_corpus_or_run_needs_no_mirror(web, data, cache):
    corpus, run = tr.open_corpus(f"{web.url}/split.npy"), RUNS["neox"](web.url)
    stored = pickle.dumps((corpus, run))
    shutil.rmtree(cache)
    corpus, run = pickle.loads(stored)
    assert np.array_equal(everything(corpus), everything(tr.open_corpus(data / "split.npy")))
    assert np.array_equal(run.step(2).tokens, RUNS["neox"](data).step(2).tokens)


def test_a_forked_worker_reads_too(server, data):
    script = f"""
import multiprocessing, tokenreel as tr
run = tr.olmo(['{server.root}/flat.npy'], **{STEP})
run.step(1).tokens
worker = multiprocessing.get_context('fork').Process(target=lambda: print(run[40].tokens.tolist()))
worker.start()
worker.join()
"""
    assert python("-c", script).stdout == f"{RUNS['olmo'](data)[40].tokens.tolist()}\n"


@pytest.mark.parametrize("fault", [429, 503, "cut", "hang up"])
def test_a_passing_fault_is_retried_and_a_lasting_one_reported(server, data, fault, monkeypatch):
    monkeypatch.setattr(transport, "ATTEMPTS", 4)
    server.fail(fault, 3)
    local, remote = RUNS["olmo"](data), RUNS["olmo"](server.root)
    server.fail(fault, 3)
    assert np.array_equal(remote.step(1).tokens, local.step(1).tokens)
    server.fail(fault)
    server.log.clear()
    cause = {"cut": "cut short", "hang up": "connection failed"}.get(fault, f"answered {fault}")
    with refused(f"{server.root}/flat.npy", cause, "last of 4 attempts", kind=OSError):
        remote.tokens([50])
    assert len(server.log) == (0 if fault == "hang up" else 4)
    server.fail(None)
    assert np.array_equal(remote.tokens([50]), local.tokens([50]))


def test_pauses_double_or_are_as_long_as_the_server_asks(web, monkeypatch):
    corpus, pauses, sleep = tr.open_corpus(f"{web.url}/web"), [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(pauses.append(seconds) or 0))
    for start, (web.fault_headers, times) in enumerate([({}, 4), ({"Retry-After": 7}, 1)], 1000):
        web.fail(429, times)
        corpus.tokens(start, start + 1)
    web.fault_headers = {"RateLimit": '"resolvers";r=0;t=240'}
    web.fail(429, 1)
    with warned(f"{web.url} asks for a pause"):
        corpus.tokens(2000, 2001)
    web.fault_headers = {"Retry-After": 3600}
    web.fail(429, 1)
    with refused("a pause of 3,600 s", kind=OSError):
        corpus.tokens(3000, 3001)
    assert pauses == pytest.approx([0.001, 0.002, 0.004, 0.008, 7, 240], rel=0.25)


def test_a_listing_is_retried_too(server):
    listings = []

    def fail_first_listing(path, wanted):
        listings.append(wanted is None)
        return 503 if wanted is None and sum(listings) == 1 else None

    server.fault = fail_first_listing
    assert tr.open_corpus(f"{server.root}/trove").num_documents == 120
    assert sum(listings) > 1


@pytest.mark.parametrize(
    ("fault", "message"), [("ignore range", "ignores Range"), ("other range", "another"), ("compress", "compresses")]
)
def test_other_bytes_than_were_asked_for_are_refused_unread(server, fault, message):
    run = RUNS["olmo"](server.root)
    server.fail(fault)
    server.log.clear()
    with refused(f"{server.root}/flat.npy", message, kind=OSError):
        run.tokens([5])
    assert len(server.log) == 1
    with refused(message, kind=OSError):
        tr.open_corpus(f"{server.root}/web")


@pytest.mark.parametrize("count", [50_000, 60_000, 100])
def test_a_file_that_changes_within_a_step_is_refused(own, count, monkeypatch):
    write_flat(own.folder / "a.npy", 50_000)
    run = tr.olmo([f"{own.url}/a.npy"], **STEP)
    changed = write_flat(own.folder / "new", count, seed=1)
    monkeypatch.setattr(transport, "AT_ONCE", 1)
    own.log.clear()
    own.fault = lambda path, wanted: os.replace(own.folder / "new", own.folder / "a.npy") if len(own.log) == 2 else None
    with refused(f"{own.url}/a.npy has changed", kind=OSError):
        run.step(1).tokens  # noqa: B018
    own.fail(None)
    assert np.array_equal(everything(tr.open_corpus(f"{own.url}/a.npy")), changed)


def test_an_object_that_changes_is_refused(bucket, data):
    contents = (data / "delimited.npy").read_bytes()
    bucket.put("changing.npy", contents)
    corpus = tr.open_corpus("s3://tokens/changing.npy")
    bucket.put("changing.npy", contents[2:] + contents[:2])
    with refused("s3://tokens/changing.npy has changed", kind=OSError):
        corpus.tokens(5000, 6000)
    assert tr.open_corpus("s3://tokens/changing.npy").tokens(5000, 6000).tobytes() == contents[10_002:12_002]


def test_a_changed_index_is_fetched_again_and_never_kept_torn(own, cache, monkeypatch):
    documents = random_documents(100, 0)
    write_indexed(own.folder / "a", documents)
    assert tr.open_corpus(f"{own.url}/a").document(0).tolist() == documents[0]
    write_indexed(own.folder / "a", documents[::-1])
    monkeypatch.setattr(mirror, "LARGEST_REQUEST", 500)
    own.fault = lambda path, wanted: os.utime(own.folder / "a.idx", (1, 1)) if wanted == "bytes=1000-1499" else None
    with refused("a.idx has changed", kind=OSError):
        tr.open_corpus(f"{own.url}/a")
    assert not list(cache.rglob("*.partial"))
    assert tr.open_corpus(f"{own.url}/a").document(0).tolist() == documents[-1]


def test_a_server_without_versions_gets_a_warning(web):
    web.fail("no version")
    with warned("without an ETag"):
        tr.open_corpus(f"{web.url}/flat.npy")


def test_a_password_and_a_signature_are_sent_and_never_shown(web, cache, tmp_path):
    root, query = web.url.replace("://", "://someone:SECRET@"), "?signature=SIGNED%2B"
    corpus = tr.open_corpus(f"{root}/delimited.npy{query}", eos=0)
    settings = {"trainer": "megatron", "data": "/fsx/web", "split": "1,0,0", **STEP}
    run = tr.load_run(settings, remap={"/fsx": root + query})
    with warned("fetches all") as notes:
        texts = [repr(corpus.find([int(corpus.tokens(9, 10)[0])])), repr(tr.check(corpus)), str(corpus.num_documents)]
    texts += [*(str(note.message) for note in notes), repr(corpus), repr(run.sources), repr(run[0].spans)]
    texts += [run.step(1)._repr_html_(), run.export(tmp_path / "a.jsonl", steps=[1], columns=["tokens"]).read_text()]
    with quietly():
        texts.append(run.write_cache(tmp_path / "out")[0].read_text())
    texts += [repr(tr.open_corpus(f"{root}/trove{query}")), failure_of(lambda: tr.open_corpus(f"{root}/none{query}"))]
    texts.append(failure_of(lambda: tr.open_corpus(f"{root.replace('http', 'gs')}/flat.npy{query}")))
    basic = "Basic " + base64.b64encode(b"someone:SECRET").decode()
    assert {(each.authorization, each.query) for each in web.log} == {(basic, query[1:])}

    result = cli("info", f"{root}/flat.npy{query}", *FLAGS)
    assert f"{web.url}/flat.npy" in result.stdout
    texts += [result.stdout, result.stderr, cli("cache").stdout]
    for fault in (403, 400, 503, "cut", "hang up", "ignore range"):
        web.fail(fault)
        texts += [failure_of(lambda: run.tokens([70])), failure_of(lambda: tr.open_corpus(f"{root}/flat.npy{query}"))]
    web.fail(401)
    texts.append(cli("info", f"{root}/flat.npy{query}", status=1).stderr)
    assert "credentials" in texts[-1]
    assert_kept_secret(["someone", "SECRET", "SIGNED", basic], cache, *texts)


@pytest.mark.parametrize(
    "address",
    [
        "http://me:TOP/SECRET@{}/a.npy",
        "http://me:TOP#SECRET@{}/a",
        "gs://me:TOP/SECRET@{}/a",
        "http://{}/a?k=TOP'SECRET",
    ],
)
def test_an_odd_password_or_signature_is_not_shown_either(web, address):
    address = address.format(web.url.removeprefix("http://"))
    settings = {"trainer": "megatron", "data": "/fsx/none", **STEP}
    for work in (lambda: tr.open_corpus(address), lambda: tr.load_run(settings, remap={"/fsx": address})):
        assert not re.search("TOP|SECRET", failure_of(work))
    assert not re.search("TOP|SECRET", str(tr.TokenreelError(f"{address!r} and {address}")))


def test_a_password_may_be_in_netrc(web, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login a password b\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    tr.open_corpus(f"{web.url}/web")
    assert {each.authorization for each in web.log} == {"Basic YTpi"}


def test_aws_keys_are_never_shown(bucket, cache):
    run = RUNS["neox"]("s3://tokens")
    texts = [repr(run.sources), repr(run.step(1)[0].spans)]
    assert all("test-key" in each.authorization for each in bucket.log)
    for fault in (403, 400, 503):
        bucket.fail(fault)
        texts += [failure_of(lambda: run.tokens([70])), failure_of(lambda: tr.open_corpus("s3://tokens/flat.npy"))]
    assert "credentials" in texts[2]
    assert_kept_secret(["test-key", "test-secret"], cache, *texts)


def test_a_public_file_needs_no_keys_and_no_listing(bucket, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    environment |= {"AWS_ENDPOINT_URL": bucket.url, "AWS_EC2_METADATA_DISABLED": "true", "HOME": str(tmp_path)}
    bucket.fault = lambda path, wanted: None if path == "/tokens/flat.npy" else 403
    assert "400,000" in cli("info", "s3://tokens/flat.npy", env=environment).stdout
    assert {each.authorization for each in bucket.log} == {""}


def test_the_hub(web, data, cache, tmp_path):
    script = f"""
import huggingface_hub.constants, tokenreel as tr
assert huggingface_hub.constants.ENDPOINT == '{web.url}'
for name in ('/web', '@main/split.npy', '/trove', '/pythia/document', '@main/tro*/*.ds', '/none'):
    corpus = tr.open_corpus('hf://datasets/lab/tokens' + name)
    print(corpus.num_tokens, corpus.tokens(1000, 90_000).sum())
"""
    first_listing = iter([503])
    with running(Server(data)) as store:
        # As the hub does, it sends a request for a file on to another host.
        web.fault = lambda path, wanted: store if wanted else next(first_listing, None) if "/tree/" in path else None
        result = python("-c", script, env=on_hub(web, tmp_path))
        web.fault = lambda path, wanted: store
        (tmp_path / "netrc").write_text("default login a password b\n")
        with_netrc = on_hub(web, tmp_path) | {"NETRC": str(tmp_path / "netrc")}
        assert "400,000" in cli("info", "hf://datasets/lab/tokens/flat.npy", env=with_netrc).stdout
    assert {(each.authorization, each.query) for each in store.log} == {("", "key=a%2Fb%7E")}, result.stderr
    local = [tr.open_corpus(data / name) for name in ("web", "split.npy", "trove", "pythia/document", "trove")]
    expected = [f"{each.num_tokens} {each.tokens(1000, 90_000).sum()}" for each in local]
    assert result.stdout.splitlines() == expected, result.stderr
    assert "hf://datasets/lab/tokens/none: found no token files" in result.stderr
    assert {each.authorization for each in web.log if "lab/tokens" in each.path} == {"Bearer hf_SECRET"}
    web.fail(401)
    denied = cli("info", "hf://datasets/lab/tokens/flat.npy", env=on_hub(web, tmp_path), status=1).stderr
    assert "credentials" in denied
    assert_kept_secret(["hf_SECRET"], cache, result.stderr, denied)


@pytest.mark.parametrize("command", ["check", "find", "index", "ingest"])
def test_what_reads_everything_says_how_much_first(web, data, tmp_path, command):
    def work(root, folder):
        name = f"{root}/delimited.npy"
        if command == "ingest":
            return everything(tr.ingest([name], tmp_path / folder, eos=0)).tolist()
        corpus = tr.open_corpus(name, eos=0, dtype="uint16")
        if command == "find":
            return [match.position for match in corpus.find([0], limit=None)]
        return corpus.num_documents if command == "index" else tr.check(corpus).facts["documents"]

    size = (data / "delimited.npy").stat().st_size
    # The tests make a warning an error, so that it stops where the warning is given.
    with pytest.raises(tr.TokenreelWarning, match=f"fetches all {size / 1000:.1f} kB of {web.url}/delimited.npy"):
        work(web.url, "stopped")
    assert web.sent < size / 2
    with warned("fetches all"):
        assert work(web.url, "remote") == work(data, "local")


def test_the_command_line_says_how_much_too(web):
    result = cli("index", f"{web.url}/delimited.npy", "--eos", 0)
    assert re.search(r"warning: finding the documents fetches all [\d.]+ kB", result.stderr)
    assert "100 documents" in result.stdout
    assert not cli("index", f"{web.url}/delimited.npy", "--eos", 0).stderr


def test_a_run_is_searched_as_on_disk(web, data):
    local, remote = RUNS["neox"](data), RUNS["neox"](web.url)
    queries = [sample.tokens[at : at + 3].tolist() for sample in local.step(2) for at in (0, 200)]
    queries.append([0])
    with warned("searching fetches all"):
        found = remote.find_many(queries)
    places = [
        [[(each.sample, each.offset) for each in one] for one in all] for all in (found, local.find_many(queries))
    ]
    assert places[0] == places[1]
    assert all(places[0])


def test_what_needs_the_files_here_is_refused(web, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = RUNS["megatron"](web.url)
    web.log.clear()
    with refused(f"{web.url}/web is remote", "cannot be edited"):
        run.inject(samples={3: [1, 2, 3]})
    with refused("a search index needs web.bin on this machine"):
        tr.open_corpus(f"{web.url}/web").search_index()
    with refused("remote", "Give a folder"):
        run.write_cache()
    assert web.sent < 10_000
    assert "--index-dir" in cli("index", f"{web.url}/flat.npy", *FLAGS, "--verify", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_a_config_is_not_taken_for_tokens(own):
    (own.folder / "run.yaml").write_text("trainer: olmo\n" * 100)
    with refused(f"{own.url}/run.yaml", "copy it here"):
        tr.open_corpus(f"{own.url}/run.yaml")


def test_a_large_index_is_announced_before_it_is_fetched(web, monkeypatch):
    monkeypatch.setattr(mirror, "_ANNOUNCED_BYTES", 1000)
    with pytest.raises(tr.TokenreelWarning, match="web.idx are fetched"):
        tr.open_corpus(f"{web.url}/web")
    assert web.sent == 2 * mirror.HEAD_BYTES


def test_clearing_the_cache_clears_the_mirror(web, cache, tmp_path):
    tr.open_corpus(f"{web.url}/web")
    (stand_in,) = cache.rglob("web.bin")
    assert "only a stand-in" in cli("info", stand_in, status=1).stderr
    (tmp_path / "link.npy").symlink_to(stand_in)
    with refused("only a stand-in", kind=FileNotFoundError):
        tr.open_corpus(tmp_path / "link.npy", dtype="uint16")
    assert "remote-files" in cli("cache").stdout
    cli("cache", "--clear")
    assert not list(cache.rglob("web.*"))
    assert tr.open_corpus(f"{web.url}/web").num_documents == 400


def test_the_documented_commands_work_against_loopback(own, tmp_path):
    rows = random_documents(2048, 0, size=2048)
    write_shards(own.folder / "document", rows, 3_000_000)
    write_flat(own.folder / "part-00-00000.npy", 4096 * 40, "uint32")
    (own.folder / "part-00-00000.csv.gz").write_bytes(gzip.compress(b""))
    config = "{seed: 6198, model: {max_sequence_length: 4096}, max_duration: 1ep, global_train_batch_size: 8, data: %s}"
    olmo = "{drop_last: true, memmap_dtype: uint32, instance_filter: {}, paths: ['%s/part-00-00000.npy']}"
    (tmp_path / "OLMo2-7B-stage1.yaml").write_text(config % (olmo % own.url))
    page = PAGE.read_text().replace("\\\n", "").replace("EleutherAI/pile-standard-pythia-preshuffled", "lab/tokens")
    pythia, olmo = (
        shlex.split(re.sub(r"--tokenizer \S+", "--json", command).replace("--step 1000", "--step 2"))
        for command in re.findall(r"^tokenreel (show .*--step 1000.*)$", page, re.MULTILINE)
    )
    options = {"env": on_hub(own, tmp_path), "cwd": tmp_path}
    assert tokens_of(cli(*pythia, **options)) == np.array(rows[1024:]).tolist()
    assert own.sent < 1.1 * 1024 * 2049 * 2
    own.log.clear()
    with quietly():
        expected = tr.load_run(tmp_path / "OLMo2-7B-stage1.yaml", remap={own.url: own.folder}).step(2).tokens
    assert tokens_of(cli(*olmo, **options)) == expected.tolist()
    assert own.sent <= 2 * expected.nbytes
    assert not [each for each in own.log if "csv" in each.path]
