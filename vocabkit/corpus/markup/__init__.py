"""Convert marked-up prose to plain text with the same meaning."""
