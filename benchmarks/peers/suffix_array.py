"""The bare suffix array and LCP of a corpus's text, by pydivsufsort. CORPUS. Prints its seconds."""

import sys
import time

import numpy as np
import orjson
from pydivsufsort import divsufsort, kasai

with open(sys.argv[1], "rb") as lines:
    text = bytearray(b"\0".join(orjson.loads(line)["text"].encode() for line in lines))
data, started = np.frombuffer(text, np.uint8), time.perf_counter()
kasai(data, divsufsort(data))
print(time.perf_counter() - started)
