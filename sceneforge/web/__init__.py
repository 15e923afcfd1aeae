"""The editor in the browser. The page keeps the user's work; the server computes pictures and keeps only caches."""
