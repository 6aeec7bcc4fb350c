"""The lexicon, and the analysis of a word into morphemes with their meanings."""
