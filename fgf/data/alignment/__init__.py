"""Face detection, for the images whose dataset has no landmarks or boxes."""
