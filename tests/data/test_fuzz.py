"""Our own parsers on damaged files: a sensible result, or a message that names the file."""

import csv
import io
import math

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import asrdecode
from asrdecode.commands.arguments import split_arguments
from asrdecode.data.transcripts import read_hypotheses

seeded = settings(
    max_examples=150,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
SPLINTERS = [*"\t\n\r ,;:\"'\\[]{}#|~-.=\0", "<-", "\ufeff", "\u0301", "\u2028", "İ", "\\ud800"]
SPLINTERS += ["nan", "inf", "1e999", "9" * 5000, "null", "true", "<s>", "<unk>", "\\end\\", "id"]
ARPA = (
    "\\data\\\nngram 1=4\nngram 2=2\n\n\\1-grams:\n-99\t<s>\t-0.3\n-0.5\t</s>\n-0.6\ta\t-0.2\n"
    "-0.7\tb\n\n\\2-grams:\n-0.2\t<s> a\n-0.3\ta b\n\n\\end\\\n"
)


def manifest(path):
    rows = list(asrdecode.read_manifest(path))
    assert rows and len({row.id for row in rows}) == len(rows)
    assert all(0 <= (row.duration or 0) < math.inf for row in rows)
    return [(row.audio.name, row.text, row.offset, row.duration, row.hotwords) for row in rows]


def hypotheses(path):
    rows = list(read_hypotheses(path))
    assert all(row.id and isinstance(row.text, str) for row in rows)
    return {row.id: row.text for row in rows}


def hotwords(path):
    phrases = asrdecode.HotwordLists(file=path).shared
    for phrase in phrases:
        assert all(0 < len(form) <= 200 for form in phrase.forms) and (phrase.weight or 0) >= 0
    return {phrase.forms: phrase.weight for phrase in phrases}


def arpa(path):
    (text := path.with_name("text.txt")).write_text("a b c")
    report = asrdecode.perplexity(path, text, unit="words")
    assert math.isfinite(report.perplexity) and report.units == 3
    return report.known_perplexity


def corpus(path):
    counts = asrdecode.build_lm(path, lm := path.with_suffix(".arpa"), order=2)
    report = asrdecode.perplexity(lm, path, unit="words")
    assert 1 <= report.perplexity <= counts[0]  # it knows its own text better than a uniform guess
    return counts, report.sentences, report.units


FILES = {
    "set.jsonl": (
        manifest,
        '{"id": 1, "audio_filepath": "a.wav", "offset": 1.5, "duration": 2, "hotwords": ["A :2"]}\n'
        '{"audio_filepath": "é.wav", "text": "b", "lang": "en", "rare_words": ["b"]}\n',
    ),
    "set.csv": (manifest, 'id;path;text;duration;hotwords\n1;a.wav;"x; ""y""";1,5;["A"]\n2;b;;;\n'),
    "set.tsv": (manifest, 'path\tsentence\toffset\na.wav\t"x\t1\nb.wav\ty\t2\n'),
    "hyp.tsv": (hypotheses, '1\tone two\t["one"]\n2\t\n'),
    "names.txt": (hotwords, '# names\nZoë :2\n"Smith, Jo";\nSiobhan <- shivawn | shiv on\n'),
    "lm.arpa": (arpa, ARPA),
    "corpus.txt": (corpus, "The cat sat.\n<s> l'été <unk> 3 </s>\n"),
}

CLEAN = {
    "set.jsonl": [("a.wav", None, 1.5, 2, ("A :2",)), ("é.wav", "b", None, None, ())],
    "set.csv": [("a.wav", 'x; "y"', None, 1.5, ("A",)), ("b", "", None, None, ())],
    "set.tsv": [("a.wav", '"x', 1, None, ()), ("b.wav", "y", 2, None, ())],
    "hyp.tsv": {"1": "one two", "2": ""},
    "names.txt": {("Zoë",): 2, ("Smith, Jo",): None, ("Siobhan", "shivawn", "shiv on"): None},
    "lm.arpa": pytest.approx(10 ** ((0.2 + 0.3 + 0.5) / 3)),
    "corpus.txt": ((8, 8), 2, 6),
}


@st.composite
def damaged(draw, content):
    """With a few stretches replaced."""
    pieces = st.sampled_from(SPLINTERS).map(str.encode) | st.binary(max_size=2)
    for _ in range(draw(st.integers(1, 3))):
        start, length = draw(st.integers(0, len(content))), draw(st.integers(0, 6))
        content = content[:start] + draw(pieces) + content[start + length :]
    return content


@pytest.mark.parametrize("name", FILES)
@seeded
@given(st.data())
def test_a_damaged_file_is_read_or_named(tmp_path_factory, name, data):
    read, clean = FILES[name]
    path = tmp_path_factory.mktemp("fuzz") / name
    path.write_bytes(data.draw(damaged(clean.encode())))
    try:
        read(path)
    except asrdecode.InputError as error:
        assert name in str(error)


@pytest.mark.parametrize("name", FILES)
def test_the_undamaged_file_is_read(tmp_path, name):
    read, clean = FILES[name]
    (tmp_path / name).write_text(clean, encoding="utf-8")
    assert read(tmp_path / name) == CLEAN[name]


@seeded
@given(
    st.lists(st.text("ab ,;\"'é=", max_size=8).map(str.strip), min_size=1), st.sampled_from(",;\t")
)
def test_texts_survive_a_spreadsheet(tmp_path, texts, separator):
    saved = io.StringIO()
    csv.writer(saved, delimiter=separator).writerows([("ID", "Text"), *enumerate(texts)])
    (tmp_path / "a.csv").write_bytes(saved.getvalue().encode("utf-8-sig"))
    assert [row.text for row in read_hypotheses(tmp_path / "a.csv")] == texts


@seeded
@given(st.text("a /\\,=:'\"[](){}*é#%", max_size=12))
def test_a_path_reaches_hydra_as_it_was_typed(tail):
    [override], plain = split_arguments([f"data.path=/{tail}"])
    assert not plain and OverridesParser.create().parse_override(override).value() == f"/{tail}"
