"""Times a cleaner on articles in memory, in CPU seconds. CLEANER WIKITEXTS.json ROUNDS OUT.json"""

import json
import sys
import time
from pathlib import Path

name, source, rounds, out = sys.argv[1:]
if name == "tokenkiln":
    from tokenkiln.wiki.cleaner import Cleaner, Style
    from tokenkiln.wiki.site import Site

    clean = Cleaner(Site("en"), Style()).clean
elif name == "mwparserfromhell":
    import mwparserfromhell

    def clean(text):
        return mwparserfromhell.parse(text).strip_code()
else:
    from wikiextractor.extract import Extractor

    def clean(text):
        extractor = Extractor("1", "1", "", "Title", [text])
        return "\n".join(extractor.clean_text(text, expand_templates=False, html_safe=False))


wikitexts, seconds = json.loads(Path(source).read_text("utf-8")), []
for _ in range(int(rounds)):
    started = time.process_time()
    texts = list(map(clean, wikitexts))
    seconds.append(time.process_time() - started)
Path(out).write_text(json.dumps({"seconds": min(seconds), "texts": texts}))
