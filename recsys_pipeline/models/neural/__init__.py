"""The torch side of the neural families. Only `config` may be imported where torch is not wanted."""
