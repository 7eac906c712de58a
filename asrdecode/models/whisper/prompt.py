"""What a Whisper checkpoint says of its prompt, however it was saved."""

from typing import Any, NamedTuple

from transformers.models.whisper.tokenization_whisper import LANGUAGES

_ENGLISH_ONLY_SIZE = 51_864  # its tokenizer has the languages' tokens too, which it never saw


class PromptTokens(NamedTuple):
    languages: dict[str, int]  # empty if its prompt names no language or task
    tasks: dict[str, int]
    no_timestamps: int
    language: str | None  # that it was fine-tuned for
    task: str
    guessed: bool  # whether nothing says if its prompt has a language


def prompt_tokens(generation: Any, config: Any, tokenizer: Any) -> PromptTokens:
    """Read them as `generate` does: from generation_config.json, or config.json's forced tokens."""
    ids = tokenizer.get_added_vocab()
    language, task = (getattr(generation, name, None) for name in ("language", "task"))
    pairs = getattr(generation, "forced_decoder_ids", None)
    pairs = pairs or getattr(config, "forced_decoder_ids", None) or ()
    names = {token: name.strip("<|>") for name, token in ids.items()}
    forced = [names.get(token) for _, token in pairs if language is None and task is None]

    listed = getattr(generation, "lang_to_id", None) or {}
    english_only = forced[:1] == ["notimestamps"] or config.vocab_size == _ENGLISH_ONLY_SIZE
    if not listed and not english_only and getattr(generation, "is_multilingual", True):
        listed = {name: token for name, token in ids.items() if names[token] in LANGUAGES}
    languages = {name.strip("<|>"): token for name, token in listed.items()}
    tasks = {name: token for token, name in names.items() if name in ("transcribe", "translate")}
    forced_language = next((name for name in forced if name in languages), None)
    no_timestamps = getattr(generation, "no_timestamps_token_id", None)
    return PromptTokens(
        languages=languages,
        tasks=getattr(generation, "task_to_id", None) or tasks,
        no_timestamps=no_timestamps or ids["<|notimestamps|>"],
        language=language.strip("<|>") if language else forced_language,
        task=task or ("translate" if "translate" in forced else "transcribe"),
        guessed=not pairs and not hasattr(generation, "lang_to_id"),
    )
