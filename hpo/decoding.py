"""The encoding of a text file."""

# Other code pages cannot be told from Windows-1252 by the few words of a table or a config.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def detect_encoding(content: bytes) -> str:
    """The name of the codec that decodes `content`, and removes any byte-order mark."""
    import chardet

    detected = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)
    return detected["encoding"] or "utf-8"
