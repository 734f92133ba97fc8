"""Configs, scripts, models and tables as files."""
