"""Fault injection: a workload under faults, a journal of every call, and a checker for it."""
