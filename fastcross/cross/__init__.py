"""Cross classification, with a file for each rule."""
