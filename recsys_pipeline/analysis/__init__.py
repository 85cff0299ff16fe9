"""Statistics over metric values: which variant wins, and how sure that is."""
