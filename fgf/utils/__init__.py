"""Helpers that do not depend on faces or models: console output, files, formatting, settings and the system."""
