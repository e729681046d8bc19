"""Pages, archives and documents, made for the tests."""

import gzip
import io
import zipfile

PROSE = [
    "The kiln was lit before dawn, and the potters took turns to feed it with split pine.",
    "By noon the cones in the first chamber had begun to bend, so the stokers moved up the slope.",
    "Ash that settles on the shoulders of a jar melts into a green glaze, which no brush can copy.",
    "Nobody opens the doors for a week, because a pot that cools too quickly will crack in two.",
    "When the bricks come down at last, the whole village turns out to see what the fire has made.",
    "About one piece in five is lost, and the shards are ground up to temper the next lot of clay.",
]
LINKS = "".join(f'<li><a href="/{n}">Section {n}</a></li>' for n in range(12))


def paragraphs(texts=PROSE):
    return "".join(f"<p>{text}</p>\n" for text in texts)


def page(body=None, head=""):
    return f"""<!doctype html><html><head>{head}<title>Firing | Kiln News</title>
<style>p {{ color: red }}</style><script>var tracker = "<p>not text</p>";</script></head><body>
<header><a href="/">Kiln News</a><nav><ul>{LINKS}</ul></nav></header>
<div class="cookie-banner"><p>This site stores a cookie on your device.</p></div>
<main><article>{paragraphs() if body is None else body}</article></main>
<aside class="sidebar"><h3>Most read</h3><ul>{LINKS}</ul></aside>
<footer><p>© Kiln News. All rights reserved.</p></footer></body></html>"""


def record(kind, url, payload, **headers):
    named = {
        "WARC-Type": kind,
        "WARC-Record-ID": f"<urn:{kind}:{url.strip('<>')}>",
        "WARC-Date": "2025-01-02T03:04:05Z",
        "WARC-Target-URI": url,
        "Content-Length": len(payload),
    } | {name.replace("_", "-"): value for name, value in headers.items()}
    head = "".join(f"{name}: {value}\r\n" for name, value in named.items())
    return f"WARC/1.0\r\n{head}\r\n".encode() + payload + b"\r\n\r\n"


def response(url, body=None, headers="Content-Type: text/html", status="200 OK", **more):
    body = page() if body is None else body
    payload = f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode()
    payload += body.encode() if isinstance(body, str) else body
    return record(
        "response", url, payload, Content_Type="application/http; msgtype=response", **more
    )


def members(records):
    return b"".join(gzip.compress(each, mtime=0) for each in records)


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def docx(body, **parts):
    """`parts` are the insides of styles.xml, numbering.xml and the like."""
    schemas = "http://schemas.openxmlformats.org"
    spaces = (
        f'xmlns:w="{schemas}/wordprocessingml/2006/main" '
        f'xmlns:m="{schemas}/officeDocument/2006/math"'
    )
    parts["document"] = f"<w:body>{body}</w:body>"
    return zipped(
        {f"word/{name}.xml": f"<w:{name} {spaces}>{xml}</w:{name}>" for name, xml in parts.items()}
    )


def epub(chapters):
    """The spine has the chapters in their order, and the manifest in the opposite one."""
    items = [
        f'<item id="c{n}" href="part%20{n}.xhtml" media-type="application/xhtml+xml"/>'
        for n in range(len(chapters))
    ]
    spine = "".join(f'<itemref idref="c{n}"/>' for n in range(len(chapters)))
    files = {
        "META-INF/container.xml": '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:'
        'container"><rootfiles><rootfile full-path="book/content.opf"/></rootfiles></container>',
        "book/content.opf": '<package xmlns="http://www.idpf.org/2007/opf">'
        f"<manifest>{''.join(reversed(items))}</manifest><spine>{spine}</spine></package>",
    }
    for n, body in enumerate(chapters):
        files[f"book/part {n}.xhtml"] = f"<html><head><title/></head><body>{body}</body></html>"
    return zipped(files)


def pdf(*pages, letters=None):
    """Each page is a list of lines, a stream, or None for a picture. `letters` remaps codes."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding "
        + (f"/ToUnicode {4 + 2 * len(pages)} 0 R >>" if letters else ">>"),
    ]
    for lines in pages:
        stream = "q 500 0 0 700 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID a EI Q"
        if isinstance(lines, str):
            stream = lines
        elif lines is not None:
            stream = (
                f"BT /F 11 Tf 14 TL 50 700 Td {' '.join(f'({line}) Tj T*' for line in lines)} ET"
            )
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] "
            f"/Contents {len(objects) + 2} 0 R "
            "/Resources << /Font << /F 3 0 R "
            "/C << /Type /Font /Subtype /Type1 /BaseFont /Courier >> >> >> >>",
            f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        ]
    if letters:
        pairs = (f"<{ord(k):02x}> <{v.encode('utf-16-be').hex()}>" for k, v in letters.items())
        stream = f"begincmap {len(letters)} beginbfchar {' '.join(pairs)} endbfchar endcmap"
        objects.append(f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream")
    text, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(objects) + 1
    trailer = f"trailer << /Size {size} /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF"
    return f"{text}xref\n0 {size}\n{table}{trailer}".encode()
