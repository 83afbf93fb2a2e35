"""Agents that own their loop and their model client, in this process or as a program of their own.

    agent ──tool calls──▶ `solver` ──▶ rollout          a program reaches it through `mcp_server`
      └──model calls──▶ `endpoint` ──▶ gateway ──▶ the run's model

Both servers listen on loopback. Each has one thread for the life of the process, and admits a caller by a
token that is valid only while its task plays.
"""
