"""The encoder cache."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import safetensors.torch
import soundfile
import tiny
from runs import noise_set, results

import asrdecode
from asrdecode import Beam, Recognizer, Streaming, cached, load_run
from asrdecode.models import kept
from asrdecode.models.cache_store import Store


def run(model, manifest, **options):
    recognizer = Recognizer(model, Beam(max_tokens=6), batch_size=3, guard=None)
    finished = asrdecode.run(recognizer, manifest, manifest.parent / "out", **options)
    return finished.metrics["cached"], results(finished.folder)


def test_cached_equals_uncached_to_the_last_digit(model, tmp_path):
    manifest = noise_set(tmp_path)
    plain, cold, warm = run(model, manifest), *(run(cached(model), manifest) for _ in range(2))
    assert (plain[0], cold[0], warm[0]) == (0, 0, 7)
    assert plain[1] == cold[1] == warm[1]


def test_a_sliding_buffer_is_cached_too(models, manifest):
    model, streaming = models["parakeet_tdt"], Streaming(chunk_ms=400, right_ms=160)
    plain, _, warm = (
        run(variant, manifest, streaming=streaming) for variant in (model, *[cached(model)] * 2)
    )
    assert warm[0] > 3 and warm[1] == plain[1]


def test_time_on_cached_frames_is_not_reported_as_speed(models, manifest, tmp_path):
    recognizer = Recognizer(cached(models["wav2vec2"]))
    cold = asrdecode.run(recognizer, manifest, tmp_path / "cold", limit=2)
    partly = asrdecode.run(recognizer, manifest, tmp_path / "partly")
    for key in "encode_s", "rtfx", "latency_p50_ms", "latency_p95_ms":
        assert cold.metrics[key] > 0 and partly.metrics[key] is None
    assert partly.metrics["search_s"] > 0 and next(partly.rows())["time"] is None


def test_the_key_is_the_audio_and_not_its_name(models, manifest, tmp_path):
    model = models["wav2vec2"]
    run(cached(model), manifest)
    shutil.move(tmp_path / "clip0.wav", tmp_path / "moved.wav")
    manifest.write_text(manifest.read_text().replace("clip0.wav", "moved.wav"))
    soundfile.write(tmp_path / "clip1.wav", tiny.noise(0.37, seed=9), 16_000, "FLOAT")
    assert run(cached(model), manifest) == (2, run(model, manifest)[1])


@pytest.mark.parametrize("change", ["file", "memory", "front end", "precision", "nothing"])
def test_any_change_to_the_encoder_is_a_miss(checkpoints, manifest, tmp_path, change):
    folder = shutil.copytree(checkpoints["wav2vec2"], tmp_path / "model")
    run(cached(asrdecode.load_model(folder)), manifest)
    if change == "file":
        weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
        weights["lm_head.bias"][5] += 1
        safetensors.torch.save_file(weights, folder / "model.safetensors")
    model = asrdecode.load_model(folder, dtype="bfloat16" if change == "precision" else "float32")
    model.network.lm_head.bias[5] += change == "memory"
    model.features.do_normalize ^= change == "front end"
    assert run(cached(model), manifest) == (3 * (change == "nothing"), run(model, manifest)[1])


@pytest.mark.parametrize("damage", ["flipped", "cut", "empty", "swapped"])
def test_a_damaged_entry_is_encoded_again(models, manifest, own_cache, caplog, damage):
    model = cached(models["parakeet_tdt"])
    Recognizer(model).transcribe_all(asrdecode.read_manifest(manifest))
    entry, other, _ = own_cache.iterdir()
    _, expected = run(model, manifest)
    good = entry.read_bytes()
    flipped = good[:-2] + bytes([good[-2] ^ 64]) + good[-1:]
    bad = {"flipped": flipped, "cut": good[:99], "empty": b"", "swapped": other.read_bytes()}
    entry.write_bytes(bad[damage])
    assert run(model, manifest)[0] == 2 and "damaged" in caplog.text
    hits, (metrics, rows) = run(model, manifest)
    assert hits == 3 and [row["pred_text"] for row in rows] == [
        row["pred_text"] for row in expected[1]
    ]


def test_a_cache_that_cannot_be_written_costs_only_time(
    models, manifest, own_cache, monkeypatch, caplog
):
    def full(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = run(models["wav2vec2"], manifest)
    monkeypatch.setattr(Path, "write_bytes", full)
    assert run(cached(models["wav2vec2"]), manifest) == expected
    assert caplog.text.count("No space left") == 1 and not list(own_cache.iterdir())


def key(number):
    return f"{number:064x}"


def test_the_longest_unused_entries_make_room_and_other_files_stay(tmp_path):
    (tmp_path / "notes.frames").write_bytes(bytes(9000))
    store = Store(tmp_path, 3500)
    for number in range(3):
        store.put(key(number), bytes(1000))
    store.get(key(0))
    Store(tmp_path, 3500).put(key(3), bytes(1000))
    assert [bool(store.get(key(number))) for number in range(4)] == [True, False, True, True]
    Store(tmp_path, 0)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.frames"]


def test_a_set_that_does_not_fit_keeps_a_part_and_does_not_churn(tmp_path):
    for expected in 0, 4, 4:
        store, hits = Store(tmp_path, 4500), 0
        for number in range(10):
            hits += bool(store.get(key(number)) or store.put(key(number), bytes(1000)))
        assert hits == expected and sum(file.stat().st_size for file in tmp_path.iterdir()) <= 4500


def test_jobs_that_share_a_cache_never_read_a_wrong_entry(tmp_path, caplog):
    def job(first):
        hits = 0
        for number in range(first, first + 300):
            store, content = Store(tmp_path, 200_000), bytes([number % 30]) * 9000
            stored = store.get(key(number % 30)) or store.put(key(number % 30), content)
            assert stored in (None, content)
            hits += bool(stored)
        return hits

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(job, range(4))) > 0
    assert "damaged" not in caplog.text


def test_a_sweep_loads_each_model_and_encodes_each_clip_once(
    cli, checkpoints, manifest, tmp_path, monkeypatch
):
    monkeypatch.setattr(kept, "_models", {})
    models = f"model.checkpoint={checkpoints['wav2vec2']},{checkpoints['parakeet_tdt']}"
    arguments = ["search=greedy,beam", "model=wav2vec2", models, f"data.path={manifest}"]
    assert cli("run", "-m", *arguments, "output_dir=on").err.count("loading") == 2
    cli("run", "-m", *arguments, "output_dir=off", "cache=false")
    for name, expected in ("on", [0, 0, 3, 3]), ("off", [0] * 4):
        assert [load_run(tmp_path / name / point).metrics["cached"] for point in "0123"] == expected
    assert all(
        results(tmp_path / "on" / point) == results(tmp_path / "off" / point) for point in "0123"
    )


def test_a_sweeps_later_points_never_run_the_encoder(cli, wav2vec2, models, manifest, monkeypatch):
    family, calls = type(models["wav2vec2"]), []
    encode = family.encode
    monkeypatch.setattr(family, "encode", lambda *arguments: calls.append(1) or encode(*arguments))
    monkeypatch.setattr(kept, "_models", {})
    cli("run", "-m", *wav2vec2, f"data.path={manifest}", "search.beam_size=2,3,4")
    assert len(calls) == 3  # for the cache's probe, the warm-up and the one batch


def test_a_single_run_is_cached_only_on_request(cli, wav2vec2, manifest, own_cache, tmp_path):
    cli("run", *wav2vec2, f"data.path={manifest}")
    cli("run", *wav2vec2, f"data.path={manifest}", "cache=true", "cache_dir=my frames")
    entries = list((tmp_path / "my frames").iterdir())
    assert not own_cache.exists() and len(entries) == 3 + 1  # the clips, and the warm-up's
