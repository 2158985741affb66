"""Finding who a measured row shows, in a gallery of reference rows."""
