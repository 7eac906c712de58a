"""Groups of clips in their order, and the policies that remember them."""

import json
from dataclasses import replace

import pytest
import soundfile
import tiny
import torch
from runs import results, write_lines
from scripted import Attention, says, speech

import asrdecode
from asrdecode import InputError, Recognizer, Utterance
from asrdecode.harness import evaluate
from asrdecode.harness.steps import Steps


class Counts(asrdecode.Memory):
    """Writes into each result's flags which clips its group has had, and so shows any leak."""

    def __init__(self):
        self.seen = []

    def choose(self, attempts):
        result = attempts[0].result
        flags = (*result.flags, f"after {','.join(self.seen)}")
        return replace(attempts[0], result=replace(result, flags=flags))

    def remember(self, result):
        self.seen.append(result.id)


def talk(*rows):
    return [replace(speech(seconds, name), speaker=speaker) for name, speaker, seconds in rows]


def test_a_groups_clips_go_in_order_while_groups_share_batches():
    model, sizes = Attention(says("a b")), []
    encode = model.encode
    model.encode = lambda waves: sizes.append(len(waves)) or encode(waves)
    clips = talk(("a1", "a", 1), ("b1", "b", 2), ("a2", "a", 3), ("x", None, 1), ("b2", "b", 1))
    recognizer = Recognizer(model, retries=[Counts()], group_by="speaker", guard=None)
    for _ in range(2):  # and nothing is left over for the second call
        seen = [result.flags[-1] for result in recognizer.transcribe_all(clips)]
        assert seen == ["after ", "after ", "after a1", "after ", "after b1"]
    assert sizes[:3] == [1, 2, 2]


def test_without_a_key_each_clip_is_a_group():
    recognizer = Recognizer(Attention(says("a")), retries=[Counts()], guard=None)
    answers = recognizer.transcribe_all(talk(("a1", "a", 1), ("a2", "a", 2)))
    assert [result.flags[-1] for result in answers] == ["after "] * 2


def test_a_key_that_no_row_has_is_refused():
    with pytest.raises(InputError, match="no row has a value for data.group_by=speeker"):
        Recognizer(Attention(says("a")), group_by="speeker").transcribe_all(
            talk(*[("a", "a", 1)] * 2)
        )


def test_a_bad_clip_leaves_its_group_going():
    clips = talk(("a1", "a", 1), ("a3", "a", 1))
    clips.insert(1, Utterance("a2", "absent.wav", speaker="a"))
    recognizer = Recognizer(Attention(says("a")), retries=[Counts()], group_by="speaker")
    _, bad, last = recognizer.transcribe_all(clips)
    assert "absent.wav" in bad.error and last.flags[-1] == "after a1"


def test_earlier_text_prompts_the_next_clip_and_the_next_piece():
    model = Attention(says("a b c"))
    memory, pieces = asrdecode.EarlierText(words=4), asrdecode.VadSegments(max_seconds=3, recuts=0)
    settings = {"retries": [memory], "group_by": "speaker", "context": "six", "guard": None}
    recognizer = Recognizer(model, long_audio=replace(pieces, above_seconds=4), **settings)
    answers = recognizer.transcribe_all(talk(("short", "a", 1), ("long", "a", 5)))
    assert len(answers[1].pieces) > 1
    assert [prompt.context for prompt in model.prompts[:3]] == ["six", "six a b c", "six c a b c"]


def test_a_clip_that_loops_after_earlier_text_is_decoded_without_it():
    def script(words):
        is_prompted = bool(model.prompts[-1].context)
        return {"no": 0.99} if is_prompted else says("a b")(words)

    model = Attention(script)
    recognizer = Recognizer(model, retries=[asrdecode.EarlierText()], group_by="speaker")
    first, second = recognizer.transcribe_all(talk(("1", "a", 1), ("2", "a", 1)))
    assert (first.text, second.text) == ("a b", "a b")
    assert second.attempts[-1].reason == "no_context"


@pytest.mark.parametrize("scorers", [{}, {"hotwords": asrdecode.HotwordGraph()}])
def test_a_name_that_was_surely_heard_helps_later_in_its_group_alone(scorers):
    class Speaks(asrdecode.Model, asrdecode.CtcHead):
        """Is sure of "Zorblat" in a clip of one second, and leans to "Zorblad" in any other."""

        vocabulary = asrdecode.Vocabulary((b"", b" we saw", b" Zorbla", b"t", b"d"))
        blank, frame_seconds = 0, 0.25

        def encode(self, waves):
            frames = torch.full((len(waves), 3, 5), 1e-4)
            frames[:, 0, 1] = frames[:, 1, 2] = 1
            for row, wave in enumerate(waves):
                frames[row, 2, 3:] = torch.tensor(
                    [0.99, 0.01] if len(wave) == 16_000 else [0.4, 0.6]
                )
            return asrdecode.Encoded(frames.log().log_softmax(2), torch.full((len(waves),), 3))

    settings = {"retries": [asrdecode.HeardNames()], "group_by": "speaker", "language": "en"}
    recognizer = Recognizer(Speaks(), scorers=scorers, **settings)
    clips = talk(("a1", "a", 1), ("a2", "a", 1.5), ("b1", "b", 1.5), ("c1", "c", 1.5))
    clips[3] = replace(clips[3], hotwords=("Zorblat",))  # which only a hotword scorer may read
    names = [result.text.split()[-1] for result in recognizer.transcribe_all(clips)]
    assert names == ["Zorblat", "Zorblat", "Zorblad", "Zorblat" if scorers else "Zorblad"]


@pytest.fixture
def grouped(checkpoints, tmp_path, monkeypatch):
    """A command whose texts depend on the groups, which lie across several windows."""
    monkeypatch.setattr(evaluate, "WINDOW", 2)
    rows = []
    for number in range(9):
        soundfile.write(tmp_path / f"{number}.wav", tiny.noise(0.4 + number / 10, number), 16_000)
        rows.append({"id": number, "audio_filepath": f"{number}.wav", "text": "a", "lang": "en"})
        rows[-1]["meeting"] = number % 3
    data = [f"data.path={write_lines(tmp_path / 'set.jsonl', rows)}", "data.batch_size=2"]
    model = [f"model.checkpoint={checkpoints['whisper']}", "guard=none", "search.max_tokens=4"]
    return [
        "run",
        *model,
        *data,
        "data.group_by=meeting",
        "+retries.count._target_=test_groups.Counts",
    ]


def test_a_run_keeps_the_sets_order_and_each_sweep_point_starts_afresh(cli, grouped, tmp_path):
    cli(*grouped, "-m", "seed=0,1", "output_dir=out")
    for point in "01":
        rows = results(tmp_path / "out" / point)[1]
        assert [row["id"] for row in rows] == list(map(str, range(9)))
        assert [row["flags"][-1] for row in rows[2::3]] == ["after ", "after 2", "after 2,5"]


@pytest.mark.parametrize("stop_at", [1, 2, 4])
def test_a_resumed_run_has_the_same_rows(cli, grouped, tmp_path, monkeypatch, stop_at):
    cli(*grouped, "output_dir=whole")
    taken, take = [], Steps.take

    def stopping(self, clips):
        taken.append(clips)
        if len(taken) == stop_at + 1:
            raise KeyboardInterrupt
        return take(self, clips)

    monkeypatch.setattr(Steps, "take", stopping)
    cli(*grouped, "output_dir=stopped", fails=130)
    cli(*grouped, "output_dir=stopped")
    assert results(tmp_path / "stopped") == results(tmp_path / "whole")
    # The steps of the first two groups are not taken again once those groups are done.
    assert len(taken) == stop_at + 1 + (3 if stop_at > 3 else 6)


def test_shards_keep_groups_whole(cli, grouped, tmp_path):
    cli(*grouped, "output_dir=whole")
    cli(*grouped, "-m", "shards=3", "shard=0,1,2", "cache=false", "output_dir=parts")
    cli("merge", "runs=parts", "output_dir=merged")
    assert results(tmp_path / "merged")[1] == results(tmp_path / "whole")[1]
    assert (
        json.loads((tmp_path / "merged" / "provenance.json").read_text())["group_by"] == "meeting"
    )


def test_a_groups_state_is_let_go_after_its_last_clip():
    recognizer = Recognizer(Attention(says("a")), retries=[Counts()], group_by="speaker")
    [turn] = recognizer.pipeline.plan(talk(("1", "a", 1), ("2", "a", 1)))
    group, held = turn[0][0].group, []
    for batch in turn:
        list(recognizer.pipeline.run(batch))
        held.append(bool(group._policies))
    assert held == [True, False]
