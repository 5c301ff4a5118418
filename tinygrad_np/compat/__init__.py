"""What exists only for the sake of other programs and old files, and the importing of optional packages."""
