import gc
import json
import logging
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import soundfile
import tiny
from huggingface_hub import constants

import asrdecode
from asrdecode.commands.main import main
from asrdecode.core.devices import as_on_a_gpu

gc.set_threshold(50_000)  # torch, transformers and NeMo leave millions of objects to walk


# They start other programs, load NeMo, or try every family with every setting.
BEYOND_THE_CORE = (
    "api_page cache commands cuda devices examples graphs hotword_search int8 launchers lm_fusion "
    "manual nemo report resume statistics stream_commands stream_search support"
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Files with real weights go first, or one process would be left with them at the end."""
    for item in items:
        if item.path.stem.removeprefix("test_") in BEYOND_THE_CORE.split():
            item.add_marker("long")
    slow = {item.path for item in items if item.get_closest_marker("weights")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Each test starts with an empty encoder cache. The hub read its own place on import."""
    monkeypatch.setenv("HF_HOME", constants.HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("cache")))
    return folder / "asrdecode" / "frames"


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    """The folder of each family's small checkpoint."""
    return {
        family: tiny.save_checkpoint(family, tmp_path_factory.mktemp(family))
        for family in tiny.FAMILIES
    }


@pytest.fixture(scope="session")
def models(checkpoints):
    """Each family's small model, on the CPU. All tests share them, so leave them as they are."""
    return {
        family: asrdecode.load_model(folder, device="cpu") for family, folder in checkpoints.items()
    }


@pytest.fixture(scope="session", params=tiny.FAMILIES)
def model(request, models):
    return models[request.param]


@pytest.fixture(scope="session")
def shared_data():
    """Recorded speech and published scores, which are kept beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the evaluation data in ../shared/data")
    return folder


@pytest.fixture
def go_dense():
    """A function after which the CPU does a GPU's work, until the test ends."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(as_on_a_gpu())


@pytest.fixture
def manifest(tmp_path):
    """Three clips of noise, each with a reference of three words."""
    path = tmp_path / "manifest.jsonl"
    with path.open("w") as file:
        for clip in tiny.clips():
            soundfile.write(tmp_path / f"{clip.id}.wav", clip.audio, 16_000, "FLOAT")
            row = {"id": clip.id, "audio_filepath": f"{clip.id}.wav", "text": "The tall tree."}
            print(json.dumps({**row, "lang": "en"}), file=file)
    return path


@pytest.fixture
def wav2vec2(checkpoints):
    """The overrides for its small checkpoint."""
    return ["model=wav2vec2", f"model.checkpoint={checkpoints['wav2vec2']}"]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the program in the test's folder, and gives what it printed: `out` and `err`."""
    monkeypatch.chdir(tmp_path)
    log = logging.getLogger("asrdecode")
    for name in "handlers", "propagate", "level":  # the program sets these, and the next two
        monkeypatch.setattr(log, name, getattr(log, name))
    monkeypatch.setattr(sys, "argv", sys.argv[:])
    monkeypatch.setattr(sys, "path", sys.path[:])

    def run(*arguments, fails=False):
        capsys.readouterr()
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            print(stop.code, file=sys.stderr)
            status = 1
        printed = capsys.readouterr()
        assert status == fails, printed.err
        return printed

    return run
