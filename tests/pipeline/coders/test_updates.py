"""What is kept of the tool calls that a coding agent reports."""

import pytest
from acp import schema

from pipeline.coders.updates import Updates


@pytest.mark.parametrize(
    ("title", "kept"),
    [
        ("mcp__sansheng__run_gates", False),
        ("mcp__sansheng__notes__add", False),
        ("sansheng_my-drive__listFiles2", False),
        ("sansheng/README.md", True),
        ("Read double.py", True),
    ],
)
def test_a_call_that_the_host_has_recorded_is_not_recorded_again(title, kept):
    updates = Updates()
    updates.add(schema.ToolCallStart(tool_call_id="1", title=title))
    updates.add(schema.ToolCallProgress(tool_call_id="1", status="completed"))
    assert [(call.arguments, call.failed) for call in updates.finished] == [({"title": title}, False)] * kept
