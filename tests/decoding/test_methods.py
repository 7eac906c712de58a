"""Sampling, MBR, rescoring, voting, delayed fusion and speculative decoding."""

import itertools
import math
import random
import shutil
import subprocess
from collections import Counter
from dataclasses import replace

import playback
import pytest
import runs
import tiny
import torch
import toys
from tiny_lms import lms  # noqa: F401

import asrdecode
from asrdecode import Beam, Greedy, Hypothesis, Recognizer, Result, Sample, Speculative, Word
from asrdecode.metrics.voting import vote, word_network


@pytest.mark.parametrize(
    ("setting", "kept"),
    [({"top_k": 2}, 2), ({"top_p": 0.85}, 3), ({"epsilon": 0.2}, 2), ({"epsilon": 0.9}, 1)],
)
def test_a_filter_keeps_the_likeliest_tokens(setting, kept):
    logits = torch.tensor([[0.05, 0.5, 0.15, 0.3]]).log()
    allowed = Sample(**setting).filter_logits(logits)[0].isfinite().nonzero()[:, 0].tolist()
    assert allowed == sorted([1, 3, 2, 0][:kept])


def test_ctc_draws_a_text_as_often_as_its_paths_have_together():
    table, draws = toys.random(1, 3, 3).log_softmax(1), 1000
    model, expected = playback.Ctc(table, (" a", " b", "")), Counter()
    for path in itertools.product(range(3), repeat=3):
        text = " ".join("ab"[label] for label, _ in itertools.groupby(path) if label < 2)
        expected[text] += math.exp(table[range(3), path].sum())
    search = Sample(temperature=1, best_of=draws, nbest=draws)
    nbest = Recognizer(model, search).transcribe(playback.audio([0, 1, 2])).nbest
    assert sum(each.count for each in nbest) == draws
    for each in nbest:
        assert each.count / draws == pytest.approx(expected[each.text], abs=0.04)


def test_samples_depend_on_the_seed_and_not_on_the_batch(model):
    search = Sample(temperature=1, best_of=3, nbest=3, max_tokens=8)
    together, alone = (tiny.decode(model, search, batch_size=size) for size in (3, 1))
    tiny.assert_same(together, alone)
    other = tiny.decode(model, replace(search, seed=1))
    assert [tiny.ids(x[0]) for x in other] != [tiny.ids(x[0]) for x in together]


def listed(*rows):
    nbest = (Hypothesis(text, (), (), {"acoustic": x}, count=count) for text, x, count in rows)
    return [Result("clip", tuple(nbest))]


@pytest.mark.parametrize(
    ("settings", "best"),
    [
        ({"weights": "counts"}, "a b c"),
        ({"weights": "scores"}, "x y"),
        ({"weights": "scores", "scale": 0}, "a b c"),
    ],
)
def test_mbr_takes_the_text_of_least_expected_error(settings, best):
    results = listed(("x y", -1, 3), ("A b d.", -9, 2), ("a b c", -9, 2), ("a e c", -9, 2))
    [ranked] = asrdecode.MinimumBayesRisk(**settings).apply(results, None, None)
    assert ranked.text == best
    assert sorted(x.text for x in ranked.nbest) == sorted(x.text for x in results[0].nbest)


def test_mbr_can_count_characters():
    results = listed(("dog", 0, 1), ("cart", 0, 1), ("card", 0, 1), ("cat", 0, 1))
    best = [
        asrdecode.MinimumBayesRisk(unit, "counts").apply(results, None, None)[0].text
        for unit in ("words", "characters")
    ]
    assert best == ["dog", "cart"]


def test_a_model_with_other_tokens_and_case_rescores_the_list():
    first = playback.Ctc(torch.tensor([[0.55, 0.44, 0.01]]).log(), (" Ab.", " Ba,", ""))
    table = torch.tensor([[0.1, 0.8, 0.1], [0.8, 0.1, 0.1]]).log()

    class Letters(playback.Ctc):
        def encode(self, waves):
            return super().encode([torch.as_tensor(playback.audio([0, 1]))] * len(waves))

    second, audio = Letters(table, ("A", "B", "")), playback.audio([0])
    assert Recognizer(first).transcribe(audio).text == "Ab."
    rescoring = asrdecode.ModelRescoring(second, weight=0.5)
    best = Recognizer(first, passes=[rescoring]).transcribe(audio).nbest[0]
    assert best.text == "Ba,"
    assert best.parts["rescore"] == pytest.approx(0.5 * math.log(0.64), abs=1e-4)


def test_a_list_that_the_second_model_cannot_write_is_flagged():
    first = playback.Ctc(torch.tensor([[0.55, 0.44, 0.01]]).log(), (" 7", " a", ""))
    rescoring = asrdecode.ModelRescoring(playback.speller("ctc", (" a", "")))
    result = Recognizer(first, passes=[rescoring]).transcribe(playback.audio([0]))
    assert (result.text, result.flags) == ("7", ("not_rescored",))


def words(text, confidence=1.0):
    return [Word(x, at, at + 1, confidence) for at, x in enumerate(text.split())]


def test_votes_and_confidences_decide_each_word():
    said = [words("a x c d", 0.9), words("a b c", 0.2), words("y b c", 0.2)]
    voted = [" ".join(x.text for x in vote(word_network(said), alpha, 0.5)) for alpha in (1, 0)]
    assert voted == ["a b c", "a x c d"]


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs NIST's sctk")
@pytest.mark.parametrize("seed", range(5))
def test_voting_agrees_with_sctk(tmp_path, seed):
    draw, said, command = random.Random(seed), [], ["sctk", "rover"]
    for system in range(3):
        own = []
        for at in range(60):  # errors lie apart, so that no two alignments tie
            kind = draw.choice("==sd") if at % 3 == 1 else "="
            texts = {"=": [f"w{at}"], "s": [f"x{at}"], "d": []}[kind]
            own += [Word(x, at / 10, at / 10 + 0.1, round(draw.random(), 4)) for x in texts]
        lines = (f"f 1 {x.start:.2f} 0.10 {x.text} {x.confidence}\n" for x in own)
        (path := tmp_path / f"{system}.ctm").write_text("".join(lines))
        said.append(own)
        command += ["-h", str(path), "ctm"]
    command += ["-o", str(tmp_path / "out"), "-m", "maxconf", "-a", "0.5", "-c", "0.6"]
    subprocess.run(command, check=True, capture_output=True)
    theirs = [line.split()[4] for line in (tmp_path / "out").read_text().splitlines()]
    assert [word.text for word in vote(word_network(said), 0.5, 0.6)] == theirs


def test_combine_writes_a_run_that_reports_read(cli, tmp_path):
    references = [{"id": "1", "text": "ask ann now"}, {"id": "2", "text": "tall tree"}]
    systems = ["Ask an now.", "tall tree"], ["ask ann", "tall three"], ["task ann now", "tall tree"]
    for name, texts in zip("abc", systems, strict=True):
        runs.scored(tmp_path / name, references, texts)
    cli("combine", "runs=[a,b,c]", "output_dir=voted")
    run = asrdecode.load_run(tmp_path / "voted")
    assert [row["pred_text"] for row in run.rows()] == ["ask ann now", "tall tree"]
    assert run.metrics["wer"] == 0
    cli("report", "runs=[a,voted]", "output_dir=paper")
    assert "ROVER" in (tmp_path / "paper" / "report.md").read_text()
    runs.scored(tmp_path / "d", references[:1], ["ask"])
    assert "differ in their clips: '2'" in cli("combine", "runs=[a,d]", fails=True).err


@pytest.mark.parametrize("prompt", ["", "tall tree"])
@pytest.mark.parametrize("family", ["wav2vec2", "parakeet_tdt", "whisper"])
def test_delayed_fusion_gives_a_text_the_total_that_rescoring_does(models, lms, family, prompt):  # noqa: F811
    settings = {"insertion_bonus": 2, "prompt": prompt}
    fused, rescorer = (
        asrdecode.NeuralLM(lms["whisper"][0], 0.05, mode=mode, **settings)
        for mode in ("delayed", "rescore")
    )
    rescorer = Recognizer(models[family], scorers={"lm": rescorer}).scorers["lm"]
    for nbest in tiny.decode(models[family], Beam(nbest=3, max_tokens=8), {"lm": fused}):
        for each in nbest:
            if "\ufffd" not in each.text:
                [expected] = rescorer.score([" ".join(each.text.split())])
                assert each.parts["lm"] == pytest.approx(0.05 * expected, abs=1e-3)


def test_an_unfinished_word_pays_a_deposit_for_each_letter(models, lms):  # noqa: F811
    lm = asrdecode.NeuralLM(lms["whisper"][0], 0.05, mode="delayed")
    tokens = tiny.decode(models["wav2vec2"], Beam(), {"lm": lm})[0][0].tokens
    gains = [token.gains["lm"] for token in tokens if token.text.isalpha()]
    assert gains and gains == pytest.approx([-0.05] * len(gains), abs=1e-4)


def test_a_prompt_takes_a_key_of_the_row(models, lms):  # noqa: F811
    def score(prompt, **fields):
        lm = asrdecode.NeuralLM(lms["whisper"][0], 0.05, mode="delayed", prompt=prompt)
        clip = replace(tiny.clips()[0], fields=fields)
        return tiny.decode(models["wav2vec2"], Beam(), {"lm": lm}, [clip])[0][0].parts["lm"]

    assert score("{title}", title="tall") == score("tall") != score("")
    with pytest.raises(asrdecode.InputError, match="clip0 has no such key"):
        score("{title}")


@pytest.mark.parametrize("draft", ["whisper", "canary", "wav2vec2", "parakeet_tdt"])
@pytest.mark.parametrize("family", ["whisper", "canary"])
@pytest.mark.parametrize("helped", [False, True])
def test_speculative_decoding_gives_what_greedy_search_does(models, family, draft, helped):
    model, size = models[family], 3 if helped else 8
    scorers = {"own": toys.History(0)} if helped else None
    guard = asrdecode.AudioGuard(no_speech=False) if helped else None
    fast = Speculative(draft=models[draft], draft_tokens=size)
    tiny.assert_same(*(tiny.decode(model, x, scorers, guard=guard) for x in (fast, Greedy())))


def test_a_right_draft_saves_calls_of_the_decoder(models):
    calls = []

    class Counted(asrdecode.ModelWrapper):
        def decoder(self, *arguments):
            decoder = self.model.decoder(*arguments)
            step = decoder.step
            decoder.step = lambda *given: calls.append(1) or step(*given)
            return decoder

    search = Speculative(draft=models["whisper"], max_tokens=6)
    [[best]] = tiny.decode(Counted(models["whisper"]), search, utterances=tiny.clips()[:1])
    assert len(calls) <= len(best.tokens) / 2


def test_a_draft_that_loops_or_cannot_take_the_clip_warns_of_nothing(models, caplog):
    class Short(asrdecode.ModelWrapper):
        max_seconds = 0.01

    for draft in models["whisper"], Short(models["wav2vec2"]):
        fast = Speculative(draft=draft, max_tokens=6)
        found = tiny.decode(models["canary"], fast)
        tiny.assert_same(found, tiny.decode(models["canary"], Greedy(max_tokens=6)))
    assert "loop" not in caplog.text


def test_a_wrapper_drafts_itself(models):
    wrapper = asrdecode.ModelWrapper(models["whisper"])
    assert wrapper.as_draft() is wrapper


def test_each_method_has_an_option(cli, checkpoints, manifest, lms, tmp_path):  # noqa: F811
    common = ["run", f"model.checkpoint={checkpoints['whisper']}", f"data.path={manifest}"]
    methods = [
        ["search=sample", "search.top_p=0.9", "second_pass=mbr"],
        ["second_pass=rescore", f"second_pass.model={checkpoints['wav2vec2']}"],
        ["search=speculative", f"search.draft={checkpoints['wav2vec2']}"],
        ["lm=llm", f"lm.path={lms['parakeet_tdt'][0]}"],
    ]
    for at, method in enumerate(methods):
        cli(*common, *method, "search.max_tokens=6", f"output_dir={at}")
        assert [x["error"] for x in asrdecode.load_run(tmp_path / str(at)).rows()] == [None] * 3
