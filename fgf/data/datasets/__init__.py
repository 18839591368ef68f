"""A reader for each dataset format. `factory.open_faces` selects the reader."""
