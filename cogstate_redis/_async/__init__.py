"""The asyncio API. tools/generate_sync.py derives _sync/ from it, runtime.py apart."""
