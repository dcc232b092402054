"""How much of a request a provider could read from its prompt cache."""

import json
from hashlib import sha256

from tests.fakes.anthropic import blocks


class PromptCache:
    """Keeps each prefix that ends at a breakpoint. A prompt is its tools, its system text, its messages."""

    def __init__(self):
        self._kept = set()

    def share(self, body):
        """The part of this prompt's bytes that earlier ones left in the cache, from 0 to 1."""
        digest, size, cached = sha256(body["model"].encode()), 0, 0
        parts, marked = _parts(body), []
        for number, (place, block) in enumerate(parts, 1):
            data = json.dumps({k: v for k, v in block.items() if k != "cache_control"}, ensure_ascii=False)
            digest.update(f"{place} {data}".encode())
            size += len(data.encode())
            if digest.digest() in self._kept:
                cached = size
            if "cache_control" in block or ("cache_control" in body and number == len(parts)):
                marked.append((digest.digest(), cached))
        self._kept.update(prefix for prefix, _ in marked)
        # A provider looks back from the breakpoints, so nothing after the last one is read.
        return marked[-1][1] / size if marked else 0


def _parts(body):
    return [
        *(("tools", tool) for tool in body.get("tools", [])),
        *(("system", block) for block in blocks(body.get("system", []))),
        *((message["role"], block) for message in body["messages"] for block in blocks(message["content"])),
    ]
