"""Reading the cache: tables, arrays and segments. None of it needs the audio."""
