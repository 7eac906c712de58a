"""NeMo's checkpoints, against NeMo's own decoding."""

import itertools
import json
import pickle
import shutil
import tarfile
from functools import cache

import pytest
import tiny
import torch
import toys
import yaml
from playback import play, whole

import asrdecode
from asrdecode import Beam, InputError, Recognizer, load_model
from asrdecode.models import registry
from asrdecode.models.nemo import checkpoint as nemo_checkpoint
from asrdecode.scorers.ngram.arpa import write_arpa
from asrdecode.scorers.ngram.kneser_ney import estimate

pytest.importorskip("nemo", reason="needs the nemo extra")
import tiny_nemo  # noqa: E402

HEADS = [(family, None) for family in tiny_nemo.FAMILIES] + [
    ("hybrid", "ctc"),
    ("streaming", "ctc"),
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Each family's .nemo file."""
    return cache(lambda family: tiny_nemo.save_checkpoint(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="module")
def loaded(saved):
    return cache(lambda family, **options: load_model(saved(family), device="cpu", **options))


@pytest.fixture
def unpacked(saved, tmp_path):
    return lambda family: tiny_nemo.unpack(saved(family), tmp_path / family)


def decode(model, strategy=None, **options):
    return tiny.decode(model, strategy, utterances=tiny_nemo.clips(), **options)


def nemos_tokens(network, **options):
    transcripts = []
    for heard in tiny_nemo.transcribe(
        network, [clip.audio for clip in tiny_nemo.clips()], **options
    ):
        written = heard.y_sequence
        if written.dim() == 2:  # a CTC model's log-probabilities
            labels = itertools.groupby(written.argmax(1).tolist())
            transcripts.append(
                ([label for label, _ in labels if label != written.shape[1] - 1], heard.text)
            )
        else:
            transcripts.append((written.tolist(), heard.text))
    return [(tokens, " ".join(text.split())) for tokens, text in transcripts]


def assert_nemos(ours, expected):
    assert [tiny.ids(best) for [best] in ours] == [tokens for tokens, _ in expected]
    # NeMo takes out a space before punctuation.
    texts = [best.text.replace(" '", "'") for [best] in ours]
    assert texts == [text.replace(" '", "'") for _, text in expected]
    assert len(set(texts) - {""}) > 1, "the checkpoint ignores its audio"


def edit_config(folder, edit):
    config = yaml.safe_load((folder / "model_config.yaml").read_text())
    edit(config)
    (folder / "model_config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return folder


@pytest.mark.parametrize(("family", "head"), HEADS)
def test_greedy_gives_nemos_tokens_and_text(saved, loaded, family, head):
    network = tiny_nemo.restore(saved(family))
    if head:
        network.cur_decoder = head
    assert_nemos(decode(loaded(family, head=head)), nemos_tokens(network))


@pytest.mark.parametrize(("family", "head"), HEADS)
def test_a_beam_with_scorers_is_the_same_alone_and_in_a_batch(loaded, family, head):
    scorers = {"history": toys.History(1), "hotwords": asrdecode.HotwordGraph(["the fox"])}
    ours = [
        decode(loaded(family, head=head), Beam(nbest=2), scorers=scorers, batch_size=size)
        for size in (1, 3)
    ]
    tiny.assert_same(*ours)


@pytest.mark.parametrize("family", ["canary_v2", "canary_flash", "canary_v1"])
def test_canary_translates_without_punctuation_as_in_nemo(saved, loaded, family):
    model = loaded(family, target_language="German", punctuation=False)
    options = {"source_lang": "en", "target_lang": "de", "pnc": "no"}
    options |= {"task": "ast"} if family == "canary_v1" else {}
    assert_nemos(decode(model), nemos_tokens(tiny_nemo.restore(saved(family)), **options))
    assert decode(model) != decode(loaded(family))


def test_canary_flash_takes_a_context_as_in_nemo_and_only_languages_that_it_spells(saved, loaded):
    model, network = loaded("canary_flash"), tiny_nemo.restore(saved("canary_flash"))
    options = {"source_lang": "en", "target_lang": "en", "decodercontext": "the dog"}
    assert_nemos(decode(model, context="the dog"), nemos_tokens(network, **options))
    assert model.vocabulary.decode(model.tokenize("über")) == "über"
    with pytest.raises(InputError, match="no language 'fr'; it has de en"):
        model.language_code("fr")


@pytest.mark.parametrize(
    ("family", "seconds"), [("citrinet", 0.08), ("quartznet", 0.02), ("conformer_ctc", 0.04)]
)
def test_a_frames_length_follows_the_encoders_strides(loaded, family, seconds):
    assert loaded(family).frame_seconds == pytest.approx(seconds)


@pytest.mark.parametrize("family", ["citrinet", "tdt", "streaming", "canary_flash"])
def test_half_precision_decodes(loaded, family):
    ours = decode(loaded(family, dtype="bfloat16"), Beam())
    assert all(best.score < 0 for [best] in ours) and any(best.text for [best] in ours)


@pytest.mark.parametrize("head", [None, "ctc"])
@pytest.mark.parametrize(("chunk_ms", "lookahead"), [(None, 5), (80, 0), (320, 1), (1440, 5)])
def test_a_cache_aware_encoder_in_chunks_matches_its_one_pass(loaded, head, chunk_ms, lookahead):
    one_pass = loaded("streaming", head=head, lookahead=lookahead)
    tiny.assert_chunks_match_one_pass(loaded("streaming", head=head), one_pass, chunk_ms)


def test_a_cache_aware_stream_is_the_offline_transcript_and_leaves_that_as_it_was(loaded):
    recognizer, samples = Recognizer(loaded("streaming"), guard=None), tiny.noise(2.6)
    streamed = whole(play(recognizer, samples, [3000], endpointing=False, settle_ms=None))
    assert whole(play(recognizer, samples, chunk_ms=80)).tokens != streamed.tokens
    tiny.assert_same([[streamed]], [recognizer.transcribe(samples).nbest])


@pytest.mark.parametrize("family", ["citrinet", "tdt"])
def test_an_offline_encoder_streams_through_the_buffer(loaded, family):
    model = loaded(family)
    assert model.cached_encoder is None
    assert whole(play(Recognizer(model, guard=None), tiny.noise(2.6), chunk_ms=400)).text


def test_a_model_of_telephone_audio_hears_it_at_its_own_rate(unpacked):
    folder = edit_config(
        unpacked("citrinet"), lambda config: config["preprocessor"].update(sample_rate=8000)
    )
    weights = torch.load(folder / "model_weights.ckpt")
    weights["preprocessor.featurizer.window"] = torch.hann_window(200, periodic=False)
    torch.save(weights, folder / "model_weights.ckpt")
    model = load_model(folder, device="cpu")
    assert model.frame_seconds == 0.08
    assert model.encode([torch.from_numpy(tiny.noise(1.6))]).lengths.tolist() == [20]


def test_a_checkpoint_loads_the_same_however_it_is_stored(loaded, saved, unpacked, tmp_path):
    folder, expected = unpacked("citrinet"), decode(loaded("citrinet"))
    zipped = tiny_nemo.pack(folder, tmp_path / "my model, é=1.NEMO", "w:gz")
    for path in folder, zipped, saved("citrinet").parent:
        assert decode(load_model(path, device="cpu")) == expected

    # As old NeMo wrote it, from a user's subclass: the paths are those of another machine.
    next(folder.glob("*_tokenizer.model")).rename(folder / "tokenizer.model")
    old = {"tokenizer": {"dir": "/gone", "type": "bpe"}, "target": "mine.Tuned"}
    old["train_ds"] = {"manifest_filepath": "/gone/train.json"}
    assert (
        decode(load_model(edit_config(folder, lambda config: config.update(old)), device="cpu"))
        == expected
    )


def test_a_config_that_was_edited_by_hand_reads_as_in_nemo(loaded, unpacked):
    file = edit_config(unpacked("tdt"), lambda config: None) / "model_config.yaml"
    text = file.read_text().replace("dither: 1.0e-05", "dither: 1e-5")
    file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    model = load_model(file.parent, device="cpu")
    assert "1e-5" in text and model.network.preprocessor.featurizer.dither == 1e-5
    assert decode(model) == decode(loaded("tdt"))


def test_a_model_that_was_tuned_with_adapters_gives_nemos_tokens(unpacked, tmp_path):
    def adaptable(config):
        config["encoder"]["_target_"] = (
            "nemo.collections.asr.modules.conformer_encoder.ConformerEncoderAdapter"
        )

    path = tiny_nemo.pack(edit_config(unpacked("rnnt"), adaptable), tmp_path / "tuned.nemo")
    network = tiny_nemo.restore(path)
    before = nemos_tokens(network)
    adapter = {"_target_": "nemo.collections.common.parts.adapter_modules.LinearAdapter", "dim": 8}
    with nemo_checkpoint.quiet_nemo(), torch.no_grad(), torch.random.fork_rng(devices=[]):
        from omegaconf import OmegaConf

        torch.manual_seed(0)
        for part, size in {"encoder": 32, "decoder": 16, "joint": 16}.items():
            network.add_adapter(
                f"{part}:{part}", OmegaConf.create({**adapter, "in_features": size})
            )
        for name, weights in network.named_parameters():
            if "adapter_layer" in name and weights.dim() > 1:
                weights.normal_(std=0.15)
        network.save_to(str(path))
    assert nemos_tokens(network.eval()) != before
    assert_nemos(decode(load_model(path, device="cpu")), nemos_tokens(network))


def test_a_stray_vocab_txt_changes_nothing(loaded, unpacked):
    folder, expected = unpacked("citrinet"), decode(loaded("citrinet"))
    [vocab_file] = folder.glob("*vocab.txt")
    (folder / "vocab.txt").write_text("salad\n" * 40)
    vocab_file.write_bytes(b"\xff\xfe")
    assert decode(load_model(folder, device="cpu")) == expected
    vocab_file.unlink()
    assert decode(load_model(folder, device="cpu")) == expected


@pytest.mark.parametrize("family", ["citrinet", "quartznet", "canary_v2", "canary_flash"])
def test_text_round_trips_and_shifted_ids_do_not(loaded, family):
    model, text = loaded(family), tiny_nemo.TEXT[1]
    tokens, size = model.tokenize(text), len(model.vocabulary)
    assert model.vocabulary.decode(tokens) == text
    assert all(
        model.vocabulary.decode((token + shift) % size for token in tokens) != text
        for shift in (1, -1)
    )


@pytest.mark.parametrize(
    ("family", "pieces", "outputs"), [("citrinet", 39, 40), ("tdt", 44, 40), ("canary_v2", 41, 56)]
)
def test_a_wrong_piece_count_names_both_numbers_and_the_file(unpacked, family, pieces, outputs):
    [file] = unpacked(family).glob("*_tokenizer.model")
    file.write_bytes(tiny_nemo.train_pieces(pieces))
    with pytest.raises(InputError, match=f"{file.name} has {pieces} pieces, .* on {outputs}; pack"):
        load_model(file.parent)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.8])
def test_an_archive_that_is_cut_short_is_explained(unpacked, tmp_path, mode, share):
    path = tiny_nemo.pack(unpacked("citrinet"), tmp_path / "cut.nemo", mode)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="cut.nemo .*; download, copy or save it again"):
        load_model(path)


def test_one_wrong_bit_in_the_weights_is_found(saved, tmp_path):
    with tarfile.open(saved("citrinet")) as archive:
        [weights] = [entry for entry in archive if entry.name.endswith(".ckpt")]
    tensor = torch.load(tiny_nemo.unpack(saved("citrinet"), tmp_path) / "model_weights.ckpt")
    content = bytearray(saved("citrinet").read_bytes())
    content[content.index(tensor["decoder.decoder_layers.0.bias"].numpy().tobytes()) + 9] ^= 1
    (tmp_path / "flipped.nemo").write_bytes(content)
    with pytest.raises(InputError, match=f"flipped.nemo: {weights.name[2:]} is damaged .*checksum"):
        load_model(tmp_path / "flipped.nemo")


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("*.yaml", None, "has no model_config.yaml"),
        ("*.yaml", b"encoder: [\n", "model_config.yaml is not valid YAML.* line 2"),
        ("*.yaml", b"", "names no preprocessor and encoder"),
        ("*.ckpt", None, "has no model_weights.ckpt"),
        ("*.ckpt", b"", "model_weights.ckpt is damaged"),
        ("*.ckpt", b"version 1 of a pointer", "model_weights.ckpt is damaged"),
        ("*.model", None, "has no .*tokenizer.model"),
        ("*.model", b"salad", "tokenizer.model is damaged"),
        ("*.model", b"", "tokenizer.model is damaged"),
    ],
)
def test_a_missing_or_damaged_file_is_named(unpacked, tmp_path, pattern, content, message):
    [file] = unpacked("citrinet").glob(pattern)
    file.unlink() if content is None else file.write_bytes(content)
    for path in file.parent, tiny_nemo.pack(file.parent, tmp_path / "packed.nemo"):
        with pytest.raises(InputError, match=f"{path.name}.*{message}"):
            load_model(path)


def test_pickled_code_is_never_run(unpacked, tmp_path, monkeypatch):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    folder = unpacked("citrinet")
    (folder / "model_weights.ckpt").write_bytes(pickle.dumps(Touch(), protocol=2))
    with pytest.raises(InputError, match="pickled objects besides tensors, which are never run"):
        load_model(folder)
    assert not (tmp_path / "ran").exists()


def test_what_a_checkpoint_lacks_is_refused(saved, unpacked, checkpoints):
    with pytest.raises(InputError, match="model.head of .* must be one of ctc, not 'transducer'"):
        load_model(saved("citrinet"), head="transducer")
    with pytest.raises(InputError, match="model.head is for NeMo's hybrids"):
        load_model(checkpoints["parakeet_tdt"], head="ctc")
    with pytest.raises(InputError, match="model.lookahead needs a cache-aware encoder"):
        load_model(saved("tdt"), lookahead=1)
    speakers = {"target": "EncDecSpeakerLabelModel", "decoder": {"_target_": "a.SpeakerDecoder"}}
    with pytest.raises(InputError, match="is a EncDecSpeakerLabelModel; of NeMo's models"):
        load_model(edit_config(unpacked("citrinet"), lambda config: config.update(speakers)))


def test_without_the_extra_the_message_says_what_to_install(saved, monkeypatch):
    monkeypatch.setattr(nemo_checkpoint, "find_spec", lambda name: None)
    for name in saved("citrinet"), "stt_en_citrinet_256":
        with pytest.raises(InputError, match=r"needs the nemo extra.*pip install '.\[nemo\]'"):
            load_model(name)


def test_a_pretrained_name_finds_its_nemo_file(loaded, saved, tmp_path, monkeypatch):
    def no_such_file(*_, **options):
        raise OSError("it has no config.json")

    snapshot = tmp_path / "a1b2c3"
    snapshot.mkdir()
    monkeypatch.setattr(registry, "cached_file", no_such_file)
    monkeypatch.setattr(registry, "find_adapter_config_file", lambda *_, **__: None)
    monkeypatch.setattr(nemo_checkpoint, "snapshot_download", lambda *_, **__: str(snapshot))
    with pytest.raises(InputError, match="'someone/tuned'.*it has no config.json"):
        load_model("someone/tuned")
    shutil.copy(saved("citrinet"), snapshot / "last.nemo")
    model = load_model("someone/tuned", device="cpu")
    assert model.checkpoint.revision == "a1b2c3" and decode(model) == decode(loaded("citrinet"))

    fetched = []
    monkeypatch.setattr(
        "nemo.core.classes.common.maybe_download_from_cloud",
        lambda filename, **_: fetched.append(filename) or str(saved("citrinet")),
    )
    assert decode(load_model("stt_en_citrinet_256", device="cpu")) == decode(model)
    assert fetched == ["stt_en_citrinet_256.nemo"]


def test_a_sweep_crosses_a_hybrids_heads_and_nemo_prints_nothing(cli, saved, manifest, tmp_path):
    model = ("model=nemo", f"model.checkpoint={saved('streaming')}", "guard=none")
    sweep = ("model.head=transducer,ctc", "stream.chunk_ms=null,160")
    cli("run", "-m", *model, *sweep, f"data.path={manifest}", "output_dir=out")
    runs = [asrdecode.load_run(tmp_path / "out" / str(number)) for number in range(4)]
    assert len({json.dumps([row["pred_text"] for row in run.rows()]) for run in runs}) == 4
    assert "nemo_toolkit" in runs[0].provenance["versions"]
    printed = cli("transcribe", tmp_path / "clip0.wav", *model)
    assert printed.out == next(runs[0].rows())["pred_text"] + "\n" and "NeMo" not in printed.err


def test_gzips_checksum_is_checked(unpacked, tmp_path):
    path = tiny_nemo.pack(unpacked("citrinet"), tmp_path / "zipped.nemo", "w:gz")
    content = bytearray(path.read_bytes())
    content[-8] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="zipped.nemo .* damaged"):
        load_model(path)


@pytest.mark.parametrize("strategy", ["malsd_batch", "maes"])
def test_the_lm_of_nemos_own_search_is_not_needed(unpacked, strategy):
    folder = unpacked("rnnt")
    expected = decode(load_model(folder, device="cpu"))
    beam = {"beam_size": 2, "ngram_lm_model": "absent.arpa", "ngram_lm_alpha": 0.3}
    edit_config(folder, lambda config: config["decoding"].update(strategy=strategy, beam=beam))
    assert decode(load_model(folder, device="cpu")) == expected


def test_an_aggregate_tokenizer_is_told_the_language_and_takes_its_own_lm(saved, loaded, tmp_path):
    model, theirs = loaded("canary_flash"), tiny_nemo.restore(saved("canary_flash")).tokenizer
    for language in "en", "de":
        assert model.tokenize("die tree", language) == theirs.text_to_ids("die tree", language)
    assert model.tokenize("über die brücke") == theirs.text_to_ids("über die brücke", "de")
    lines = [(line, "en") for line in tiny_nemo.TEXT] + [("über die brücke gehen wir", "de")]
    coded = ([chr(token + 100) for token in theirs.text_to_ids(*line)] for line in lines)
    write_arpa(estimate(coded, 3), tmp_path / "nemo.arpa")
    scorers = {"lm": asrdecode.NgramLM(tmp_path / "nemo.arpa")}
    assert all(best.parts["lm"] for [best] in decode(model, scorers=scorers))


def test_a_hybrids_own_ctc_head_joins_the_search_and_its_encoder_runs_once(loaded):
    hybrid, calls, beam = loaded("hybrid"), [], asrdecode.Beam(speech_bonus=0)
    hook = hybrid.encoder.register_forward_hook(lambda *_: calls.append(1))
    own = decode(hybrid, beam, scorers={"joint": asrdecode.JointCtc(doubt=0)})
    hook.remove()
    apart = asrdecode.JointCtc(loaded("hybrid", head="ctc"), doubt=0)
    tiny.assert_same(own, decode(hybrid, beam, scorers={"joint": apart}))
    assert len(calls) == 1 and all(best.parts["joint"] < 0 for [best] in own)
