"""The bundled grammars."""
