"""Verbs and functions on tables, and the backend for those in memory."""
