"""The review: a local page on which a person labels the items that help most."""
