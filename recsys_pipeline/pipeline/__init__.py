"""The only code that knows both a study and its store. `graph` lists every stage."""
