"""Input and output that every stage shares: text, archives, tables, atomic outputs, jobs and the Hub."""
