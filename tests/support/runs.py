"""Making runs for tests, and comparing them."""

import json

import soundfile
import tiny

import asrdecode

_TIMES = ("encode_s", "search_s", "rtfx", "latency_p50_ms", "latency_p95_ms", "cached")


def results(folder):
    """All of a run that does not depend on the clock."""
    run = asrdecode.load_run(folder)
    metrics = {key: value for key, value in run.metrics.items() if key not in _TIMES}
    return metrics, [{**row, "time": None} for row in run.rows()]


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def noise_set(folder, clips=9):
    """Of many lengths, with one clip that is absent and one that fails inside its batch."""
    rows = []
    for number in range(clips):
        samples = tiny.noise(0.3 + 0.17 * (number * 5 % clips), number)
        samples[9] = float("nan") if number == 4 else samples[9]
        if number != 2:
            soundfile.write(folder / f"{number}.wav", samples, 16_000, "FLOAT")
        row = {"id": number, "audio_filepath": f"{number}.wav", "lang": "en"}
        rows.append({**row, "text": "tall tree" * bool(number), "hotwords": ["tall"]})
    return write_lines(folder / "set.jsonl", rows)


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def scored(folder, references, texts, *overrides, **options):
    """A run of given transcripts, as if a sweep had made it."""
    folder.mkdir(parents=True, exist_ok=True)
    ref = write_lines(folder.parent / "ref.jsonl", references)
    rows = ({"id": row["id"], "text": text} for row, text in zip(references, texts, strict=True))
    hyp = write_lines(folder.parent / "hyp.jsonl", rows)
    return asrdecode.score(ref, hyp, folder, notes={"overrides": overrides}, **options)
