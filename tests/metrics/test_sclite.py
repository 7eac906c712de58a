"""Scoring in NIST's formats, against worked examples and against sclite itself."""

import random
import re
import shutil
import subprocess

import pytest
from runs import write_lines

import asrdecode
from asrdecode import InputError

COUNTS = ("reference_words", "substitutions", "deletions", "insertions")
STM = """\
;; LABEL "O" "Overall" "All of it"
;; LABEL "F" "Female" "Women"
call A ann 0.0 2.0 <o,f> i { um / uh / @ } (really) like it;tag
call A ann 2.0 4.0 <O> IGNORE_TIME_SEGMENT_IN_SCORING
call A ann 5.0 6.0 <O,F> th- thanks
call B bob 0.0 2.0 <O> at home
"""
CTM = """\
;; a comment
CALL a 0.1 0.2 I 0.9
CALL a 0.5 0.2 LIKE 0.8
CALL a 1.0 0.2 THAT 0.3
CALL a 2.5 0.2 ANYTHING 0.1
CALL a 4.2 0.2 THE 0.4
CALL a 7.0 0.2 THANKS 0.7
CALL b * * <ALT_BEGIN>
CALL b 0.1 0.2 IT 0.2
CALL b * * <ALT>
CALL b 0.1 0.2 AT 0.6
CALL b * * <ALT_END>
CALL b 0.5 0.2 HOME 1.0
"""


@pytest.fixture
def score(tmp_path):
    def score(ref, hyp, names=("ref.stm", "hyp.ctm"), **options):
        for name, text in zip(names, (ref, hyp), strict=True):
            (tmp_path / name).write_text(text)
        return asrdecode.score(*(tmp_path / name for name in names), tmp_path / "run", **options)

    return score


def counts(row):
    return [row[name] for name in COUNTS]


@pytest.mark.parametrize("names", [("ref.stm", "hyp.ctm"), ("stm.filt", "ctm")])
def test_words_are_dealt_to_segments_and_take_the_best_alternative(score, names):
    run = score(STM, CTM, names)
    assert [(row["pred_text"], *counts(row)) for row in run.rows()] == [
        ("I LIKE THAT", 4, 1, 0, 0),
        ("THE THANKS", 2, 1, 0, 0),
        ("AT HOME", 2, 0, 0, 0),
    ]
    assert (run.metrics["normalizer"], run.metrics["wer"]) == ("lowercase", 25)


@pytest.mark.parametrize("normalizer", [None, "basic", "english"])
def test_a_fragment_matches_a_whole_word_if_asked(score, normalizer):
    assert score(STM, CTM, fragments=True, normalizer=normalizer).metrics["wer"] == 12.5


def test_each_aligned_word_keeps_its_confidence(score):
    words = asrdecode.load_sweep(score(STM, CTM).folder).alignments("run").fillna(-1)
    assert words[["reference", "output", "kind", "confidence"]].values.tolist() == [
        ["i", "i", "correct", 0.9],
        ["really", "", "correct", -1],
        ["like", "like", "correct", 0.8],
        ["it", "that", "substitution", 0.3],
        ["th-", "the", "substitution", 0.4],
        ["thanks", "thanks", "correct", 0.7],
        ["at", "at", "correct", 0.6],
        ["home", "home", "correct", 1.0],
    ]


def test_errors_are_reported_by_speaker_and_by_label(cli, tmp_path):
    (tmp_path / "ref.stm").write_text(STM)
    (tmp_path / "hyp.ctm").write_text(CTM)
    printed = cli("score", "ref=ref.stm", "hyp=hyp.ctm", "output_dir=run").out
    for line in "ann 6 2 0 0 33.33", "bob 2 0 0 0 0.00", "O 8 2 0 0 25.00", "F 6 2 0 0 33.33":
        assert line in " ".join(printed.split())
    by_label = asrdecode.load_sweep("run").slices("stm_label").loc["run", "value"]
    assert by_label.round().to_dict() == {"F": 33, "O": 25}
    report = asrdecode.report("run", "paper").read_text()
    assert "WER by label" in report and "WER by speaker" in report


def test_a_stored_run_keeps_the_syntax(score, tmp_path):
    run = score(STM, CTM, fragments=True)
    again = asrdecode.score(run.folder, run.folder, tmp_path / "again", normalizer="lowercase")
    assert again.metrics == run.metrics
    reference, *_ = asrdecode.export(run, tmp_path / "nist")
    assert reference.read_text().startswith("i { um / uh / @ } (really) like it (ann-")


def test_a_runs_word_times_serve_as_a_ctm_file(tmp_path):
    (ref := tmp_path / "ref.stm").write_text("talk 1 ann 0 11 one two\ntalk 1 bob 11 14 three\n")
    words = [
        {"text": text, "start": start, "end": start + 0.5, "confidence": 0.5}
        for text, start in [("One,", 0), ("(laughs)", 0.5), ("three.", 2)]
    ]
    row = {"id": "x", "audio_filepath": "talk.wav", "offset": 10, "pred_text": "One, three."}
    hyp = write_lines(tmp_path / "hyp.jsonl", [row | {"words": words}])
    rows = asrdecode.score(ref, hyp, tmp_path / "run").rows()
    assert list(map(counts, rows)) == [[2, 0, 1, 0], [1, 0, 0, 0]]
    with pytest.raises(InputError, match="no word times"):
        asrdecode.score(ref, write_lines(hyp, [row]), tmp_path / "run")


def test_a_trn_file_has_comments_speakers_and_ids_in_any_case(score):
    ref = ";; news\nthe {fund's/fund} { a / { b c / @ } } fell (4t0c0201)\nyes (ann-1)\n"
    run = score(ref, "YES (ANN-1)\nTHE FUND B C FELL (4T0C0201)\n", ("news.ref", "news.hyp"))
    assert [(row["speaker"], *counts(row)) for row in run.rows()] == [
        ("4t0", 5, 0, 0, 0),
        ("ann", 1, 0, 0, 0),
    ]


@pytest.mark.parametrize(
    "words", [[(0.5, "x"), (0.45, "y"), (3, "z")], [(3, "z"), (0.5, "x"), (0.6, "y")]]
)
def test_words_are_sorted_unless_their_times_only_waver(score, words):
    ctm = "".join(f"a 1 {start} 0.1 {word}\n" for start, word in words)
    assert score("a 1 s 0 4 x y z", ctm).metrics["wer"] == 0


def test_only_an_optional_tag_counts_among_the_words(score):
    metrics = score("a 1 s 0 4 yes (<hes>) [noise] {breath}", "a 1 0 1 <sil>\na 1 1 1 yes").metrics
    assert counts(metrics) == [2, 0, 0, 0]


def test_punctuation_counts_only_between_sclites_formats(score, caplog):
    ref = "yes { we / i } do (a-1)\n"
    assert score(ref, "a-1\tYes, I do.\n", ("ref.trn", "hyp.tsv")).metrics["wer"] == 0
    assert score(ref, "Yes, I do (a-1)\n", ("ref.trn", "hyp.trn")).metrics["substitutions"] == 1
    assert "normalizer=basic" in caplog.text


@pytest.mark.parametrize(
    ("ref", "hyp", "message"),
    [
        ("a 1 s 0 1 { um / uh", CTM, "ref.stm, line 1: a { is not closed"),
        ("a 1 s 0 1 um }", CTM, "ref.stm, line 1: a } closes no"),
        ("a 1 s 0 1 { um / }", CTM, "ref.stm, line 1: an alternative is empty"),
        ("a 1 0 1 no speaker", CTM, "ref.stm, line 1: the end must be a number, not 'no'"),
        ("a 1 s 2 1 back", CTM, "ref.stm, line 1: the end must be at least 2"),
        (STM, "call A 0,5 1 word", "hyp.ctm, line 1: the start must be a number"),
        (STM, "call A 0 1 two words", "hyp.ctm, line 1: the confidence must be a number"),
        (STM, "call A * * <ALT_BEGIN>\ncall A 0 1 a", "line 1: this <ALT_BEGIN> has no <ALT_END>"),
        (STM, "call A * * <ALT>", "line 1: <ALT> has no <ALT_BEGIN>"),
        (STM, "other A 0 1 word", "no id is in both"),
    ],
    ids=lambda value: value[-12:],
)
def test_a_broken_file_is_named_with_its_line(score, ref, hyp, message):
    with pytest.raises(InputError, match=re.escape(message)):
        score(ref, hyp)


def random_word(draws):
    word = draws.choice(["a", "b", "ab", "ba", "c", "A", "a-", "-b"])
    return f"({word})" if draws.random() < 0.1 else word


def random_text(draws, least, most, depth=0):
    items = []
    for _ in range(draws.randint(least, most)):
        if depth < 2 and draws.random() < 0.2:
            choices = [
                "@" if draws.random() < 0.25 else random_text(draws, 1, 2, depth + 1)
                for _ in range(draws.randint(2, 3))
            ]
            items.append(f"{{ {' / '.join(choices)} }}")
        else:
            items.append(random_word(draws))
    return " ".join(items)


def random_trn(draws):
    def lines():
        texts = (random_text(draws, 0, 9, depth=draws.choice([0, 2])) for _ in range(400))
        return "".join(f"{text} (s-{number})\n" for number, text in enumerate(texts))

    return lines(), lines()


def random_stm_and_ctm(draws):
    """Segments have gaps and overlaps, and many a word's middle is on a segment's end."""
    stm, ctm = [], []
    for side in (f"call{number} {channel}" for number in range(10) for channel in "AB"):
        for start in range(0, 20, 2):
            text = random_text(draws, 0, 7)
            if draws.random() < 0.1:
                text = "IGNORE_TIME_SEGMENT_IN_SCORING"
            stm.append(f"{side} s {start} {start + draws.randint(10, 24) / 10:.1f} {text}\n")
        for start in sorted(draws.sample(range(220), 50)):
            choices = [
                f"{side} {start / 10} {draws.choice([0.1, 0.2, 0.4])} {random_word(draws)}\n"
                for _ in range(2)
            ]
            if draws.random() < 0.1:
                second = draws.choice([choices[1], ""])
                marks = [f"{side} * * <ALT{mark}>\n" for mark in ("_BEGIN", "", "_END")]
                ctm += [marks[0], choices[0], marks[1], second, marks[2]]
            else:
                ctm.append(choices[0])
    return "".join(stm), "".join(ctm)


def sclite(folder, arguments):
    program = ["sclite"] if shutil.which("sclite") else ["sctk", "sclite"]
    if not shutil.which(program[0]):
        pytest.skip("needs NIST's sclite, which Debian has as sctk")
    command = [*program, "-D", *arguments.split(), "stdout"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def test_the_nce_is_sclites(score, tmp_path):
    draws = random.Random(0)
    stm, ctm = random_stm_and_ctm(draws)
    ctm = re.sub(r"(?m)(?<!>)\n", lambda _: f" {draws.uniform(0.05, 0.95):.3f}\n", ctm)
    nce = score(stm, ctm).metrics["confidence_nce"]
    intervals = asrdecode.load_sweep(tmp_path / "run").intervals("confidence_nce")
    assert intervals["value"].item() == pytest.approx(nce)
    summary = sclite(tmp_path, "-r ref.stm stm -h hyp.ctm ctm -o sum")
    assert f"{nce:.3f}" == re.search(r"Sum/Avg.* (\S+) *\|", summary)[1]


def sclite_counts(folder, arguments):
    printed = sclite(folder, f"{arguments} -o pralign")
    scores = re.findall(r"Scores: \(#C #S #D #I\) (\d+) (\d+) (\d+) (\d+)", printed)
    return [[sum(map(int, score[:3])), *map(int, score[1:])] for score in scores]


@pytest.mark.parametrize("fragments", [False, True])
@pytest.mark.parametrize(
    ("generate", "arguments"),
    [
        (random_trn, "-r ref.trn trn -h hyp.trn trn -i spu_id"),
        (random_stm_and_ctm, "-r ref.stm stm -h hyp.ctm ctm"),
    ],
    ids=["trn", "stm"],
)
def test_each_utterances_counts_equal_sclites(score, tmp_path, generate, arguments, fragments):
    names = re.findall(r"\w+\.\w+", arguments)
    run = score(*generate(random.Random(int(fragments))), names, fragments=fragments)
    expected = sclite_counts(tmp_path, f"{arguments} -F" if fragments else arguments)
    assert len(expected) > 150 and list(map(counts, run.rows())) == expected


@pytest.mark.parametrize(
    ("ref", "hyp", "expected"),
    [
        ("csrnab.ref", "csrnab.hyp", [1406, 131, 12, 26]),
        ("lvc_ref.stm", "lvc_hypc.ctm", [1779, 540, 226, 171]),
    ],
)
def test_nists_own_files_have_sclites_counts(shared_data, tmp_path, ref, hyp, expected):
    folder = shared_data.parent / "cases" / "nist-references"
    assert counts(asrdecode.score(folder / ref, folder / hyp, tmp_path).metrics) == expected


def test_nists_own_confidences_have_sclites_nce(shared_data, tmp_path):
    folder = shared_data.parent / "cases" / "nist-references"
    run = asrdecode.score(folder / "lvc_ref.stm", folder / "lvc_hypc.ctm", tmp_path)
    assert round(run.metrics["confidence_nce"], 3) == 0.205
