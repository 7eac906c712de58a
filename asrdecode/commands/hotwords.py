"""`asrdecode hotwords`."""

from pathlib import Path

from asrdecode.core.errors import InputError, check_number, log
from asrdecode.core.textfile import read_lines, write_whole
from asrdecode.harness import configured
from asrdecode.harness.folder import writing
from asrdecode.harness.loaded import open_model
from asrdecode.scorers.defaults import missed_below
from asrdecode.scorers.hotwords.draft import draft_list
from asrdecode.text.frequencies import frequencies_of
from asrdecode.text.scripts import UNSPACED_LETTER


def command(config: configured.Config) -> None:
    check_number("below", config["below"], 0, 1, or_none=True)
    source, output = Path(str(config["from"])), config["output"] and Path(str(config["output"]))
    lines = [line for _, line in read_lines(source)]
    if output and output.exists():
        raise InputError(f"{output} exists, and a draft replaces no list; choose another output")
    if any(map(UNSPACED_LETTER.search, lines)):
        log.warning(f"{source}: words in scripts without spaces are not drafted; add them by hand")
    model = open_model(config["model"], "cpu", "float32").load().model
    below = missed_below(model) if config["below"] is None else config["below"]
    words = frequencies_of(config["model"].get("language") or "en")
    if not (drafted := draft_list(lines, model.vocabulary, words, below)):
        raise InputError(f"{source} has no word rarer than below={below:g}; try a higher value")
    text = "".join(f"{line}\n" for line in drafted)
    if not output:
        return print(text, end="")
    with writing(output.parent), write_whole(output) as file:
        file.write(text)
    return print(f"Saved {len(drafted)} phrases in {output}")
