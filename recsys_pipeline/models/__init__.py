"""Model families. A model only scores; `lists` turns scores into recommendations."""
