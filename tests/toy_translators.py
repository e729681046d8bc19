"""Tiny real translation models: an NLLB that is trained here, and untrained M2M100 and Marian."""

import io
import json
import random

from tests.support import shared_folder
from tokenkiln.store.locks import locked

ENGLISH = "red blue green cat dog bird runs sleeps sings here".split()  # noqa: SIM905
LEXICONS = {
    "deu_Latn": "rot blau grun katze hund vogel rennt schlaft singt hier".split(),  # noqa: SIM905
    "slk_Latn": "cerveny modry zeleny macka pes vtak bezi spi spieva tu".split(),  # noqa: SIM905
}
_SIZE = {
    "d_model": 48,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 96,
    "decoder_ffn_dim": 96,
    "max_position_embeddings": 128,
    "dropout": 0.0,
    "attention_dropout": 0.0,
    "encoder_layerdrop": 0.0,
    "decoder_layerdrop": 0.0,
}


def sentence(rng):
    """A colour, an animal and what it does, perhaps `here`."""
    words = [rng.choice(ENGLISH[start : start + 3]) for start in (0, 3, 6)]
    return " ".join(words + ["here"] * rng.randint(0, 1)) + "."


def reference(text, language):
    for english, word in zip(ENGLISH, LEXICONS[language], strict=True):
        text = text.replace(english, word)
    return text


def _train_pieces(path):
    import sentencepiece

    rng, model = random.Random(0), io.BytesIO()
    english = [sentence(rng) for _ in range(100)]
    texts = english + [reference(text, language) for text in english for language in LEXICONS]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        model_type="bpe",
        vocab_size=200,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_file=str(path))
    return [processor.id_to_piece(number) for number in range(3, processor.get_piece_size())]


def shared_nllb(tmp_path_factory):
    """Trained once for a test session, however many processes that has."""
    folder = shared_folder(tmp_path_factory) / "toy-nllb"
    with locked(folder.with_suffix(".lock")):
        if not (folder / "model.safetensors").exists():
            folder.mkdir(exist_ok=True)
            train_nllb(folder)
    return folder


def train_nllb(folder, steps=240):
    """Both languages have the same sources, so only the target tag can tell them apart."""
    import torch
    from transformers import M2M100Config, M2M100ForConditionalGeneration, NllbTokenizer
    from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

    _train_pieces(folder / "sentencepiece.bpe.model")
    tokenizer = NllbTokenizer.from_pretrained(folder, extra_special_tokens=FAIRSEQ_LANGUAGE_CODES)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    config = M2M100Config(vocab_size=len(tokenizer), init_std=0.1, **_SIZE)
    model = M2M100ForConditionalGeneration(config)
    optimizer, rng = torch.optim.AdamW(model.parameters(), lr=4e-3), random.Random(0)
    for step in range(steps):
        tokenizer.tgt_lang = language = sorted(LEXICONS)[step % 2]
        texts = [sentence(rng) for _ in range(24)]
        targets = [reference(text, language) for text in texts]
        batch = tokenizer(texts, text_target=targets, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    return folder


def untrained_m2m100(folder):
    import torch
    from transformers import M2M100Config, M2M100ForConditionalGeneration, M2M100Tokenizer

    folder.mkdir()
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *_train_pieces(folder / "sentencepiece.bpe.model")]
    (folder / "vocab.json").write_text(json.dumps({piece: n for n, piece in enumerate(pieces)}))
    files = (str(folder / name) for name in ("vocab.json", "sentencepiece.bpe.model"))
    M2M100Tokenizer(*files).save_pretrained(folder)
    torch.manual_seed(0)
    config = M2M100Config(vocab_size=len(pieces) + 100 + 8, init_std=0.3, **_SIZE)
    M2M100ForConditionalGeneration(config).save_pretrained(folder)
    return folder


def untrained_marian(folder, tags=()):
    import torch
    from transformers import MarianConfig, MarianMTModel, MarianTokenizer

    folder.mkdir()
    pieces = ["</s>", "<unk>", *tags, *_train_pieces(folder / "source.spm"), "<pad>"]
    _train_pieces(folder / "target.spm")
    (folder / "vocab.json").write_text(json.dumps({piece: n for n, piece in enumerate(pieces)}))
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    languages = {"source_lang": "en", "target_lang": "mul" if tags else "de"}
    MarianTokenizer(*files, **languages).save_pretrained(folder)
    torch.manual_seed(0)
    pad = len(pieces) - 1
    ids = {"pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": 0}
    config = MarianConfig(vocab_size=len(pieces), init_std=0.3, **ids, **_SIZE)
    MarianMTModel(config).save_pretrained(folder)
    return folder
