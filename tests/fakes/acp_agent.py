"""A scripted coding agent, which speaks ACP version 1 on its standard streams with only the standard library.

    python acp_agent.py SCRIPT

SCRIPT is Python that is run for each prompt, with this module's functions. `prompt` is the text, and
`turn` counts the earlier prompts of the conversation, which is kept in the home under the working folder,
as real agents keep it. A script may set `stop`. Lines before `# prompt`, if it has that, run at the start.
"""

import json
import os
import subprocess
import sys
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

numbers = count(1)
state = {"version": 1, "session": None, "servers": []}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(
        method="session/update",
        params={"sessionId": state["session"], "update": {"sessionUpdate": kind, **fields}},
    )


def say(*chunks):
    for text in chunks:
        update("agent_message_chunk", content={"type": "text", "text": text})


def plan(**statuses):
    entries = [{"content": text, "priority": "medium", "status": status} for text, status in statuses.items()]
    update("plan", entries=entries)


def shell(command):
    """Run a command as a tool call, and give its output."""
    id = f"call-{next(numbers)}"
    update("tool_call", toolCallId=id, title=command, kind="execute", rawInput={"command": command})
    done = subprocess.run(command, shell=True, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    output = done.stdout + done.stderr
    content = [{"type": "content", "content": {"type": "text", "text": output}}]
    update(
        "tool_call_update",
        toolCallId=id,
        status="failed" if done.returncode else "completed",
        content=content,
    )
    return output


def ask(method, **params):
    """A request to the client. Gives the whole response."""
    send(id=f"ask-{next(numbers)}", method=method, params={"sessionId": state["session"], **params})
    return json.loads(sys.stdin.readline())


def model(text="Hello", path="/v1/messages", method="POST", **fields):
    """Call the model at the usual variables' address. Gives the status and the body."""
    messages = [{"role": "user", "content": text}]
    body = {"model": os.environ["ANTHROPIC_MODEL"], "stream": True}
    body |= {"input": text} if path.endswith("responses") else {"messages": messages, "max_tokens": 100}
    connection = HTTPConnection(urlsplit(os.environ["ANTHROPIC_BASE_URL"]).netloc)
    connection.request(
        method, path, json.dumps(body | fields), {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    )
    reply = connection.getresponse()
    return reply.status, reply.read().decode()


def mcp(method, **params):
    [server] = state["servers"]
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": method, "params": params},
    ]
    lines = "".join(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in messages)
    done = subprocess.run([server["command"], *server["args"]], input=lines, capture_output=True, text=True)
    return json.loads(done.stdout.splitlines()[-1])["result"]


def court(name, /, **arguments):
    return mcp("tools/call", name=name, arguments=arguments)["content"][0]["text"]


def history():
    return Path.home() / f"{state['session']}{str(Path.cwd()).replace('/', '-')}"


def answer(method, params, script):
    if method == "initialize":
        return {"protocolVersion": state["version"], "agentCapabilities": {"loadSession": True}}
    if method in ("session/new", "session/load"):
        assert params["cwd"] == str(Path.cwd())
        state.update(session=params.get("sessionId") or os.urandom(4).hex(), servers=params["mcpServers"])
        if method == "session/load":
            history().read_text()
            shell("echo replayed")
            say("An old message, replayed.")
        return {"sessionId": state["session"]}
    assert method == "session/prompt"
    with history().open("a+") as file:
        turn = file.tell()
        file.write(".")
    names = globals() | {"prompt": params["prompt"][0]["text"], "turn": turn, "stop": "end_turn"}
    exec(script, names)
    return {"stopReason": names["stop"]}


def main():
    start, _, script = Path(sys.argv[1]).read_text().rpartition("# prompt\n")
    exec(start, globals())
    while line := sys.stdin.readline():
        message = json.loads(line)
        if "id" in message:
            try:
                send(id=message["id"], result=answer(message["method"], message["params"], script))
            except Exception as error:
                send(id=message["id"], error={"code": -32603, "message": repr(error)})


if __name__ == "__main__":
    main()
