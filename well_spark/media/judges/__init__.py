"""Vision-language chat models that say whether a picture shows a concept: on a server, or run here."""
