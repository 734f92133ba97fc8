"""Summaries and the HTML report of stored studies."""
