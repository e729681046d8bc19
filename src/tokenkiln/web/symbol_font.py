"""The font Symbol, which draws μ for m."""

_LOW = (
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"
    "‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"
)
_HIGH = (
    " ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓"
    "◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪ ⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭"
)
_BY_CODE = dict(enumerate(_LOW, 0x20)) | dict(enumerate(_HIGH, 0xA0))
_SYMBOLS = _BY_CODE | {0xF000 + code: symbol for code, symbol in _BY_CODE.items()}


def from_symbol_font(text: str) -> str:
    """Word keeps the same letters in the private-use area too."""
    return text.translate(_SYMBOLS)
