"""Embeddings against transformers: on small random models of each family, and on a real one."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers as hf

from featurestore.errors import FeatureStoreError
from featurestore.transforms.embedding import Embedding
from featurestore.transforms.pipeline import collected
from models.runs.prediction import predict
from tests.runs.conftest import lab, original  # noqa: F401

RATE = 16_000
SOUND = np.random.default_rng(0).normal(0, 0.1, 31 * RATE + 77).astype(np.float32)
SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "conv_dim": [8] * 7,
    "num_conv_pos_embeddings": 4,
}


def saved(folder, family="Wav2Vec2", seed=0, **settings):
    torch.manual_seed(seed)
    config = getattr(hf, f"{family}Config")(**SMALL, **settings)
    model = getattr(hf, f"{family}ForCTC")(config).eval()
    model.save_pretrained(folder)
    hf.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return model.base_model


def embedded(samples, model, layers, blocks=1, device="cpu", **settings):
    features = [Embedding(model=str(model), layer=layer, **settings) for layer in layers]
    return collected(features, np.array_split(samples, blocks), len(samples), RATE, device=device)


@torch.no_grad()
def states(model, extractor, samples):
    inputs = extractor(samples, sampling_rate=RATE, return_tensors="pt")
    return [each[0] for each in model(**inputs, output_hidden_states=True).hidden_states]


@pytest.mark.parametrize("family", ["Wav2Vec2", "Hubert", "WavLM"])
@pytest.mark.parametrize("stable", [False, True])
def test_each_layer_equals_transformers_on_the_same_clip(tmp_path, family, stable, device):
    model, clip = saved(tmp_path, family, do_stable_layer_norm=stable), SOUND[:9999]
    for layer, theirs in enumerate(states(model, hf.Wav2Vec2FeatureExtractor(), clip)):
        (ours,) = embedded(clip, tmp_path, [layer], device=device)
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_a_long_recording_is_encoded_in_stretches_of_30_s_however_it_arrives(tmp_path):
    model, stretches = saved(tmp_path), (SOUND[:480_080], SOUND[480_000:])
    theirs = [states(model, hf.Wav2Vec2FeatureExtractor(), each)[2] for each in stretches]
    whole, split = (embedded(SOUND, tmp_path, [1, 2], blocks)[1] for blocks in (1, 13))
    np.testing.assert_allclose(whole, np.concatenate(theirs), atol=1e-4)
    np.testing.assert_array_equal(whole, split)


def test_whisper_from_the_hub_equals_transformers_and_can_be_freed_of_gain():
    name = "openai/whisper-tiny"
    try:
        model = hf.WhisperModel.from_pretrained(name).encoder
    except OSError:
        pytest.skip("the hub cannot be reached")
    theirs = states(model, hf.WhisperFeatureExtractor.from_pretrained(name), SOUND[:480_000])
    for layers, expected in ([None], [2]), ([0, 4], [0, 4]):
        for ours, layer in zip(embedded(SOUND, name, layers), expected, strict=True):
            assert ours.shape == (1550, 384)
            np.testing.assert_allclose(ours[:1500], theirs[layer], atol=1e-3)
    for length, frames in (399, 0), (400, 1), (480_170, 1501):
        assert len(embedded(SOUND[:length], name, [0])[0]) == frames
    quiet, loud = (embedded(SOUND[:RATE] * gain, name, [2], level=True)[0] for gain in (0.25, 4))
    np.testing.assert_allclose(quiet, loud, atol=1e-4)


def test_the_key_is_the_weights_and_only_computing_needs_them(lab):  # noqa: F811
    def store(model="encoder", **settings):
        defined = {"e": {"kind": "embedding", "model": model, **settings}}
        return lab.store(defined=defined, features=["e", "spec"])

    saved(lab.folder / "encoder")
    shutil.copytree(lab.folder / "encoder", lab.folder / "copy")
    assert [each.build().computed for each in (store("copy", layer=1), store())] == [48, 0]
    shutil.rmtree(lab.folder / "encoder")
    assert store().build().computed == 0
    assert store().read("pups", "e", "000-0.wav").shape == (99, 16)
    assert store().contents()[0].width == 16
    defined = {"e": {"kind": "embedding", "model": "encoder"}}
    run = lab.train(defined=defined, features=["e", "spec"], report=True)
    assert run.metrics["test"]["subject"]["uar"] == 1

    audio = [lab.folder / "recordings/020-0.wav"]
    saved(lab.folder / "encoder", seed=1)
    with pytest.raises(FeatureStoreError, match="encoder has other weights here"):
        predict(run.folder, audio)
    assert store().build().computed == 48
    shutil.copytree(lab.folder / "copy", lab.folder / "encoder", dirs_exist_ok=True)
    assert list(predict(run.folder, audio).recordings["predicted"]) == ["ASD"]


def test_a_model_that_does_not_fit_is_refused_and_its_code_is_never_run(tmp_path):
    saved(tmp_path)
    with pytest.raises(FeatureStoreError, match="has no layer 4. Use 0 to 3"):
        embedded(SOUND, tmp_path, [4])
    with pytest.raises(FeatureStoreError, match="is no folder here with a config.json"):
        embedded(SOUND, tmp_path / "absent", [1])
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "theirs.py").write_text("raise SystemExit('the code of a model was run')")
    config["auto_map"] = {"AutoModel": "theirs.Model", "AutoConfig": "theirs.Config"}
    for change, message in [
        ({"num_hidden_layers": 5}, "has no weights for encoder.layers.3"),
        ({"model_type": "bert"}, "of type bert. Use one of these: whisper"),
    ]:
        (tmp_path / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(FeatureStoreError, match=message):
            embedded(SOUND[:999], tmp_path, [4])


def test_an_embedding_cannot_leave_out_what_its_encoder_has_heard(lab):  # noqa: F811
    saved(lab.folder / "encoder")
    rows = (f"{path},0,1,CHI" for path in lab.sheet["path"])
    (lab.folder / "marks.csv").write_text("\n".join(["file,start,end,tier", *rows]))
    pups = lab.store().catalog.dataset("pups").model_dump(mode="json", exclude_unset=True)
    with pytest.raises(FeatureStoreError, match="what within or outside leaves out"):
        lab.train(
            datasets={"pups": pups | {"annotations": "marks.csv"}},
            defined={"e": {"kind": "embedding", "model": "encoder"}},
            features=["e"],
            segment={"length": 0.5, "within": {"tier": "CHI"}},
        )
