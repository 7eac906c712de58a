"""Checkpoints as people train and save them: any CTC class, MMS, and fine-tuned Whisper."""

import json
import shutil
from dataclasses import replace
from itertools import groupby

import pytest
import tiny
import torch
import transformers
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

import asrdecode
from asrdecode import Greedy, InputError, Prompt, Recognizer, load_model
from asrdecode.text.languages import codes_for


def edit_json(path, **changes):
    edited = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in edited.items() if value is not None}))


def best_paths(folder, **options):
    """Each clip's tokens by transformers."""
    network = transformers.AutoModelForCTC.from_pretrained(folder, **options).eval()
    features, paths = transformers.AutoFeatureExtractor.from_pretrained(folder), []
    for clip in tiny.clips():
        with torch.inference_mode():
            logits = network(
                **features(clip.audio, sampling_rate=16_000, return_tensors="pt")
            ).logits
        paths.append([label for label, _ in groupby(logits[0].argmax(1).tolist()) if label])
    return paths


@pytest.mark.parametrize("family", tiny.CTC_CLASSES)
def test_any_ctc_class_gives_the_tokens_of_transformers(family, tmp_path):
    model = load_model(tiny.save_checkpoint(family, tmp_path), device="cpu")
    ours = [tiny.ids(best) for [best] in tiny.decode(model)]
    assert ours == best_paths(tmp_path) and all(ours)
    assert model.frame_seconds == (
        0.04 if family == "wav2vec2-bert" else 0.02
    )  # its adapter halves


@pytest.fixture(scope="module")
def mms(tmp_path_factory):
    """With its weights for English, and adapters for German and for Serbian in two scripts."""
    folder = tiny.save_checkpoint("mms", tmp_path_factory.mktemp("mms"))
    english = json.loads((folder / "vocab.json").read_text())
    vocabularies = {
        "eng": english,
        "deu": tiny.numbered([*sorted(english, key=english.get)[:5], *"äöüß"]),
    }
    vocabularies |= dict.fromkeys(["srp-script_latin", "srp-script_cyrillic"], english)
    (folder / "vocab.json").write_text(json.dumps(vocabularies))
    edit_json(folder / "tokenizer_config.json", target_lang="eng", added_tokens_decoder=None)
    torch.manual_seed(0)
    for language, vocabulary in vocabularies.items():
        config = transformers.AutoConfig.from_pretrained(folder, vocab_size=len(vocabulary))
        with torch.no_grad():
            weights = tiny.widen(transformers.Wav2Vec2ForCTC(config))._get_adapters()
        save_file(weights, folder / f"adapter.{language}.safetensors")
    return folder


@pytest.mark.parametrize("language", ["deu", "de", "de-AT"])
def test_mms_loads_the_adapter_and_the_letters_of_its_language(mms, language):
    model = load_model(mms, device="cpu", language=language)
    ours = [best for [best] in tiny.decode(model, language=language)]
    assert [*map(tiny.ids, ours)] == best_paths(
        mms, target_lang="deu", ignore_mismatched_sizes=True
    )
    assert {*ours[0].text} & {*"äöüß"} and {*ours[0].text} <= {*"äöüß "}
    assert model.identity() != load_model(mms, device="cpu").identity()


def test_mms_never_decodes_with_another_languages_adapter(mms, cli, manifest):
    german = replace(tiny.clips()[0], lang="de")
    with pytest.raises(InputError, match="adapter for 'eng'; give model.language=de"):
        Recognizer(load_model(mms, device="cpu")).transcribe(german)
    for language, cause in ("sr", "several adapters"), ("fr", "no adapter"):
        with pytest.raises(InputError, match=cause):
            load_model(mms, device="cpu", language=language)
    out = cli(
        "transcribe", "clip0.wav", "model=ctc", f"model.checkpoint={mms}", "model.language=de"
    )
    assert {*out.out} & {*"äöüß"}


@pytest.fixture
def folder(checkpoints, tmp_path):
    return shutil.copytree(checkpoints["whisper"], tmp_path / "whisper")


def assert_as_generate(folder, features_from=None):
    network = transformers.WhisperForConditionalGeneration.from_pretrained(folder).eval()
    features = transformers.AutoFeatureExtractor.from_pretrained(features_from or folder)
    model = load_model(folder, device="cpu")
    ours = [tiny.ids(best) for [best] in tiny.decode(model, Greedy(max_tokens=12), language="auto")]
    for clip, tokens in zip(tiny.clips(), ours, strict=True):
        heard = features(clip.audio, sampling_rate=16_000, return_tensors="pt")
        written = network.generate(**heard, max_new_tokens=12)[0].tolist()
        assert tokens == [token for token in written if token != network.config.eos_token_id]
    return ours


def test_a_folder_without_tokenizer_files_is_refused_with_the_fix(folder):
    for file in folder.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match=r"no tokenizer files.*save_pretrained"):
        load_model(folder)


def test_the_generation_configs_language_and_task_hold(folder, models):
    path, ours = folder / "generation_config.json", []
    for language, task in ("german", "transcribe"), ("<|en|>", None), ("de", "translate"):
        edit_json(path, language=language, task=task)
        ours.append(assert_as_generate(folder))
    assert ours[0] != ours[1] != ours[2] != ours[0]
    told = tiny.decode(load_model(folder, device="cpu", task="transcribe"), language="en")
    tiny.assert_same(told, tiny.decode(models["whisper"], language="en"))


@pytest.mark.parametrize("forced", ["de translate notimestamps", "notimestamps"])
def test_without_a_generation_config_the_forced_tokens_hold(folder, models, forced):
    ids = models["whisper"].tokenizer.convert_tokens_to_ids(
        [f"<|{name}|>" for name in forced.split()]
    )
    (folder / "generation_config.json").unlink()
    edit_json(folder / "config.json", forced_decoder_ids=list(enumerate(ids, start=1)))
    assert_as_generate(folder)


def test_alignment_heads_that_a_distilled_model_lacks_are_not_used(folder, models):
    edit_json(folder / "generation_config.json", alignment_heads=[[1, 0], [25, 6]])
    [[ours], *_], [[expected], *_] = map(tiny.decode, (load_model(folder), models["whisper"]))
    assert ours.text == expected.text and ours.tokens[-1].end > 0


def test_a_peft_adapter_decodes_as_in_transformers(folder, tmp_path):
    peft = pytest.importorskip("peft")
    edit_json(folder / "generation_config.json", task="transcribe")
    torch.manual_seed(0)
    network = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    lora = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    peft.get_peft_model(network, lora).save_pretrained(adapter := tmp_path / "adapter")
    assert assert_as_generate(adapter, folder) != assert_as_generate(folder)
    before = load_model(adapter).identity()
    edit_json(folder / "generation_config.json", language="de")
    assert load_model(adapter).identity() != before
    shutil.rmtree(folder)
    with pytest.raises(InputError, match="base_model_name_or_path of .*adapter_config.json"):
        load_model(adapter)


def save_lora(base, folder, network_class=transformers.WhisperForConditionalGeneration, **options):
    peft = pytest.importorskip("peft")
    lora = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False, **options)
    peft.get_peft_model(network_class.from_pretrained(base), lora).save_pretrained(folder)
    return folder


def drop_weights(file, part):
    kept = {key: value for key, value in load_file(file).items() if part not in key}
    save_file(kept, file, {"format": "pt"})


@pytest.mark.parametrize("beside", [False, True], ids=["apart", "in one folder"])
def test_weights_that_an_adapter_or_its_base_lacks_are_refused(folder, tmp_path, beside):
    adapter = save_lora(folder, folder if beside else tmp_path / "adapter")
    drop_weights(folder / "model.safetensors", "encoder.conv1.weight")
    with pytest.raises(InputError, match="has no weights for model.encoder.conv1.weight"):
        load_model(adapter)
    drop_weights(adapter / "adapter_model.safetensors", "lora_B")
    with pytest.raises(InputError, match="its adapter has no weights for .*lora_B"):
        load_model(adapter)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_adapter_may_bring_the_head_that_its_base_lacks(checkpoints, tmp_path, dtype):
    base = shutil.copytree(checkpoints["wav2vec2"], tmp_path / "base")
    adapter = save_lora(
        base, tmp_path / "adapter", transformers.AutoModelForCTC, modules_to_save=["lm_head"]
    )
    expected = tiny.decode(load_model(adapter, device="cpu", dtype=dtype))
    drop_weights(base / "model.safetensors", "lm_head")
    tiny.assert_same(tiny.decode(load_model(adapter, device="cpu", dtype=dtype)), expected)


@pytest.mark.parametrize("layout", ["adapter alone", "with a config", "with its base"])
def test_an_adapter_loads_by_its_hub_name(folder, tmp_path, monkeypatch, layout):
    def publish(files, name, commit):
        repository = tmp_path / "hub" / f"models--lab--{name}"
        shutil.copytree(files, repository / "snapshots" / commit, dirs_exist_ok=True)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text(commit)

    adapter = save_lora(folder, tmp_path / "adapter")
    expected = tiny.decode(load_model(adapter, device="cpu"))
    base = ("tuned", "b" * 40) if layout == "with its base" else ("base", "a" * 40)
    edit_json(adapter / "adapter_config.json", base_model_name_or_path=f"lab/{base[0]}")
    if layout == "with a config":
        shutil.copy(folder / "config.json", adapter)
    publish(folder, *base)
    publish(adapter, "tuned", "b" * 40)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for revision in None, "b" * 40:
        model = load_model("lab/tuned", device="cpu", revision=revision)
        assert model.revision == "b" * 40 and base[1] in model.identity()
        tiny.assert_same(tiny.decode(model), expected)


def test_a_checkpoints_own_code_is_never_offered(folder, monkeypatch):
    asked = []
    monkeypatch.setattr("builtins.input", asked.append)
    own = {"AutoFeatureExtractor": "features.Own"}
    (folder / "processor_config.json").unlink(missing_ok=True)
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"feature_extractor_type": "Own", "auto_map": own})
    )
    monkeypatch.delitem(
        transformers.models.auto.feature_extraction_auto.FEATURE_EXTRACTOR_MAPPING._model_mapping,
        "whisper",
    )
    with pytest.raises(InputError, match="custom code"):
        load_model(folder)
    assert not asked


def test_a_revision_is_for_a_pretrained_name(folder):
    with pytest.raises(InputError, match="model.revision is for a Hugging Face id"):
        load_model(folder, revision="v1")


@pytest.mark.parametrize(
    ("code", "meant"),
    [
        *{"jv": "jw", "nb-NO": "no", "fil_ph": "tl", "eng": "en", "ger": "de"}.items(),
        *{"cmn_hans_cn": "zh", "yue_hant_hk": "yue", "iw": "he", "nn": "nn", "EN_us": "en"}.items(),
    ],
)
def test_a_standard_language_code_is_the_models_own(code, meant):
    assert codes_for(code, transformers.models.whisper.tokenization_whisper.LANGUAGES) == [meant]


def test_a_manifests_source_and_target_languages_reach_the_prompt(models, checkpoints, manifest):
    row = {"audio_filepath": "clip0.wav", "source_lang": "deu", "target_lang": "en"}
    manifest.write_text(json.dumps(row))
    [clip] = asrdecode.read_manifest(manifest)
    for family, told in ("canary", {"target_language": "en"}), ("whisper", {"task": "translate"}):
        translating = load_model(checkpoints[family], device="cpu", **told)
        expected = tiny.decode(translating, utterances=tiny.clips()[:1], language="de")
        tiny.assert_same(tiny.decode(models[family], utterances=[clip]), expected)
    [batch] = Recognizer(models["canary"]).encode(tiny.clips()[:1] * 2)
    told = [Prompt("de"), Prompt("de", target_language="en")]
    transcribes, translates = models["canary"].decoder(batch.encoded, told).prompts
    assert transcribes != translates
    for family in "wav2vec2", "cohere":
        with pytest.raises(InputError, match="asks for a translation into 'en'"):
            Recognizer(models[family]).transcribe(clip)
        Recognizer(models[family]).transcribe(replace(clip, target_lang="de"))
    with pytest.raises(InputError, match="only into English"):
        Recognizer(models["whisper"]).transcribe(replace(clip, lang="en", target_lang="de"))
