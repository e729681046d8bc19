"""Models, languages, devices and engines, without Prefect."""

import os
import random
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from tests import toy_translators as toys
from tests.support import read_jsonl, sample_file
from tokenkiln.base.errors import DataError, RecipeError, TransientError
from tokenkiln.models import devices
from tokenkiln.translation.languages import choose
from tokenkiln.translation.pieces import load_vocabulary
from tokenkiln.translation.runtimes import Search, batches, load_engine
from tokenkiln.translation.settings import TranslatorSettings
from tokenkiln.translation.setup import resolve
from tokenkiln.translation.translator import load_translator

T5 = "google-t5/t5-small"
ENGINES = ["ctranslate2", "transformers"]
SENTENCES = sorted({toys.sentence(random.Random(seed)) for seed in range(30)})


@pytest.fixture(scope="session")
def nllb(tmp_path_factory):
    return toys.shared_nllb(tmp_path_factory)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("workspace")
    return lambda model, target, device="cpu", **more: load_translator(
        model=model, target_language=target, device=device, workspace=workspace, **more
    )


def texts(translator, sources):
    return [translation.text for translation in translator.translate(sources)]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("beams", [1, 3])
def test_the_target_tag_decides_the_language(load, nllb, engine, beams):
    for given, language in {"sk": "slk_Latn", "deu_Latn": "deu_Latn"}.items():
        expected = [toys.reference(text, language) for text in SENTENCES]
        assert texts(load(nllb, given, engine=engine, beams=beams), SENTENCES) == expected


@pytest.mark.parametrize("engine", ENGINES)
def test_a_chinese_character_that_the_model_lacks_is_flagged(load, nllb, tmp_path, engine):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(nllb)
    model = AutoModelForSeq2SeqLM.from_pretrained(nllb)
    table, stop = model.get_input_embeddings().weight.data, tokenizer.convert_tokens_to_ids(".")
    table[tokenizer.unk_token_id] = 1.01 * table[stop]  # so it says <unk> for every full stop
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)
    [translation] = load(tmp_path, "zh", engine=engine).translate(["red cat runs."])
    assert translation.flags == (("unknown_token", "red cat runs."),)


@pytest.mark.skipif(not devices.visible_gpus(), reason="no GPU")
def test_a_gpu_translates_in_half_precision(load, nllb):
    translator = load(nllb, "sk", device="cuda")
    assert translator.engine.setup.precision == "float16"
    assert texts(translator, SENTENCES) == [toys.reference(text, "slk_Latn") for text in SENTENCES]


@pytest.mark.parametrize("family", ["M2M100", "Marian", "Marian with tags"])
def test_both_engines_agree_with_transformers_own_way(load, tmp_path, family):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    folder, text, tag, forced = tmp_path / "model", "red cat runs here.", "", {}
    if family == "M2M100":
        tokenizer = AutoTokenizer.from_pretrained(toys.untrained_m2m100(folder), src_lang="en")
        forced = {"forced_bos_token_id": tokenizer.get_lang_id("de")}
    else:
        tag = ">>deu<<" if "tags" in family else ""
        toys.untrained_marian(folder, [">>fra<<", tag] if tag else [])
        tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = AutoModelForSeq2SeqLM.from_pretrained(folder).generate(
        **tokenizer(tag + text, return_tensors="pt"),
        max_new_tokens=8,
        suppress_tokens=[tokenizer.unk_token_id, tokenizer.pad_token_id],
        **forced,
    )
    expected = tokenizer.convert_ids_to_tokens(ids[0])[1 + len(forced) : -1]
    for engine in ENGINES:
        translator = load(folder, "deu_Latn", engine=engine, precision="float32")
        source = load_vocabulary(folder, "").encode(text)
        [output] = translator.engine.translate([source], Search(1))
        assert len(expected) > 3 and output[: len(expected)] == expected, engine


@pytest.mark.parametrize(
    ("given", "expected"),
    {
        "sk": "slk_Latn",
        "slk": "slk_Latn",
        "slk_latn": "slk_Latn",
        "ger": "deu_Latn",
        "no": "nob_Latn",
        "zh": "zho_Hans",
        "zh-TW": "zho_Hant",
        "pt-BR": "por_Latn",
        "ar": "arb_Arab",
        "fa": "pes_Arab",
        "sw": "swh_Latn",
        "ko": "kor_Hang",
        "tl": "tgl_Latn",
        "ak": "aka_Latn",
        "tw": "twi_Latn",
    }.items(),
)
def test_iso_codes_find_nllbs(nllb, workspace, given, expected):
    settings = TranslatorSettings(model=nllb, target_language=given)
    assert resolve(settings, "cpu", workspace).direction.target == expected


def test_every_language_of_m2m100_finds_its_nllb_code():
    from transformers.models.m2m_100 import tokenization_m2m_100 as m2m100
    from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

    codes = sorted(set(m2m100.FAIRSEQ_LANGUAGE_CODES["m2m100"]) - {"br", "fy"})  # NLLB lacks them
    found = [choose(code, FAIRSEQ_LANGUAGE_CODES, "", "") for code in codes]
    assert [choose(code, codes, "", "") for code in found] == codes


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"target_language": "slk_Ltn"}, "Did you mean 'slk_Latn'"),
        ({"target_language": "slovak"}, "slk_Latn"),
        ({"target_language": "cz"}, "Did you mean 'ces_Latn'"),
        ({"target_language": "srp_Latn"}, "Did you mean 'srp_Cyrl'"),
        ({"target_language": "??"}, "Give one of its 202 codes"),
        ({"target_language": "eng"}, "both eng_Latn"),
        ({"target_language": "sk", "precision": "float16"}, "Choose from: int8, float32"),
        ({"target_language": "sk", "model": "/no/such/model"}, "not a folder or a hub name"),
    ],
)
def test_a_wrong_setting_is_refused_with_advice(nllb, workspace, settings, advice):
    with pytest.raises(RecipeError, match=advice):
        resolve(TranslatorSettings(**{"model": nllb} | settings), "cpu", workspace)


@pytest.mark.parametrize("engine", ENGINES)
def test_damaged_weights_are_named(load, tmp_path, engine):
    folder = toys.untrained_marian(tmp_path / "model")
    os.truncate(folder / "model.safetensors", 1000)
    with pytest.raises(DataError, match="damaged"):
        load(folder, "de", engine=engine)


def driver_with(gpus):
    def count(result):
        result.contents.value = gpus
        return 0

    driver = SimpleNamespace(cuInit=lambda _: 0 if gpus else 100, cuDeviceGetCount=count)
    return patch.object(devices.ctypes, "CDLL", return_value=driver)


def test_a_gpu_that_cannot_serve_is_explained(load, nllb):
    translator = load(nllb, "sk")
    setup = translator.engine.setup
    with (
        patch("torch.cuda.is_available", return_value=False),
        pytest.raises(RecipeError, match="fits the NVIDIA driver"),
    ):
        load_engine(replace(setup, engine="transformers", device_kind="cuda"))
    with (
        patch("ctranslate2.Translator", side_effect=RuntimeError("CUDA: out of memory")),
        pytest.raises(TransientError, match="too little memory to load"),
    ):
        load_engine(setup)
    missing = RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")
    with (
        patch.object(translator.engine, "generate", side_effect=missing),
        pytest.raises(RecipeError, match="change `engine`"),
    ):
        translator.translate(SENTENCES)


def test_gpus_are_counted_within_the_users_own_choice(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-abc")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(devices, "version", lambda _: "2.13.0")
    with driver_with(2):
        assert [device.gpu for device in devices.find_devices("auto")] == ["5", "GPU-abc"]
        with pytest.raises(RecipeError, match=r"cuda:2.*2 visible"):
            devices.find_devices(["cuda:2"])
        devices.find_devices(["cuda:1"])[0].pin(1)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "GPU-abc"
    with driver_with(0):
        assert devices.find_devices("auto") == [devices.Device("cpu")]


def test_batches_are_sorted_by_length_and_within_the_budget():
    assert list(batches([3, 20, 4, 5, 3], budget=10)) == [[1], [3, 2], [0, 4]]
    assert list(map(len, batches([1] * 32, budget=16, taper=True))) == [16, 8, 4, 2, 2]


def test_out_of_memory_halves_the_batch(load, nllb):
    translator = load(nllb, "sk")
    generate, most = translator.engine.generate, 3

    def cramped(inputs, *rest):
        if len(inputs) > most:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return generate(inputs, *rest)

    translator.engine.generate = cramped
    assert texts(translator, SENTENCES) == [toys.reference(text, "slk_Latn") for text in SENTENCES]
    assert translator.engine.runner.halvings > 0
    most = 0
    with pytest.raises(TransientError, match="too little memory"):
        translator.translate(SENTENCES)


def test_a_converted_model_needs_neither_prefect_nor_torch(load, nllb):
    workspace = load(nllb, "sk").engine.setup.converted.path.parents[2]
    script = (
        "import sys; from tokenkiln.translation.translator import load_translator\n"
        "t = load_translator(model=sys.argv[1], workspace=sys.argv[2], target_language='sk',"
        " device='cpu')\n"
        "print(t.translate(['red cat runs.'])[0].text, {'prefect', 'torch'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, nllb, workspace], text=True)
    assert printed == "cerveny macka bezi. set()\n"


@pytest.mark.parametrize("engine", ENGINES)
def test_t5_translates_every_sentence_and_keeps_the_rest(load, engine):
    kept = ["\n\n1. ", "`len(x)`", "https://example.org/a?lang=en", "\n```py\nx = 'the cat'\n```\n"]
    plain, marked = texts(
        load(T5, "de", engine=engine),
        [
            "The lake is cold. The sauna is hot. We swim at 6.",
            "Good morning 🔥{}Use {} to count the items, as {} explains.{}".format(*kept),
        ],
    )
    assert plain.count(".") == 3 and all(word in plain for word in ("kalt", "heiß", "6"))
    assert all(each in marked for each in [*kept, "🔥", "Morgen", "zählen"])


@pytest.mark.slow
def test_t5_reaches_the_quality_of_sentence_by_sentence_translation(load):
    import sacrebleu

    rows = read_jsonl(sample_file("translation/ntrex-en-de.jsonl"))
    output = texts(load(T5, "de"), [row["prompt"] for row in rows])
    assert sacrebleu.corpus_chrf(output, [[row["reference"] for row in rows]]).score >= 55
