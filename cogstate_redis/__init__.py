"""Shared state for distributed LLM agents, merged atomically on Redis."""
