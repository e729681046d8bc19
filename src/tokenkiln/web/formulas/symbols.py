"""How LaTeX spells a character. One that it has no name for stays as it is."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache


def _commands(listed: str) -> dict[str, str]:
    return {entry[0]: f"\\{entry[1:]}" for entry in listed.split()}


_SYMBOLS = _commands(
    """
    αalpha βbeta γgamma δdelta ϵepsilon εvarepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa
    ϰvarkappa λlambda μmu µmu νnu ξxi πpi ϖvarpi ρrho ϱvarrho σsigma ςvarsigma τtau υupsilon ϕphi
    φvarphi χchi ψpsi ωomega ΓGamma ΔDelta ∆Delta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi
    ΩOmega ±pm ∓mp ×times ÷div ·cdot ⋅cdot ∙bullet •bullet ∘circ ∗ast ⋆star ⊕oplus ⊖ominus ⊗otimes
    ⊙odot ⊘oslash ∩cap ∪cup ⊎uplus ⊓sqcap ⊔sqcup ∧wedge ∨vee ∖setminus ≀wr ⋄diamond †dagger
    ‡ddagger ⋉ltimes ⋊rtimes ≤leq ≥geq ⩽leqslant ⩾geqslant ≦leqq ≧geqq ≠neq ≈approx ≡equiv ∼sim
    ≃simeq ≅cong ≍asymp ≐doteq ≜triangleq ∝propto ≪ll ≫gg ≲lesssim ≳gtrsim ≺prec ≻succ ⪯preceq
    ⪰succeq ≮nless ≯ngtr ≰nleq ≱ngeq ⊂subset ⊃supset ⊆subseteq ⊇supseteq ⊊subsetneq ⊈nsubseteq
    ⊑sqsubseteq ∈in ∉notin ∋ni ⊢vdash ⊣dashv ⊨models ⊥perp ⟂perp ⊤top ∣mid ∤nmid ∥parallel
    →rightarrow ←leftarrow ↔leftrightarrow ⇒Rightarrow ⇐Leftarrow ⇔Leftrightarrow ↦mapsto
    ⟶longrightarrow ⟵longleftarrow ⟷longleftrightarrow ⟹Longrightarrow ⟸Longleftarrow
    ⟺Longleftrightarrow ⟼longmapsto ↑uparrow ↓downarrow ⇑Uparrow ⇓Downarrow ↗nearrow ↘searrow
    ↪hookrightarrow ⇌rightleftharpoons ∑sum ∏prod ∐coprod ∫int ∬iint ∭iiint ∮oint ⋂bigcap ⋃bigcup
    ⋀bigwedge ⋁bigvee ⨁bigoplus ⨂bigotimes ⨆bigsqcup ∞infty ∂partial ∇nabla ∀forall ∃exists
    ∄nexists ¬neg ∅emptyset ℵaleph ℏhbar ℓell ℘wp ℜRe ℑIm ıimath ∠angle △triangle □square √surd
    ∴therefore ∵because …ldots ⋯cdots ⋮vdots ⋱ddots ⟨langle ⟩rangle \u2329langle \u232arangle
    \u3008langle \u3009rangle ⌊lfloor ⌋rfloor ⌈lceil ⌉rceil ‖| {{ }} %% ## && __ $$ \\backslash ~sim
    """
)
_SYMBOLS |= {"−": "-", "–": "-", "′": "'", "″": "''", "‴": "'''", "∶": ":", "⁄": "/", "∕": "/"}
_SYMBOLS |= {"°": r"^{\circ}", "^": r"\hat{}", "≔": ":=", "ℎ": "h", "\xa0": "\\ "}
_SYMBOLS |= {"ⅆ": "d", "ⅇ": "e", "ⅈ": "i", "\u2009": r"\,", "\u2003": r"\quad"}
_SYMBOLS |= dict.fromkeys("\u2061\u2062\u2063\u2064\u200b\ufe00", "")  # invisible operators
OVER = _commands(
    """^hat ˆhat \u0302hat ~tilde ˜tilde \u0303tilde ¯overline ‾overline ―overline _overline
    \u0304bar \u0305overline →vec \u20d7vec ←overleftarrow \u20d6overleftarrow ↔overleftrightarrow
    \u20e1overleftrightarrow ˙dot .dot \u0307dot ¨ddot \u0308ddot \u20dbdddot ˇcheck \u030ccheck
    ˘breve \u0306breve ´acute \u0301acute `grave \u0300grave ˚mathring \u030amathring ⏞overbrace
    ︷overbrace"""
)
UNDER = _commands(
    "_underline ¯underline ‾underline ―underline \u0332underline ⏟underbrace ︸underbrace"
)
_FUNCTIONS = """arccos arcsin arctan arg cos cosh cot coth csc deg det dim exp gcd hom inf ker lg
    lim liminf limsup ln log max min Pr sec sin sinh sup tan tanh"""
FUNCTIONS = frozenset(_FUNCTIONS.split())
FONTS = {
    "double-struck": r"\mathbb",
    "fraktur": r"\mathfrak",
    "black-letter": r"\mathfrak",
    "script": r"\mathcal",
    "monospace": r"\mathtt",
    "sans-serif": r"\mathsf",
    "bold-italic": r"\boldsymbol",
    "bold": r"\mathbf",
}
"""By the words of MathML's `mathvariant`, which Unicode's names of letters have too."""
_ENDS_IN_COMMAND = re.compile(r"\\[A-Za-z]+\Z")
_IN_TEXT = str.maketrans({c: f"\\{c}" for c in "{}%#&_$"} | {"\\": r"\textbackslash{}"})


def font_of(words: str) -> str | None:
    return next((command for word, command in FONTS.items() if word in words), None)


@lru_cache(maxsize=2**12)
def _spelled(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if unicodedata.decomposition(character).startswith("<font>"):
        plain = _spelled(unicodedata.normalize("NFKC", character))
        font = font_of(unicodedata.name(character).lower().replace(" ", "-"))
        return f"{font}{{{plain}}}" if font else plain
    return character


def in_maths(text: str) -> str:
    return joined(map(_spelled, text))


def in_text(text: str) -> str:
    return rf"\text{{{text.translate(_IN_TEXT)}}}"


def joined(parts: Iterable[str]) -> str:
    """With a space only where a command would run into a letter."""
    done: list[str] = []
    for part in filter(None, parts):
        if done and part[0].isalnum() and _ENDS_IN_COMMAND.search(done[-1][-30:]):
            done.append(" ")
        done.append(part)
    return "".join(done)
