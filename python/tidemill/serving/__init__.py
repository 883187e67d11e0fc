"""Registries, and a client for the server."""
