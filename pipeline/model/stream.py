"""Builds a reply from its stream of events.

The SDK's own accumulator mends cut-off tool arguments into valid ones, and raises on garbled ones, losing
the usage. Here both are kept apart from sound calls, and what has been billed is known at any moment.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from config.text import clean
from pipeline.model.content import CHARS_PER_TOKEN
from pipeline.model.prices import Usage
from storage.records.conversation import Block

# By type of delta: its field, which is also the block's field that it adds to.
FRAGMENTS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


@dataclass(frozen=True)
class Reply:
    content: list[Block]
    stop: str
    usage: Usage
    garbled: list[str]
    """The ids of tool calls whose arguments were not a JSON object. Their `input` is empty."""


@dataclass
class Assembly:
    sent: int = 0
    """An estimate of the request's tokens, for a provider that reports none."""
    stop: str | None = None
    refusal: str = ""
    _blocks: dict[int, Block] = field(default_factory=dict)
    _fragments: dict[tuple[int, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    _counts: dict[str, Any] = field(default_factory=dict)

    def add(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "message_start", "message": {"usage": dict(counts)}}:
                self._count(counts)
            case {"type": "content_block_start", "index": index, "content_block": {"type": str()} as block}:
                self._blocks[index] = dict(block)
            case {"type": "content_block_delta", "index": index, "delta": {"type": str(kind)} as delta}:
                if name := FRAGMENTS.get(kind):
                    self._fragments[index, name].append(delta.get(name) or "")
            case {"type": "message_delta", "delta": dict(delta)}:
                self.stop = delta.get("stop_reason") or self.stop
                self.refusal = (delta.get("stop_details") or {}).get("category") or ""
                self._count(event.get("usage") or {})

    @property
    def usage(self) -> Usage:
        """So far. What a broken stream or a silent provider leaves uncounted is an estimate."""
        output = self._counts.get("output_tokens", 0)
        silent = self.stop is not None and not any(name.endswith("input_tokens") for name in self._counts)
        if self.stop is None or silent:
            written = [parts for (_, name), parts in self._fragments.items() if name != "signature"]
            chars = sum(len(part) for parts in written for part in parts)
            output = max(output, chars // CHARS_PER_TOKEN)
        return Usage(
            input=self.sent if silent else self._counts.get("input_tokens", 0),
            output=output,
            cache_read=self._counts.get("cache_read_input_tokens", 0),
            cache_write=self._counts.get("cache_creation_input_tokens", 0),
            searches=self._counts.get("server_tool_use", {}).get("web_search_requests") or 0,
        )

    def reply(self, stop: str) -> Reply:
        content: list[Block] = []
        garbled: list[str] = []
        for index, start in self._blocks.items():
            added = {name: "".join(parts) for (at, name), parts in self._fragments.items() if at == index}
            arguments = added.pop("partial_json", "")
            block = start | {name: (start.get(name) or "") + text for name, text in added.items()}
            if block["type"] in ("tool_use", "server_tool_use"):
                if not block.get("id") or any(block["id"] == other.get("id") for other in content):
                    block["id"] = f"toolu_{uuid4().hex}"
                parsed = _object(arguments.strip() or json.dumps(block.get("input") or {}))
                block |= {"name": block.get("name") or "unnamed", "input": parsed or {}}
                garbled += [block["id"]] if parsed is None else []
            # The API sends empty text blocks, but refuses to have them back.
            if block["type"] != "text" or (block.get("text") or "").strip():
                content.append(block)
        return Reply(json.loads(clean(json.dumps(content, ensure_ascii=False))), stop, self.usage, garbled)

    def _count(self, counts: dict[str, Any]) -> None:
        # Some providers close a stream with zeros for the input that they reported at its start.
        self._counts |= {
            name: count or 0 for name, count in counts.items() if count or name == "output_tokens"
        }


def _object(text: str) -> dict[str, Any] | None:
    try:
        parsed = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
