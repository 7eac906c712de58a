"""`asrdecode lm` and `hotwords`, which make a scorer's file from a text."""

from pathlib import Path

import asrdecode
from asrdecode.core.errors import InputError, check_choice, check_number, log
from asrdecode.core.textfile import read_lines, write_whole
from asrdecode.decoding.languages import AUTO
from asrdecode.harness.configured import Config
from asrdecode.harness.folder import writing
from asrdecode.harness.loaded import open_model
from asrdecode.models.base import Model
from asrdecode.scorers.defaults import missed_below
from asrdecode.scorers.hotwords.draft import draft_list
from asrdecode.scorers.ngram.tokens import UNITS
from asrdecode.text.frequencies import frequencies_of
from asrdecode.text.scripts import UNSPACED_LETTER

_ORDER = 3  # as in conf/lm.yaml


def lm(config: Config) -> None:
    """Build, compile or measure an LM, according to which two files are named."""
    text, path, output, unit = (config[key] for key in ("text", "path", "output", "unit"))
    check_choice("unit", unit, UNITS)
    if [text, path, output].count(None) != 1:
        raise InputError(
            "give text= and output= to build an LM, path= and output= to compile one, "
            "or path= and text= for its perplexity"
        )
    _refuse_idle(config)
    model = _model(config) if text is not None and unit != "words" and "model" in config else None
    if output is None:
        fit = asrdecode.perplexity(path, text, model=model, unit=unit)
        print(
            f"Perplexity {fit.perplexity:.2f}, or {fit.known_perplexity:.2f} without the "
            f"{fit.unknown:,} unknown of {fit.units:,} in {fit.sentences:,} sentences"
        )
        return
    if text is None:
        counts = asrdecode.compile_lm(path, output)
    elif unit == "tokens" and model is None:
        raise InputError("unit=tokens needs model= to say whose tokens, such as model=parakeet_tdt")
    else:
        counts = asrdecode.build_lm(text, output, order=config["order"], model=model)
    sizes = ", ".join(f"{count:,} {order}-grams" for order, count in enumerate(counts, start=1))
    print(f"Saved in {output}: {sizes}")


def _refuse_idle(config: Config) -> None:
    if config["path"] is not None and config["order"] != _ORDER:
        raise InputError("order is for building an LM, and one that is read keeps its own")
    if config["text"] is None and ("model" in config or config["unit"] != "auto"):
        raise InputError("an LM is compiled as it stands, with no model and no unit")
    if config["unit"] == "words" and "model" in config:
        raise InputError("an LM over words needs no model; leave out model= or unit=words")


def hotwords(config: Config) -> None:
    """Draft a list of the words in a text that the model is likely to miss."""
    check_number("below", config["below"], 0, 1, or_none=True)
    source, output = Path(str(config["from"])), config["output"] and Path(str(config["output"]))
    lines = [line for _, line in read_lines(source)]
    if output and output.exists():
        raise InputError(f"{output} exists, and a draft replaces no list; choose another output")
    if any(map(UNSPACED_LETTER.search, lines)):
        log.warning(f"{source}: words in scripts without spaces are not drafted; add them by hand")
    model = _model(config)
    below = missed_below(model) if config["below"] is None else config["below"]
    language = config["model"].get("language")
    frequencies = frequencies_of(
        language if isinstance(language, str) and language != AUTO else "en"
    )
    if not (phrases := draft_list(lines, model.vocabulary, frequencies, below)):
        raise InputError(f"{source} has no word rarer than below={below:g}; try a higher value")
    if not output:
        print(*phrases, sep="\n")
        return
    with writing(output.parent), write_whole(output) as file:
        print(*phrases, sep="\n", file=file)
    print(f"Saved {len(phrases)} phrases in {output}")


def _model(config: Config) -> Model:
    return open_model(config["model"], "cpu", "float32").load().model
