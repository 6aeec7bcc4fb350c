"""One reader for each format of article, abstract or note. `registry` lists them."""
