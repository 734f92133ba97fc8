"""A study's settings, each at once a flag, a key of study files and a Python argument."""
