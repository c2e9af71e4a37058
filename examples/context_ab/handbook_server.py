"""An MCP server that lets an agent read handbook.md."""

from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("handbook")


@server.tool()
def read_handbook() -> str:
    """The team's conventions for money, pages, retries and slugs. Read them before you change code."""
    return Path(__file__).with_name("handbook.md").read_text(encoding="utf-8")


if __name__ == "__main__":
    server.run()
