"""Pictures of scenes, data sets and grammars."""
