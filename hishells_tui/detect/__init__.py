"""Arrays to pixel scores, blobs and candidates. Knows no file and no database."""
