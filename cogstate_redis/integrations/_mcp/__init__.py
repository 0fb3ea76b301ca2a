"""The server behind `cogstate mcp`."""
