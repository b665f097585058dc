"""judge: a vision-language chat model answers questions and spot checks in a person's place."""
