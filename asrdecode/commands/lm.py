"""`asrdecode lm`. Which files are given says what to do."""

from asrdecode.core.errors import InputError, check_choice
from asrdecode.harness import configured
from asrdecode.harness.loaded import open_model
from asrdecode.models.base import Model
from asrdecode.scorers.ngram.tokens import UNITS
from asrdecode.scorers.ngram.tools import build_lm, compile_lm, perplexity


def command(config: configured.Config) -> None:
    text, path, output = (config[key] for key in ("text", "path", "output"))
    check_choice("unit", config["unit"], UNITS)
    if [text, path, output].count(None) != 1:
        raise InputError(
            "give text= and output= to build an LM, path= and output= to compile one, "
            "or path= and text= for its perplexity"
        )
    if output is None:
        found = perplexity(path, text, model=_model(config), unit=config["unit"])
        print(
            f"Perplexity {found.perplexity:.2f}, or {found.known_perplexity:.2f} without the "
            f"{found.unknown:,} unknown of {found.units:,} in {found.sentences:,} sentences"
        )
        return
    if text is None:
        counts = compile_lm(path, output)
    elif config["unit"] == "tokens" and not config.get("model"):
        raise InputError("unit=tokens needs model= to say whose tokens, such as model=parakeet_tdt")
    else:
        counts = build_lm(text, output, order=config["order"], model=_model(config))
    sizes = ", ".join(f"{count:,} {order}-grams" for order, count in enumerate(counts, start=1))
    print(f"Saved in {output}: {sizes}")


def _model(config: configured.Config) -> Model | None:
    if config["unit"] == "words" or not config.get("model"):
        return None
    return open_model(config["model"], "cpu", "float32").load().model
