"""`redact`: its `precision` on real code, manuals and maths, and its `recall` on planted values.

A hit is right if it is a value of its kind, be that an example; a message's id is no address.
The hits with the least hashes are model-labelled, in redact_labels.json, which holds no text. One
without a label counts as wrong: `unlabelled` prints those. The patterns were not tuned on the sets
that are marked as held out.
"""

import bz2
import html
import json
import os
import random
import re
import string
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

import phonenumbers
from stdnum import iban, luhn

from benchmarks.harness import HERE, WORK, print_table
from benchmarks.make_corpus import members
from benchmarks.train_main_text import read_pages
from tokenkiln.records.columns import of_texts
from tokenkiln.steps.redact.kinds import KINDS
from tokenkiln.steps.redact.step import Redact

LABELS = HERE / "redact_labels.json"
LABELLED = 20
"""Of each kind's hits in each set."""
HTML = r"\.html$"
MAN = r"/man/.*\.gz$"
PACKAGES = {
    "Python's library": dict.fromkeys(
        ["libpython3.11-minimal", "libpython3.11-stdlib", "libpython3.11-testsuite"], r"\.py$"
    ),
    "code": {
        "golang-1.19-src": r"/src/(net|math|time|strconv|text|encoding)/.*\.go$",
        "python3-networkx": r"\.py$",
        "libruby3.1": r"\.rb$",
        "perl-modules-5.36": r"\.pm$",
        "python3-twisted": r"\.py$",
    },
    "manuals": {
        **dict.fromkeys(["postgresql-doc-15", "sqlite3-doc", "python-django-doc"], HTML),
        **dict.fromkeys(["nodejs-doc", "debian-reference-fr", "exim4-doc-html"], HTML),
        "debian-handbook": r"/(de-DE|ja-JP|ar-MA|ru-RU)/.*\.html$",
        "manpages-zh": r"zh_CN/.*\.gz$",
        "manpages-ja": MAN,
        "manpages-de": MAN,
        "perl-doc": r"\.pod$",
        "git-doc": r"\.txt$",
    },
    "maths": {
        **dict.fromkeys(["maxima-doc", "python-mpmath-doc", "octave-doc"], HTML),
        "gap-doc": r"\.txt$",
        **dict.fromkeys(["python3-sympy", "python3-scipy"], r"\.py$"),
        "pari-doc": r"\.tex",
    },
    "code, held out": {
        "python3-botocore": r"\.py$",
        "tcllib": r"\.tcl$",
        "emacs-el": r"/(net|mail|calc)/.*\.el",
    },
    "manuals, held out": {"postfix-doc": HTML, "manpages-fr": MAN, "bind9-doc": HTML},
    "maths, held out": {
        "python3-statsmodels": r"\.py$",
        "python-cvxopt-doc": HTML,
        "libgsl-dev": r"\.h$",
        "ceres-solver-doc": HTML,
    },
}


def main() -> None:
    precision()
    recall()


def text_sets() -> Iterator[tuple[str, list[str]]]:
    (WORK / "debs").mkdir(parents=True, exist_ok=True)
    for name, packages in PACKAGES.items():
        yield (
            name,
            [
                html.unescape(re.sub(r"<[^>]*>", "", text)) if pattern.endswith(HTML) else text
                for package, pattern in packages.items()
                for text in members(package, pattern, WORK / "debs")
            ],
        )
    if data := os.environ.get("TOKENKILN_TEST_DATA"):
        pages = [
            page["gold"] or "" for page in read_pages(Path(data, "web/pages-with-gold.jsonl.zst"))
        ]
        wiki = bz2.decompress(Path(data, "wiki/enwiki-shortened.xml.bz2").read_bytes()).decode()
        yield "web and wiki", [*pages, *html.unescape(wiki).split("</page>")]


def redacted(texts: list[str], replacement: str = "<{KIND}>") -> list[str]:
    return Redact(replacement=replacement).in_texts(of_texts(texts)).to_pylist()


def hits_in(texts: list[str]) -> dict[str, dict[str, str]]:
    """By kind and by hash: each different value that is replaced, amid its line."""
    hits = defaultdict(dict)
    for text, new in zip(texts, redacted(texts), strict=True):
        if text == new:
            continue
        left = set(new.split("\n"))
        changed = "\n".join(line for line in text.split("\n") if line not in left)
        for name, kind in KINDS.items():
            for part in [text] if name == "secret" else changed.split("\n"):
                for start, end in kind.spans(part):
                    key = sha256(part[start:end].encode()).hexdigest()[:10]
                    left, right = part[max(0, start - 45) : start], part[end : end + 25]
                    hits[name].setdefault(key, f"{left}⟦{part[start:end][:70]}⟧{right}")
            changed = "\n".join(kind.hidden("<>", line) for line in changed.split("\n"))
    return hits


def precision() -> None:
    right, rows = set(json.loads(LABELS.read_text())["right"].split()), []
    for name, texts in text_sets():
        hits, cells, estimate = hits_in(texts), [], 0.0
        for kind in KINDS:
            sample = sorted(hits[kind])[:LABELLED]
            good = sum(key in right for key in sample)
            cells.append(f"{good}/{len(sample)} of {len(hits[kind])}" if sample else "")
            estimate += good / max(len(sample), 1) * len(hits[kind])
        total = sum(map(len, hits.values()))
        size = sum(len(text.encode()) for text in texts) / 1e6
        rows.append([name, size, total, f"{estimate / total:.1%}" if total else "", *cells])
    header = ["Set", "MB", "Different values", "Precision", *KINDS]
    print_table("Precision: right/labelled of all hits", header, rows)


def unlabelled() -> None:
    known = set(" ".join(json.loads(LABELS.read_text()).values()).split())
    for name, texts in text_sets():
        for kind, hits in hits_in(texts).items():
            for key in sorted(set(sorted(hits)[:LABELLED]) - known):
                print(key, name, kind, repr(hits[key]), sep=" | ")


# A script's zero, its countries, and sentences. In the first, a word says what the value is.
SCRIPTS = {
    "Latin": ("0", "US GB DE FR FI BR ES IT NL CA AU MX PL SE TR ID VN NG ZA CH",
              ["Phone: {}", "You can use {} after six.", "({})", "| Ann | {} |", "**{}**"]),
    "Cyrillic": ("0", "RU UA", ["Тел.: {}", "Наши данные: {}, спасибо."]),
    "Greek": ("0", "GR", ["Τηλέφωνο: {}", "Επικοινωνήστε στο {} σήμερα."]),
    "Chinese": ("０", "CN TW", ["电话：{}", "请联系{}获取帮助。", "王先生（{}）負責此事。"]),
    "Japanese": ("０", "JP", ["電話番号は{}です。", "詳しくは{}までご連絡ください。"]),
    "Korean": ("0", "KR", ["전화 {}", "문의는 {}로 해 주세요."]),
    "Arabic": ("٠", "EG SA AE", ["هاتف: {}", "يرجى التواصل عبر {} في أي وقت."]),
    "Persian and Urdu": ("۰", "IR PK", ["تلفن: {}", "لطفا با {} تماس بگیرید."]),
    "Hebrew": ("0", "IL", ["טלפון: {}", "אפשר לפנות אל {} בכל עת."]),
    "Devanagari": ("०", "IN", ["फोन: {}", "कृपया {} पर संपर्क करें।"]),
    "Bengali": ("০", "BD", ["মোবাইল: {}", "অনুগ্রহ করে {} এ যোগাযোগ করুন।"]),
    "Thai": ("๐", "TH", ["โทร {}", "ติดต่อได้ที่{}ทุกวัน"]),
}  # fmt: skip
HELD_OUT_SCRIPTS = {
    "Latin": ("0", "US CA GB DE FR NL CZ MY CO GH",
              ["Telephone number: {}", "Write down {}!", "<td>{}</td>", "contact='{}'", "- {}"]),
    "Cyrillic": ("0", "RU UA BY", ["Мой телефон {}", "Связаться можно так: {}."]),
    "Chinese": ("０", "CN TW", ["手机号：{}", "我的是{}，谢谢。", "【{}】"]),
    "Pashto": ("۰", "AF", ["تلیفون: {}", "مهرباني وکړئ {} سره اړیکه ونیسئ."]),
    "Gujarati": ("૦", "IN", ["ફોન: {}", "વધુ માટે {} પર સંપર્ક કરો."]),
    "Khmer": ("០", "KH", ["ទូរស័ព្ទ៖ {}", "សូមទាក់ទង{}។"]),
}  # fmt: skip


def _digits(rng: random.Random, count: int) -> str:
    return "".join(rng.choices(string.digits, k=count))


def _phone(rng: random.Random, country: str) -> str:
    kind = rng.choice(
        [phonenumbers.PhoneNumberType.MOBILE, phonenumbers.PhoneNumberType.FIXED_LINE]
    )
    number = phonenumbers.example_number_for_type(country, kind)
    number.national_number = int(str(number.national_number)[:-4] + _digits(rng, 4))
    forms = phonenumbers.PhoneNumberFormat
    form = rng.choice([forms.NATIONAL, forms.NATIONAL, forms.INTERNATIONAL, forms.E164])
    return phonenumbers.format_number(number, form)


def _grouped(rng: random.Random, value: str, gaps: list[str]) -> str:
    return rng.choice(gaps).join(re.findall(".{1,4}", value))


def planted(rng: random.Random, kind: str, country: str) -> str:
    if kind == "phone":
        return _phone(rng, country)
    if kind == "email":
        name = rng.choice(["ann", "j.o'neil", "li_wei88", "päivi.k", "info+news", "иван"])
        host = rng.choice(["gmail", "mail.uni-x", "163", "bücher", "example"])
        suffix = rng.choice(["com", "org", "io", "co.uk", "dev", country.lower()])
        return f"{name}@{host}.{suffix}"
    if kind == "credit_card":
        start, length = rng.choice(
            [("4", 16), ("53", 16), ("2221", 16), ("37", 15), ("3528", 16), ("62", 19)]
        )
        number = start + _digits(rng, length - len(start) - 1)
        number += luhn.calc_check_digit(number)
        return number if length == 15 else _grouped(rng, number, ["", " ", "-"])
    if kind == "iban":
        start, length = rng.choice(
            [("DE00", 18), ("FI00", 14), ("GB00WEST", 14), ("SA00", 20), ("NO00", 11)]
        )
        number = start + _digits(rng, length)
        return _grouped(rng, number[:2] + iban.calc_check_digits(number) + number[4:], ["", " "])
    if kind == "ssn":
        return f"{rng.randint(1, 665):03}-{rng.randint(1, 99):02}-{rng.randint(1, 9999):04}"
    if kind == "ip" and rng.random() < 0.2:
        return f"2a02:{rng.getrandbits(16):x}:{rng.getrandbits(12):x}::{rng.getrandbits(16):x}"
    if kind == "ip":
        return ".".join(
            map(str, [rng.choice([*range(1, 127), *range(128, 224)]), *rng.randbytes(3)])
        )
    return rng.choice(["ghp_", "sk-", "hf_"]) + "".join(rng.choices(string.ascii_letters, k=36))


def _in_script(value: str, zero: str, kind: str) -> str:
    if kind == "secret" or (kind == "ip" and ":" in value) or (kind == "email" and zero != "０"):
        return value
    if zero == "０":
        return "".join(chr(ord(sign) + 0xFEE0) if " " < sign <= "~" else sign for sign in value)
    return re.sub(r"\d", lambda digit: chr(ord(zero) + int(digit[0])), value)


def recall() -> None:
    """A value counts only if all of it goes, and nothing else does."""
    rng, rows = random.Random(0), []
    for mark, scripts in (("", SCRIPTS), (", held out", HELD_OUT_SCRIPTS)):
        for script, (zero, countries, sentences) in scripts.items():
            shares = []
            for kind in KINDS:
                around = rng.choices(sentences if kind == "phone" else sentences[1:], k=200)
                values = (planted(rng, kind, rng.choice(countries.split())) for _ in around)
                texts = [
                    sentence.format(_in_script(value, rng.choice([zero, "0"]), kind))
                    for sentence, value in zip(around, values, strict=True)
                ]
                pairs = zip(around, redacted(texts, "X"), strict=True)
                shares.append(sum(new == sentence.format("X") for sentence, new in pairs) / 200)
            rows.append(
                [script + mark, *(f"{n:.1%}" for n in (sum(shares) / len(shares), *shares))]
            )
    print_table("Recall, of 200 planted values each", ["Script", "All", *KINDS], rows)
