"""The judge: a vision-language chat model answers questions and spot checks instead of a person."""
