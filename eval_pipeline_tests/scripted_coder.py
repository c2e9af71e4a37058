"""Stands in for the example's coding agent. It knows four edits, and guesses at a convention that it cannot read."""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

EDITS = {
    "paging.py": ("items // per_page", "-(-items // per_page)"),
    "slugs.py": (
        "title.lower()",
        "__import__('unicodedata').normalize('NFKD', title).encode('ascii', 'ignore').decode().lower()",
    ),
    "bills.py": (
        "[cents // people] * people",
        "sorted(((cents + n) // people for n in range(people)), reverse={first})",
    ),
    "retries.py": ("2 ** (attempt - 1)", "min(2 ** (attempt - 1), {limit})"),
}


def read_handbook(server):
    command = [server["command"], *map(os.path.expandvars, server["args"])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def send(method, **fields):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **fields}), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())["result"] if "id" in fields else None

        client = {"name": "scripted", "version": "1"}
        send("initialize", id=1, params={"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        send("notifications/initialized")
        return send("tools/call", id=2, params={"name": "read_handbook", "arguments": {}})["content"][0]["text"]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--mcp-config", type=Path)
    servers = json.loads(parser.parse_known_args()[0].mcp_config.read_text())["mcpServers"]
    handbook = "".join(map(read_handbook, servers.values())) if "team's" in sys.stdin.read() else ""
    limit = re.search(r"(\d+) seconds", handbook)
    path = next(Path(name) for name in EDITS if Path(name).exists())
    old, new = EDITS[path.name]
    new = new.format(first="earliest shares" in handbook, limit=limit[1] if limit else 60)
    path.write_text(path.read_text().replace(old, new))
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
    print(json.dumps({"is_error": False, "result": "Fixed.", "total_cost_usd": 0.01, "usage": usage}))


if __name__ == "__main__":
    main()
