"""Speech without text: searching and cutting again to find it, and saying where it stays."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import tiny
import toys
from bare import BareRecognizer
from playback import play, whole
from scripted import Attention, Transducer, hiss, paced, says, speech

import asrdecode
from asrdecode import AudioGuard, Beam, Greedy, SequentialWindows, VadSegments


def mumbling(words, frame):
    """The first word is far less likely than blank, so the likeliest text is the empty one."""
    if frame % 4:
        return {"end": 0.9999}
    return {"abcde"[len(words) % 5]: 0.55, "end": 0.44} if words else {"end": 0.9, "a": 0.02}


def test_a_beam_writes_hard_speech_that_its_best_path_skips():
    model, clip = Transducer(mumbling), speech(4)
    skipped = BareRecognizer(model, Beam(speech_bonus=0, merge="max")).transcribe(clip)
    assert (skipped.text, skipped.flags) == ("", ("no_text",))
    [(start, end)] = skipped.gaps
    assert start < 0.5 and 3 < end <= 4
    found = BareRecognizer(model).transcribe(clip)
    assert len(found.words) >= 4 and (found.flags, found.gaps) == ((), ())
    best = found.nbest[0]
    assert 20 < best.parts["(speech)"] <= 10 * 4
    assert best.parts["(speech)"] == pytest.approx(sum(x.gains["(speech)"] for x in best.tokens))


def test_the_bonus_writes_nothing_where_there_is_no_voice():
    model, said = Transducer(mumbling), speech(3).audio
    assert BareRecognizer(model).transcribe(hiss(4)).text == ""
    padded = np.concatenate([np.zeros(48_000, np.float32), said, np.zeros(48_000, np.float32)])
    tokens = BareRecognizer(model).transcribe(padded).nbest[0].tokens
    rewarded = [token for token in tokens if token.gains["(speech)"]]
    assert tokens[0] in rewarded and all(3 <= token.start < 6.5 for token in rewarded)


@pytest.mark.parametrize("echo", [0.02, 0.55], ids=["unsure", "sure of its own echo"])
def test_the_bonus_leaves_no_words_on_a_hum(echo):
    def humming(words, frame):
        chance = echo if words else 0.02
        return {"end": 0.9999} if frame % 4 else {"a": chance, "end": 0.99 - chance}

    result = BareRecognizer(Transducer(humming)).transcribe(speech(4))
    assert [(bool(x.text), x.kept) for x in result.attempts] == [(False, True), (True, False)]
    assert (result.text, result.flags) == ("", ("no_text",))


def test_the_bonus_keeps_recovered_speech_and_drops_the_hum_after_it():
    def script(words, frame):
        if frame < 16 or frame % 4:
            return mumbling(words, frame)
        return {"no": 0.05, "end": 0.94}

    result = BareRecognizer(Transducer(script)).transcribe(speech(4))
    assert result.attempts[1].text.endswith("no no") and result.text in ("a b c", "a b c d")
    assert "".join(token.text for token in result.nbest[0].tokens).strip() == result.text
    assert result.flags == ("no_text",) and result.gaps[0][1] > 3


def test_a_text_that_keeps_up_costs_no_detector_and_no_bonus(monkeypatch):
    monkeypatch.setattr("asrdecode.decoding.clip.voice_in", None)
    result = BareRecognizer(Transducer(paced("a b c d e a b"))).transcribe(speech(2))
    assert (result.text, [*result.nbest[0].parts]) == ("a b c d e a b", ["acoustic"])


@pytest.mark.parametrize("search", [Greedy(), Beam(beam_size=1)], ids=toys.label)
def test_greedy_search_only_reports_its_gaps(search):
    result = BareRecognizer(Transducer(paced("a b")), search).transcribe(speech(4))
    assert (result.text, result.flags) == ("a b", ("no_text",))
    [(start, end)] = result.gaps
    assert 0.4 <= start < 1 and end > 3


def test_the_bonus_gives_the_same_on_a_gpus_path_and_from_a_graph(models, go_dense, monkeypatch):
    monkeypatch.setattr("asrdecode.decoding.retries.speech._SURE_WORD", 0)  # as no random model is

    def decode(**settings):
        search = Beam(blank_penalty=-25, speech_bonus=100)  # so that the first search skips
        recognizer = BareRecognizer(models["parakeet_tdt"], search, **settings)
        return [x.nbest for x in recognizer.transcribe_all(speech(x) for x in (1.5, 2, 3))]

    expected = decode()
    assert all(best.parts["(speech)"] > 0 for [best] in expected)
    go_dense()
    tiny.assert_same(decode(), expected)
    tiny.assert_same(decode(cuda_graphs=True), expected)


def test_a_stream_has_the_bonus_only_while_it_hears_a_voice(models):
    def bonus(samples, **settings):
        recognizer = BareRecognizer(models["parakeet_tdt"], Beam(**settings))
        found = whole(play(recognizer, samples, chunk_ms=480, length_ms=1000))
        return found.parts.get("(speech)", 0)

    assert 10 < bonus(speech(3).audio) <= 10 * 3
    assert bonus(hiss(3).audio) == bonus(speech(3).audio, speech_bonus=0) == 0


class Hasty(Attention):
    """It writes a word a second, and stops after six seconds."""

    def script_for(self, seconds):
        return says("a " * min(round(float(seconds)), 6), 0.99)

    def decoder(self, encoded, prompts):
        decoder = super().decoder(encoded, prompts)
        decoder.align = lambda _, tokens: [(10 * at, 10 * at + 9) for at in range(len(tokens))]
        return decoder


def test_a_piece_that_stops_early_is_cut_where_it_stopped():
    def decode(recuts):
        method = VadSegments(above_seconds=0, recuts=recuts)
        return BareRecognizer(Hasty(None), Greedy(), long_audio=method).transcribe(speech(17))

    plain, once, twice = map(decode, (0, 1, 2))
    assert [len(x.pieces) for x in (plain, once, twice)] == [1, 2, 3]
    assert len(plain.words) == 6 and plain.gaps[0][0] == pytest.approx(6, abs=0.6)
    assert once.flags == ("no_text",) and once.gaps[0][0] == pytest.approx(12, abs=1.2)
    assert len(twice.words) >= 16 and (twice.flags, twice.gaps) == ((), ())
    assert [end for _, end in twice.pieces[:-1]] == [start for start, _ in twice.pieces[1:]]


def test_parts_that_find_no_more_speech_do_not_replace_their_piece():
    method = VadSegments(above_seconds=0)
    model = Attention(says(""))
    result = BareRecognizer(model, Greedy(), long_audio=method).transcribe(speech(9))
    assert model.encoded_clips > 1 and len(result.pieces) == 1 and result.flags == ("no_text",)


def test_the_command_says_where_text_is_missing(cli, monkeypatch, tmp_path, capsys, caplog):
    soundfile.write(tmp_path / "talk.wav", speech(4).audio, 16_000)
    recognizer = BareRecognizer(Transducer(paced("a b")), Greedy())
    monkeypatch.setattr(
        "asrdecode.harness.configured.build_recognizer", lambda *_, **__: recognizer
    )
    out, err = cli("transcribe", "talk.wav", "format=json")
    [(start, end)] = json.loads(out)["gaps"]
    assert f"some speech produced no text, from {start:.1f} to {end:.1f} s" in err


def late_bloomer(written):
    """A short text is decided at once. One that starts worse has the better mean in the end."""
    if not written:
        return {"a": 0.6, "b": 0.05, "end": 0.3}
    if written[0] == "a":
        return {"end": 0.99}
    return {"c": 0.999} if len(written) < 20 else {"end": 0.999}


class Indifferent(asrdecode.Rescorer):
    def score(self, texts):
        return [0.0] * len(texts)


@pytest.mark.parametrize("scorers", [{}, {"x": Indifferent()}], ids=["plain", "rescored"])
@pytest.mark.parametrize("seconds", [1, 70], ids=["clip", "recording"])
def test_the_best_text_does_not_depend_on_nbest(scorers, seconds):
    def decode(nbest):
        search, method = Beam(nbest=nbest), VadSegments(recuts=0)
        parts = {"scorers": scorers, "long_audio": method}
        return BareRecognizer(Attention(late_bloomer), search, **parts).transcribe(speech(seconds))

    one, four = decode(1), decode(4)
    assert one.nbest == four.nbest[:1] and set(one.text.split()) == {"a"}
    assert len(four.nbest) == 4 and len({each.text for each in four.nbest}) > 1


def looping(then):
    """Five copies of a phrase and the end, or `then` once the second copy is barred."""
    loop = says("a b c " * 5, 0.9)

    def script(written):
        if written[:4] == ["a", "b", "c", "no"]:
            return says(f"a b c no {then}", 0.9)(written)
        return {"a": 0.9, "no": 0.05} if len(written) == 3 else loop(written)

    return script


@pytest.mark.parametrize(
    ("then", "text", "flags"),
    [
        ("d e stop e d six b d a e", "a b c no d e stop e d six b d a e", ("loop",)),
        ("", ("a b c " * 5).strip(), ()),
    ],
)
def test_a_repeated_phrase_that_fits_goes_only_if_it_hides_other_speech(then, text, flags):
    guard = AudioGuard(no_speech=False)
    result = BareRecognizer(Attention(looping(then)), Greedy(), guard=guard).transcribe(hiss(4))
    assert (result.text, result.flags) == (text, flags)


def test_a_looping_phrase_is_cut_to_one_copy_even_where_the_model_falters():
    def script(written):
        return {"abc"[len(written) % 3]: 0.5 if len(written) == 12 else 0.99}

    guard = AudioGuard(decode_on=False, no_speech=False)
    assert (
        BareRecognizer(Attention(script), Greedy(), guard=guard).transcribe(hiss(4)).text == "a b c"
    )


@pytest.mark.parametrize(
    ("then", "sure", "text"),
    [
        ("c d e", 0.9, "six c d e"),
        ("c d e", 0.2, "six"),
        ("c d e d c e d e c d c d e c e d e c", 0.9, "six"),
    ],
    ids=["sure", "unsure", "the same words round and round"],
)
def test_decoding_on_is_kept_only_if_it_looks_like_speech(then, sure, text):
    def script(written):
        if "c" not in written:
            return {"six": 0.99, "c": 0.008}
        return says(f"six {then}", sure)(written)

    guard = AudioGuard(no_speech=False)
    result = BareRecognizer(Attention(script), Greedy(), guard=guard).transcribe(hiss(4))
    assert (result.text, result.flags) == (text, ("loop",))


class Suggestible(Attention):
    """With a prompt it repeats a phrase, and ends."""

    writes_timestamps, first_timestamp = True, 11

    def script_for(self, seconds):
        return says("a b c " * 5 if self.prompts[-1].earlier else "d e")


def test_a_window_that_its_prompt_makes_loop_is_decoded_without_it():
    recognizer = BareRecognizer(Suggestible(None), Greedy(), long_audio=SequentialWindows())
    result = recognizer.transcribe(hiss(70))
    assert (result.text, result.pieces) == ("d e d e d e", ((0, 30), (30, 60), (60, 70)))


@pytest.mark.weights
def test_sequential_windows_take_the_language_from_the_speech(shared_data):
    clips = asrdecode.read_manifest(shared_data / "fleurs" / "manifest.jsonl")
    [clip] = (x for x in clips if x.id == "fleurs-de-005")
    late = asrdecode.Stress(silence_before_s=40).apply(replace(clip, lang=None))
    model = asrdecode.load_model("openai/whisper-tiny", device="cpu")
    parts = {"guard": AudioGuard(), "long_audio": SequentialWindows()}
    result = BareRecognizer(model, Greedy(), **parts).transcribe(late)
    assert result.language == "de" and result.words[0].start > 30
