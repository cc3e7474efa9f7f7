"""What is fetched, where it goes, and when the network is left alone."""

import json
import shutil

import pytest
from fake_hub import blob_hash, reply
from hub_user import INDEX, REPOSITORY, WEIGHTS, contents_of, model_files, sharded_files, tokenizer_files

OFFLINE = {"HF_HUB_OFFLINE": "1"}
NO_PROGRESS = {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
SIDE_FILES = ["generation_config.json", "special_tokens_map.json", "added_tokens.json"]
TOKENIZE = ("tokenize", "--model", REPOSITORY, "--text", "ab")
GPT2 = "openai-community/gpt2"
GPT2_COMMIT = "607a30d783dfa663caf39e06633721c8d4cfcd7e"


@pytest.mark.parametrize("is_mirror", [False, True])
def test_the_layout_is_that_of_huggingface_hub(hub, user, is_mirror):
    hub.is_mirror = is_mirror
    files = model_files()
    commit = hub.publish(REPOSITORY, files | {"README.md": b"not needed", "pytorch_model.bin": b"nor this"})
    snapshot = user.folder() / "snapshots" / commit
    assert user.run("pull", REPOSITORY).stdout.decode() == f"{snapshot}\n"
    assert contents_of(snapshot) == files
    assert contents_of(user.folder() / "refs") == {"main": commit.encode()}
    assert contents_of(user.folder() / "blobs") == {blob_hash(*file): file[1] for file in files.items()}
    for name, content in files.items():
        assert str((snapshot / name).readlink()) == f"../../blobs/{blob_hash(name, content)}"
    absent = ["added_tokens.json", "generation_config.json", "special_tokens_map.json", "tokenizer.json"]
    markers = {} if is_mirror else dict.fromkeys(absent, b"")
    assert contents_of(user.folder() / ".no_exist" / commit) == markers


@pytest.mark.parametrize(
    ("variable", "below"),
    [
        ("HUGGINGFACE_HUB_CACHE", ""),
        ("HF_HOME", "hub"),
        ("XDG_CACHE_HOME", "huggingface/hub"),
        ("HOME", ".cache/huggingface/hub"),
    ],
)
def test_the_root_follows_the_environment(user, files, variable, below):
    user.pull(env={"HF_HUB_CACHE": "", variable: str(user.home / "with space")})
    assert (user.home / "with space" / below / user.folder().name / "refs/main").exists()


@pytest.mark.parametrize("without", [(), tuple(tokenizer_files())])
def test_a_cached_name_needs_no_network(hub, user, without):
    hub.publish(REPOSITORY, model_files(without))
    user.pull()
    hub.requests.clear()
    assert user.run("pull", REPOSITORY).stderr == ""
    assert not hub.requests


def test_paths_and_bad_names_need_no_network(hub, user, files):
    (user.home / REPOSITORY).mkdir(parents=True)
    assert user.run("pull", REPOSITORY).stdout.decode() == f"{REPOSITORY}\n"
    for name in ["./missing", "../x/y", "a/b/c", "a--b/c", "a b", "x.safetensors", "a/b?c", ""]:
        assert name in user.error(2, "pull", name)
    assert not hub.requests and not user.cache.exists()


def test_tokenizing_fetches_no_weights(hub, user, files):
    assert user.run(*TOKENIZE).stdout == b"256\n"
    assert WEIGHTS not in {request.file for request in hub.requests}
    hub.requests.clear()
    assert user.pull() == files
    assert {request.file for request in hub.requests if request.method == "GET"} == {WEIGHTS}


def test_a_chat_template_comes_with_the_tokenizer(hub, user):
    files = model_files() | {"chat_template.jinja": b"{{ messages }}"}
    hub.publish(REPOSITORY, files)
    assert user.pull() == files


def test_a_repository_may_hold_only_a_tokenizer(hub, user):
    hub.publish(REPOSITORY, tokenizer_files())
    assert user.run(*TOKENIZE).stdout == b"256\n"
    assert "has no config.json" in user.error(2, "pull", REPOSITORY)


def test_another_kind_of_tokenizer_is_named(hub, user):
    hub.publish(REPOSITORY, model_files(without=tokenizer_files()) | {"tokenizer.model": b"pieces"})
    assert "SentencePiece" in user.error(2, *TOKENIZE)


@pytest.mark.parametrize("kind", ["openai", "wordpiece_lines", "t5"])
def test_the_files_of_other_tokenizers_are_fetched(hub, user, source, kind):
    files = {path.name: path.read_bytes() for path in (source / "tests/text/kinds" / kind).iterdir()}
    del files["answers.json"]
    hub.publish(REPOSITORY, model_files(without=tokenizer_files()) | files)
    assert user.pull().items() >= files.items()


def test_a_partial_snapshot_is_completed_at_its_own_commit(hub, user, files):
    user.place(hub.heads[REPOSITORY], {"config.json": files["config.json"]})
    hub.publish(REPOSITORY, files | {WEIGHTS: b"newer weights"})
    assert user.pull() == files


@pytest.mark.parametrize("old_commit_is_gone", [False, True])
def test_a_commit_without_safetensors_is_left_for_main(hub, user, old_commit_is_gone):
    old_files = model_files(without=[WEIGHTS]) | {"tf_model.h5": b"unreadable"}
    old_snapshot = user.place(hub.publish(REPOSITORY, old_files), old_files)
    commit = hub.publish(REPOSITORY, model_files())
    if old_commit_is_gone:
        del hub.commits[REPOSITORY, old_snapshot.name]
    assert user.pull() == model_files()
    assert (user.folder() / "refs/main").read_text() == commit
    assert contents_of(old_snapshot) == old_files


@pytest.mark.parametrize(
    "weights",
    [
        {"pytorch_model.bin": b"whole"},
        {"pytorch_model.bin.index.json": b'{"weight_map": {"a": "1.bin"}}', "1.bin": b"shard"},
    ],
)
def test_pytorch_weights_are_fetched_if_there_are_no_others(hub, user, weights):
    files = model_files(without=[WEIGHTS]) | weights
    hub.publish(REPOSITORY, files)
    assert user.pull() == files
    hub.requests.clear()
    assert user.pull() == files and not hub.requests


def test_cached_pytorch_weights_do_not_hide_safetensors(hub, user):
    pickled = {"pytorch_model.bin": b"pickle"}
    user.place(hub.publish(REPOSITORY, model_files() | pickled), model_files(without=[WEIGHTS]) | pickled)
    assert user.pull() == model_files() | pickled


def test_a_snapshot_under_the_old_name_is_completed_there(hub, user):
    commit = hub.publish("openai-community/gpt2-xl", model_files())
    snapshot = user.place(commit, model_files(without=[WEIGHTS]), "gpt2-xl")
    user.pull("openai-community/gpt2-xl")
    assert contents_of(snapshot) == model_files()
    assert hub.ranges(WEIGHTS) == [None]


@pytest.mark.parametrize("deleted", ["gpt2-xl", "openai-community/gpt2-xl"])
def test_a_short_name_gets_the_same_files_without_a_copy(hub, user, deleted):
    commit = hub.publish("openai-community/gpt2-xl", model_files())
    user.run("tokenize", "--model", "gpt2-xl", "--text", "ab")
    user.pull("gpt2-xl")
    folders = [user.folder("gpt2-xl"), user.folder("openai-community/gpt2-xl")]
    for folder in folders:
        assert (folder / "refs/main").read_text() == commit
        assert contents_of(folder / "snapshots" / commit) == model_files()
    assert len({(folder / "snapshots" / commit / WEIGHTS).stat().st_ino for folder in folders}) == 1
    shutil.rmtree(user.folder(deleted))
    assert user.pull("gpt2-xl") == model_files()
    assert hub.ranges(WEIGHTS) == [None]


def test_another_branch_never_stands_in_for_main(hub, user, files):
    early = files | {WEIGHTS: b"early weights"}
    commit = hub.publish(REPOSITORY, early, branch="checkpoint-1000")
    snapshot = user.place(commit, early, ref="checkpoint-1000")
    listed = f"{snapshot.parent}, {commit} (checkpoint-1000)"
    assert listed in user.error(2, *TOKENIZE, env=OFFLINE)
    hub.head_faults["config.json"] = [reply(503, {"Retry-After": 0})] * 6
    assert listed in user.error(3, *TOKENIZE)
    assert contents_of(user.folder() / "refs") == {"checkpoint-1000": commit.encode()}
    assert user.pull() == files
    assert (user.folder() / "refs/main").read_text() == hub.heads[REPOSITORY]
    assert contents_of(snapshot) == early


@pytest.mark.parametrize("file", SIDE_FILES)
def test_a_snapshot_that_would_load_still_gets_its_small_files(hub, user, file):
    files = model_files() | dict.fromkeys(["tokenizer.json", *SIDE_FILES], b"{}")
    commit = hub.publish(REPOSITORY, files)
    user.place(commit, {name: content for name, content in files.items() if name != file})
    hub.publish(REPOSITORY, model_files())
    warning = user.run("info", REPOSITORY, env=OFFLINE | NO_PROGRESS, status=2).stderr.splitlines()[0]
    assert f"may lack {file}" in warning
    assert user.pull() == files


@pytest.mark.parametrize("headers", [{}, {"X-Error-Code": "EntryNotFound"}, {"X-Repo-Commit": "1" * 40}])
def test_a_404_that_is_not_the_hubs_own_leaves_no_marker(hub, user, headers):
    files = model_files() | {"generation_config.json": b"{}"}
    hub.publish(REPOSITORY, files, "1" * 40)
    hub.head_faults["generation_config.json"] = [reply(404, headers)]
    user.pull()
    assert not list(user.folder().glob(".no_exist/*/generation_config.json"))
    assert user.pull() == files


def test_a_file_that_the_hub_described_is_not_taken_for_absent(hub, user, files):
    lost = {"X-Linked-Etag": "a" * 40, "Location": f"/{REPOSITORY}/resolve/main/lost"}
    hub.head_faults["tokenizer_config.json"] = [reply(307, lost)]
    assert "tokenizer_config.json" in user.error(3, "pull", REPOSITORY)
    assert user.pull() == files


def test_a_mirror_is_asked_again_in_silence(hub, user, files):
    hub.is_mirror = True
    user.pull()
    hub.requests.clear()
    assert user.run(*TOKENIZE).stderr == ""
    assert {request.method for request in hub.requests} == {"HEAD"}


def naming_weights(name):
    return {"config.json": json.dumps({"model_type": "gpt2", "transformers_weights": name}).encode()}


@pytest.mark.parametrize("name", ["ema.safetensors", "final/ema.safetensors", "ema.safetensors.index.json"])
def test_the_weights_that_the_config_names_are_fetched(hub, user, name):
    named = {name: b"chosen"}
    if name.endswith(".json"):
        named = {name: b'{"weight_map": {"t": "part.safetensors"}}', "part.safetensors": b"chosen"}
    files = model_files(without=[WEIGHTS]) | naming_weights(name) | named
    hub.publish(REPOSITORY, model_files() | files)
    assert user.pull() == files
    assert not [request for request in hub.requests if "%2F" in request.target]
    hub.requests.clear()
    assert user.pull() == files
    assert not hub.requests
    user.blob(name, named[name]).write_bytes(named[name] + b" ")
    assert f"{name} of {REPOSITORY} has changed" in user.error(3, "pull", REPOSITORY)


def test_a_changed_blob_is_reported_and_kept_until_deleted(user, files):
    user.pull()
    blob = user.blob(WEIGHTS, files[WEIGHTS])
    blob.write_bytes(b"edited")
    assert f"delete {blob.resolve()}" in user.error(3, "pull", REPOSITORY)
    assert blob.read_bytes() == b"edited"
    blob.unlink()
    assert user.pull() == files


def test_offline_mode_uses_only_the_cache(hub, user, files):
    assert "HF_HUB_OFFLINE" in user.error(2, "pull", REPOSITORY, env=OFFLINE)
    user.place(hub.heads[REPOSITORY], tokenizer_files())
    assert user.run(*TOKENIZE, env=OFFLINE).stdout == b"256\n"
    assert "not complete" in user.error(2, "pull", REPOSITORY, env={"TRANSFORMERS_OFFLINE": "True"})
    assert not hub.requests
    assert user.pull(env={"HF_HUB_OFFLINE": "0"}) == files


def test_cached_files_serve_while_the_hub_is_down(hub, user, files):
    user.place(hub.heads[REPOSITORY], files)
    hub.head_faults["config.json"] = [reply(503, {"Retry-After": 0})] * 12
    result = user.run(*TOKENIZE)
    assert result.stdout == b"256\n" and "Using the cached files" in result.stderr
    assert "HTTP 503" in user.error(3, "pull", REPOSITORY)


def test_shards_are_fetched_once_each(hub, user):
    files = sharded_files("model-00001-of-00002.safetensors", "odd #name?.safetensors")
    hub.publish(REPOSITORY, files)
    assert user.pull() == files
    assert hub.ranges("odd #name?.safetensors") == [None]
    user.blob("odd #name?.safetensors", files["odd #name?.safetensors"]).unlink()
    assert user.pull() == files


@pytest.mark.parametrize("shard", ["../../../../out.safetensors", "a/b", "..", "", "a\0b", "a\nb", "a" * 300])
def test_a_shard_name_cannot_leave_the_snapshot(hub, user, shard):
    hub.publish(REPOSITORY, sharded_files("good.safetensors", shard))
    assert INDEX in user.error(2, "pull", REPOSITORY)
    user.assert_no_weights()
    assert list(user.home.iterdir()) == [user.cache]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"pytorch_model.bin.index.json": b"{}"}, ["weight_map"]),
        ({}, ["neither model.safetensors"]),
        ({INDEX: b"{}"}, ["weight_map"]),
        ({INDEX: b'{"weight_map": {"t": "lost.safetensors"}}'}, ["lacks lost.safetensors"]),
        (naming_weights("lost.safetensors") | {WEIGHTS: b"large"}, ["lacks lost.safetensors"]),
        (naming_weights("../out.safetensors"), ["transformers_weights"]),
        (naming_weights("a.bin") | {"a.bin": b"pickle"}, ["transformers_weights"]),
        ({"config.json": b'{"model_type": "llama"}', WEIGHTS: b"large"}, ["llama"]),
    ],
)
def test_unusable_repositories_are_explained_without_fetching_weights(hub, user, changes, words):
    hub.publish(REPOSITORY, model_files(without=[WEIGHTS]) | changes)
    for _ in range(2):
        message = user.error(2, "pull", REPOSITORY)
        assert all(word in message for word in words), message
    assert not [request for request in hub.requests if request.server == "content"]


def test_a_known_model_must_match_its_pin(hub, user):
    hub.publish(GPT2, model_files() | {"config.json": b"{}".ljust(665)}, GPT2_COMMIT)
    assert "mesh pins 10c66461e4c109db5a2196bff4bb59be30396ed8" in user.error(3, "pull", "gpt2")
    assert not list(user.cache.glob("*/snapshots/*/*"))


def small_files_of(snapshot):
    return {path.name: path.read_bytes() for path in snapshot.iterdir() if path.suffix in (".json", ".txt")}


@pytest.fixture
def pinned_files(gpt2):
    if gpt2.name != GPT2_COMMIT:
        pytest.skip("the cached gpt2 is not at the pinned commit")
    return small_files_of(gpt2)


def test_a_pinned_model_ignores_a_newer_main(hub, user, pinned_files):
    hub.publish(GPT2, pinned_files, GPT2_COMMIT)
    hub.publish(GPT2, model_files())
    assert user.run("tokenize", "--text", "The dog").stdout == b"464 3290\n"
    assert {request.revision for request in hub.requests if request.method == "GET"} == {GPT2_COMMIT}
    assert not list(user.cache.glob("*/refs/main"))
    assert user.run("tokenize", "--text", "The dog", env=OFFLINE).stdout == b"464 3290\n"


def test_a_pinned_model_ignores_a_newer_main_in_the_cache(hub, user, pinned_files):
    hub.publish(GPT2, pinned_files, GPT2_COMMIT)
    newer = hub.publish(GPT2, tokenizer_files())
    user.place(newer, tokenizer_files(), GPT2)
    assert "pinned commit" in user.run("tokenize", "--text", "ab", env=OFFLINE).stderr
    assert user.run("tokenize", "--text", "The dog").stdout == b"464 3290\n"
    assert (user.folder(GPT2) / "refs/main").read_text() == newer


def test_the_pin_still_binds_when_its_commit_is_gone(hub, user, pinned_files):
    hub.publish(GPT2, pinned_files | {WEIGHTS: b"other weights"})
    assert user.run("tokenize", "--text", "The dog").stdout == b"464 3290\n"
    for _ in range(2):
        hub.faults[WEIGHTS] = [reply(200, {"Retry-After": 0})] * 6
        assert "of 548105171 bytes" in user.error(3, "pull")
    assert {path.name for path in user.cache.glob("*/snapshots/*")} == {GPT2_COMMIT}


@pytest.mark.parametrize(("named", "file"), [("Bert", "vocab.txt"), ("GPTSw3", "spiece.model")])
def test_a_vocabulary_that_the_class_cannot_use_does_not_hide_its_own(hub, user, named, file):
    config = json.dumps({"tokenizer_class": f"{named}Tokenizer"}).encode()
    files = model_files() | {"tokenizer_config.json": config, file: b"[UNK]\n"}
    commit = hub.publish(REPOSITORY, files)
    assert user.pull() == files
    (user.folder() / "snapshots" / commit / file).unlink()
    assert user.pull() == files
    hub.requests.clear()
    assert user.pull() == files and not hub.requests
